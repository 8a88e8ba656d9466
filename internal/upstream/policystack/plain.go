package policystack

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// plain returns v as Helm hands it to a template, with every number a float.
func plain(v *values.Value) any { return plainMaps(nil).of(v) }

// plainMaps caches the result of plain for each map, for templates that change no values. A nil plainMaps caches nothing.
type plainMaps map[*values.Value]map[string]any

func (cache plainMaps) of(v *values.Value) any {
	switch v.Kind() {
	case values.Map:
		entries, found := cache[v]
		if found {
			return entries
		}
		entries = make(map[string]any, len(v.Fields()))
		for _, f := range v.Fields() {
			entries[f.Key] = cache.of(f.Value)
		}
		if cache != nil {
			cache[v] = entries
		}
		return entries
	case values.List:
		items := make([]any, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = cache.of(item)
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

// restore is the inverse of plain, for data that a template may have changed. An unchanged
// value keeps its position, and the others get pos.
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
		items := make([]*values.Value, len(data))
		old := make([]*values.Value, len(data))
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
