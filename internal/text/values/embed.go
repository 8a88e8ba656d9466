package values

import (
	"errors"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Embed returns doc as a YAML string, the way a config file is embedded in Helm values or a
// ConfigMap. Calling Document on the result returns doc with its positions.
func Embed(doc *Value) *Value {
	return &Value{kind: String, pos: doc.Pos(), text: string(doc.YAML()), embedded: doc}
}

// Document parses a string as YAML. Values in a block scalar, or in the result of Written or Concat, get
// their true position. In any other string, they all get the position of the string.
func (v *Value) Document() (*Value, error) {
	if v.Kind() != String {
		return nil, diag.Errorf(v.Pos(), "expected a YAML string, and this is %s", v.Kind())
	}
	if v.embedded != nil {
		return v.embedded, nil
	}
	if v.origins != nil {
		documents, err := v.Documents()
		if len(documents) == 0 {
			return nil, err
		}
		return documents[0], nil
	}
	doc, err := ParseYAML(diag.Pos{File: v.pos.File, Line: 1, Column: 1}, []byte(v.text))
	var unreadable *diag.InputError
	if errors.As(err, &unreadable) {
		unreadable.Pos = v.outer(unreadable.Pos)
	}
	v.relocate(doc, map[*Value]bool{})
	return doc, err
}

// outer turns a position within the string v into one in v's file.
func (v *Value) outer(inner diag.Pos) diag.Pos {
	if !v.block || v.pos.Line == 0 {
		return v.pos
	}
	return diag.Pos{File: v.pos.File, Line: v.pos.Line + inner.Line, Column: v.indent + inner.Column}
}

// relocate converts the positions in doc, which was just parsed from v, to positions in v's
// file. It modifies doc, so doc must not be shared yet.
func (v *Value) relocate(doc *Value, done map[*Value]bool) {
	if doc == nil || done[doc] {
		return
	}
	done[doc] = true
	doc.pos = v.outer(doc.pos)
	doc.block = doc.block && v.block
	doc.indent += v.indent
	for _, item := range doc.items {
		v.relocate(item, done)
	}
	for i := range doc.fields {
		f := &doc.fields[i]
		f.Pos = v.outer(f.Pos)
		if f.Shadowed != nil {
			*f.Shadowed = v.outer(*f.Shadowed)
		}
		v.relocate(f.Value, done)
	}
}
