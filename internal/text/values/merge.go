package values

import "slices"

// Merge merges each layer over the earlier ones, as Helm does with values files: maps merge, and
// lists and scalars replace. A null is kept, so that it can still remove a chart's default.
func Merge(layers ...*Value) *Value {
	var merged *Value
	for _, layer := range layers {
		merged = merge(merged, layer)
	}
	return merged
}

func merge(under, over *Value) *Value {
	if over == nil {
		return under
	}
	if under.Kind() != Map || over.kind != Map {
		return over
	}
	m := mapBuilder{fields: slices.Clone(under.fields)}
	for _, f := range over.fields {
		if i := m.find(f.Key); i >= 0 {
			f.Value = merge(m.fields[i].Value, f.Value)
		}
		m.set(f)
	}
	return m.value(over.pos)
}

// WithoutNulls returns v without the map entries that are null. It does not look inside lists.
func (v *Value) WithoutNulls() *Value {
	if v.Kind() != Map {
		return v
	}
	kept := &Value{kind: Map, pos: v.pos}
	for _, f := range v.fields {
		if f.Value.IsSet() {
			f.Value = f.Value.WithoutNulls()
			kept.fields = append(kept.fields, f)
		}
	}
	return kept
}
