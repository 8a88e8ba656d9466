package input

// A heading is the top-level keys of a Kubernetes object that a document has given so far.
// kubectl writes no "---", so after ">>" only their repetition shows where its next output begins.
type heading struct{ apiVersion, kind, items bool }

// beginsAnother notes the line at offset i, and reports whether it would begin another object.
// That holds only where no quoted text or flow collection is open.
func (h *heading) beginsAnother(w *window, i int) bool {
	var seen *bool
	switch {
	case w.at(i) == ' ':
		return false
	case w.at(i) == '{':
		return h.apiVersion && h.kind
	case w.isMarker(i, "apiVersion:"):
		seen = &h.apiVersion
	case w.isMarker(i, "kind:"):
		seen = &h.kind
	case w.isMarker(i, "items:"):
		seen = &h.items
	default:
		return false
	}
	if *seen && h.apiVersion && (h.kind || h.items) {
		return true
	}
	*seen = true
	return false
}
