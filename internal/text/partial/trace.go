package partial

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Trace gives the result of a function the positions of the arguments that its parts came from. A part
// that the function made keeps its own position. Of arguments that are alike, the last counts.
func Trace(result *values.Value, args ...*values.Value) *values.Value {
	t := tracer{args: args}
	traced := t.trace(result, args)
	if traced != result || !result.IsScalar() {
		return traced
	}
	for _, arg := range slices.Backward(args) {
		isElsewhere := arg.Pos().File != result.Pos().File || arg.Pos().Line != result.Pos().Line
		if arg.IsScalar() && isElsewhere {
			return result.MovedTo(arg.Pos())
		}
	}
	return result
}

type tracer struct {
	args []*values.Value
	// scalars has those of the arguments by their text.
	scalars map[string]*values.Value
}

// trace looks for v among peers, which are at the same path in the arguments, and then anywhere.
func (t *tracer) trace(v *values.Value, peers []*values.Value) *values.Value {
	pos := v.Pos()
	for _, peer := range slices.Backward(peers) {
		if values.Equal(v, peer) || IsUnknown(v) && IsOpen(peer) {
			return peer
		}
		if v.IsScalar() && peer.IsScalar() && v.Text() == peer.Text() {
			return v.MovedTo(peer.Pos())
		}
		if !v.IsScalar() && v.Kind() == peer.Kind() {
			pos = peer.Pos()
		}
	}
	switch v.Kind() {
	case values.List:
		return values.NewList(pos, t.items(v, peers)...)
	case values.Map:
		return values.NewMap(pos, t.fields(v, peers)...)
	}
	if t.scalars == nil {
		t.scalars = map[string]*values.Value{}
		t.index(t.args...)
	}
	if found := t.scalars[v.Text()]; values.Equal(v, found) {
		return found
	}
	return v
}

func (t *tracer) items(list *values.Value, peers []*values.Value) []*values.Value {
	var items []*values.Value
	for i, item := range list.Items() {
		var below []*values.Value
		for _, peer := range peers {
			if i < len(peer.Items()) {
				below = append(below, peer.Items()[i])
			}
		}
		items = append(items, t.trace(item, below))
	}
	return items
}

func (t *tracer) fields(m *values.Value, peers []*values.Value) []values.Field {
	below := map[string][]*values.Value{}
	keys := map[string]diag.Pos{}
	for _, peer := range peers {
		for _, f := range peer.Fields() {
			below[f.Key] = append(below[f.Key], f.Value)
			keys[f.Key] = f.Pos
		}
	}
	var fields []values.Field
	for _, f := range m.Fields() {
		traced := t.trace(f.Value, below[f.Key])
		fields = append(fields, values.Field{Key: f.Key, Pos: keys[f.Key].Or(traced.Pos()), Value: traced})
	}
	return fields
}

func (t *tracer) index(trees ...*values.Value) {
	for _, v := range trees {
		if v.IsScalar() {
			t.scalars[v.Text()] = v
		}
		t.index(v.Items()...)
		for _, f := range v.Fields() {
			t.index(f.Value)
		}
	}
}

// Number returns the number that a decimal text spells.
func Number(pos diag.Pos, text string) *values.Value {
	if n, err := strconv.Atoi(text); err == nil {
		return values.NewInt(pos, n)
	}
	n, _ := values.ParseYAML(pos, []byte(text))
	return n
}

// Split is strings.Split for a scalar.
func Split(text *values.Value, separator string) []*values.Value {
	text = text.Sliceable()
	var parts []*values.Value
	start := 0
	for part := range strings.SplitSeq(text.Text(), separator) {
		parts = append(parts, text.Slice(start, start+len(part)))
		start += len(part) + len(separator)
	}
	return parts
}

// TrimSpace is strings.TrimSpace for a scalar.
func TrimSpace(text *values.Value) *values.Value {
	trimmed := strings.TrimSpace(text.Text())
	start := strings.Index(text.Text(), trimmed)
	return text.Slice(start, start+len(trimmed))
}

// File returns the content of a file as a string that knows its lines.
func File(path string, content []byte) *values.Value {
	text := strings.ReplaceAll(string(content), "\r\n", "\n")
	return values.Written(diag.Pos{File: path, Line: 1, Column: 1}, text, text)
}
