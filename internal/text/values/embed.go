package values

import (
	"errors"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Embed returns doc written as a YAML string, the way a config file sits in
// Helm values or a ConfigMap. Document gives doc back with its positions.
func Embed(doc *Value) *Value {
	return &Value{kind: String, pos: doc.Pos(), text: string(doc.YAML()), embedded: doc}
}

// Document reads a string as YAML. The lines of a block scalar keep their
// place in the file; in any other string everything stands where it begins.
func (v *Value) Document() (*Value, error) {
	if v.Kind() != String {
		return nil, diag.Errorf(v.Pos(), "%s stands where a YAML string is needed", v.Kind())
	}
	if v.embedded != nil {
		return v.embedded, nil
	}
	doc, err := ParseYAML(diag.Pos{File: v.pos.File, Line: 1, Column: 1}, []byte(v.text))
	var unreadable *diag.InputError
	if errors.As(err, &unreadable) {
		unreadable.Pos = v.outer(unreadable.Pos)
	}
	v.place(doc, map[*Value]bool{})
	return doc, err
}

// outer turns a position within the string v into one in v's file.
func (v *Value) outer(inner diag.Pos) diag.Pos {
	if !v.block || v.pos.Line == 0 {
		return v.pos
	}
	return diag.Pos{File: v.pos.File, Line: v.pos.Line + inner.Line, Column: v.indent + inner.Column}
}

// place moves a tree that was just parsed from v, and that nobody else holds yet, into v's file.
func (v *Value) place(doc *Value, done map[*Value]bool) {
	if doc == nil || done[doc] {
		return
	}
	done[doc] = true
	doc.pos = v.outer(doc.pos)
	doc.block = doc.block && v.block
	doc.indent = doc.indent + v.indent
	for _, item := range doc.items {
		v.place(item, done)
	}
	for i := range doc.fields {
		f := &doc.fields[i]
		f.Pos = v.outer(f.Pos)
		if f.Shadowed != nil {
			*f.Shadowed = v.outer(*f.Shadowed)
		}
		v.place(f.Value, done)
	}
}
