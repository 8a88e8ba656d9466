package acm

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/values"
)

// These build objects. Each gives the absent value for an empty one, and a map leaves that out.

var field = values.F

func text(s string) *values.Value {
	if s == "" {
		return nil
	}
	return values.NewString(diag.Pos{}, s)
}

func flag(set bool) *values.Value {
	if !set {
		return nil
	}
	return values.NewBool(diag.Pos{}, true)
}

func texts(items []string) *values.Value { return filled(values.NewStrings(diag.Pos{}, items)) }

func listOf(items ...*values.Value) *values.Value {
	return filled(values.NewList(diag.Pos{}, items...))
}

func mapOf(fields ...values.Field) *values.Value { return filled(values.NewMap(diag.Pos{}, fields...)) }

func filled(v *values.Value) *values.Value {
	if !v.IsScalar() && len(v.Items())+len(v.Fields()) == 0 {
		return nil
	}
	return v
}

// size returns the fewest bytes that v takes as JSON.
func size(v *values.Value) int {
	n := len(v.Text()) + 1
	for _, item := range v.Items() {
		n += size(item)
	}
	for _, f := range v.Fields() {
		n += len(f.Key) + len(`"":`) + size(f.Value)
	}
	return n
}

// plain returns v as Helm hands it to a template, with every number a float.
func plain(v *values.Value) any {
	switch v.Kind() {
	case values.Map:
		entries := make(map[string]any, len(v.Fields()))
		for _, f := range v.Fields() {
			entries[f.Key] = plain(f.Value)
		}
		return entries
	case values.List:
		items := make([]any, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = plain(item)
		}
		return items
	case values.String:
		return v.Text()
	case values.Bool:
		b, _ := v.Bool()
		return b
	case values.Number:
		canonical, _ := v.MarshalJSON()
		n, _ := strconv.ParseFloat(string(canonical), 64)
		return n
	}
	return nil
}

// restore undoes plain for data that a template may have changed. What is as it
// was keeps its position, and the rest stands at pos.
func restore(data any, was *values.Value, pos diag.Pos) *values.Value {
	switch data := data.(type) {
	case map[string]any:
		var fields []values.Field
		for _, key := range slices.Sorted(maps.Keys(data)) {
			old := was.Field(key)
			fields = append(fields, values.Field{Key: key, Pos: old.Pos.Or(pos), Value: restore(data[key], old.Value, pos)})
		}
		return values.NewMap(was.Pos().Or(pos), fields...)
	case []any:
		items, old := make([]*values.Value, len(data)), make([]*values.Value, len(data))
		copy(old, was.Items())
		for i, item := range data {
			items[i] = restore(item, old[i], pos)
		}
		return values.NewList(was.Pos().Or(pos), items...)
	}
	if was != nil && reflect.DeepEqual(data, plain(was)) {
		return was
	}
	if v, err := values.From(pos, data); err == nil {
		return v
	}
	return values.NewNull(pos)
}
