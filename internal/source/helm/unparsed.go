package helm

import "gpufleet.dev/gpufleet/internal/text/diag"

// Unparsed returns the layer of values that cannot be read, for a chart that may not be NVIDIA's.
func Unparsed(err error) Layer {
	note := diag.NoteOf(err)
	return Missing(note.Pos, "the values in %s cannot be read: %s", note.File, note.Message)
}
