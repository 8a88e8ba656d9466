package input

import (
	"bytes"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// CheckEntries refuses YAML or JSON whose tree would take a hundred times the memory of its text.
// A parser's own count comes too late, when the tree has been built.
func CheckEntries(origin diag.Pos, text []byte) error {
	const shortestEntry = len("1,")
	if len(text) <= maxEntries*shortestEntry {
		return nil
	}
	l := newLexer()
	for line := range bytes.Lines(text) {
		l.scan(line)
	}
	if l.entries > maxEntries {
		return diag.Errorf(origin, "this document is over the limit of %d keys and list items", maxEntries)
	}
	return nil
}
