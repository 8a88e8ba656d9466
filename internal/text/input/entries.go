package input

import (
	"bytes"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// CheckEntries rejects YAML or JSON with too many keys and list items, whose tree could take a hundred times the
// memory of its text. It runs before the parser, which could count them only after building the tree.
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
