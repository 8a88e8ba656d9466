package values

import (
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// NewString returns a string at position pos.
func NewString(pos diag.Pos, s string) *Value { return &Value{kind: String, pos: pos, text: s} }

// NewBool returns a boolean at position pos.
func NewBool(pos diag.Pos, b bool) *Value {
	return &Value{kind: Bool, pos: pos, text: strconv.FormatBool(b)}
}

// NewInt returns a number at position pos.
func NewInt(pos diag.Pos, n int) *Value {
	return &Value{kind: Number, pos: pos, text: strconv.Itoa(n)}
}

// NewNull returns a null at position pos.
func NewNull(pos diag.Pos) *Value { return &Value{kind: Null, pos: pos} }

// NewList returns a list at position pos.
func NewList(pos diag.Pos, items ...*Value) *Value { return &Value{kind: List, pos: pos, items: items} }

// NewStrings returns a list of strings at position pos.
func NewStrings(pos diag.Pos, items []string) *Value {
	list := NewList(pos)
	for _, s := range items {
		list.items = append(list.items, NewString(pos, s))
	}
	return list
}

// NewMap returns a map at position pos. It leaves out the fields whose value is absent.
func NewMap(pos diag.Pos, fields ...Field) *Value {
	var m mapBuilder
	for _, f := range fields {
		if f.Value != nil {
			m.set(f)
		}
	}
	return m.value(pos)
}

// F returns a Field whose key has the position of its value.
func F(key string, v *Value) Field { return Field{Key: key, Pos: v.Pos(), Value: v} }

// Nest returns v inside one map for each key.
func Nest(keys []string, v *Value) *Value {
	for _, key := range slices.Backward(keys) {
		v = NewMap(v.Pos(), F(key, v))
	}
	return v
}

// MovedTo returns v with every value at pos.
func (v *Value) MovedTo(pos diag.Pos) *Value {
	if v == nil {
		return nil
	}
	moved := &Value{kind: v.kind, pos: pos, text: v.text}
	for _, item := range v.items {
		moved.items = append(moved.items, item.MovedTo(pos))
	}
	for _, f := range v.fields {
		moved.fields = append(moved.fields, Field{Key: f.Key, Pos: pos, Value: f.Value.MovedTo(pos)})
	}
	return moved
}

// With returns v with the value under keys replaced, or removed if the replacement is nil.
func (v *Value) With(keys []string, replacement *Value) *Value {
	if len(keys) == 0 {
		return replacement
	}
	if replacement == nil && v.Get(keys...) == nil {
		return v
	}
	fields := slices.Clone(v.Fields())
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == keys[0] })
	if i < 0 {
		i = len(fields)
		fields = append(fields, Field{Key: keys[0], Pos: replacement.Pos()})
	}
	fields[i].Value = fields[i].Value.With(keys[1:], replacement)
	return NewMap(v.Pos().Or(replacement.Pos()), fields...)
}

// Without returns v with the value under keys removed.
func (v *Value) Without(keys ...string) *Value { return v.With(keys, nil) }

// A mapBuilder collects the fields of a map. A later field replaces an earlier one with the same key.
type mapBuilder struct {
	fields []Field
	index  map[string]int
}

// set adds f, and returns the field that f replaced, if any.
func (m *mapBuilder) set(f Field) (replaced Field, found bool) {
	i := m.find(f.Key)
	if i < 0 {
		if m.index != nil {
			m.index[f.Key] = len(m.fields)
		}
		m.fields = append(m.fields, f)
		return Field{}, false
	}
	replaced = m.fields[i]
	m.fields[i] = f
	return replaced, true
}

func (m *mapBuilder) find(key string) int {
	const worthIndexing = 32
	if len(m.fields) < worthIndexing {
		return slices.IndexFunc(m.fields, func(f Field) bool { return f.Key == key })
	}
	if m.index == nil {
		m.index = (&Value{fields: m.fields}).index()
	}
	if i, found := m.index[key]; found {
		return i
	}
	return -1
}

// setNotingDuplicate is like set for a key that was read from a file. It records the position of a duplicate in Shadowed.
func (m *mapBuilder) setNotingDuplicate(f Field) {
	earlier, found := m.set(f)
	if found {
		m.fields[m.find(f.Key)].Shadowed = &earlier.Pos
	}
}

func (m *mapBuilder) value(pos diag.Pos) *Value { return &Value{kind: Map, pos: pos, fields: m.fields} }
