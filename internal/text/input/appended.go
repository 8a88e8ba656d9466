package input

// A heading records which top-level keys of a Kubernetes object a document has had so far. kubectl writes
// no "---", so in output appended with ">>" only a repeated key shows where the next object begins.
type heading struct{ apiVersion, kind, items bool }

// beginsAnother records the line at offset i, and reports whether it begins another object.
// The answer is valid only if no quoted text or flow collection is open.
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
