package values

import "gpufleet.dev/gpufleet/internal/text/diag"

// FileText returns the text of a file as a string whose Document has the file's lines.
func FileText(path string, text []byte) *Value {
	parts := origins{}
	for i, start := range linesOf(string(text)).starts {
		parts = append(parts, origin{start, diag.Pos{File: path, Line: i + 1, Column: 1}, true})
	}
	return &Value{kind: String, pos: parts[0].pos, text: string(text), origins: &parts}
}

// PosAt returns the position of the byte at an offset in a string. Many calls are cheap only on the result of Sliceable.
func (v *Value) PosAt(offset int) diag.Pos { return v.parts().at(offset) }

// WithDocument returns text as a string at pos whose Document is doc, unless that is nil.
func WithDocument(pos diag.Pos, text string, doc *Value) *Value {
	return &Value{kind: String, pos: pos, text: text, embedded: doc}
}
