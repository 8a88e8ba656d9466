package values

import (
	"slices"
	"strings"
)

// Trace returns made, which a tool made of the sources, with each value at the position of the last source that has it at the
// same path. A value that no source has gets the position of what the first has there. Strings of YAML are traced line by line.
func Trace(made *Value, sources ...*Value) *Value {
	sources = slices.DeleteFunc(slices.Clone(sources), func(v *Value) bool { return v == nil })
	switch {
	case made == nil || len(sources) == 0:
		return made
	case Equal(made, sources[len(sources)-1]):
		return sources[len(sources)-1]
	case made.kind == Map:
		return traceMap(made, sources)
	case made.kind == List:
		return traceList(made, sources)
	}
	for _, source := range slices.Backward(sources) {
		if Equal(made, source) {
			return source
		}
		if source.IsScalar() && source.text == made.text {
			return made.MovedTo(source.pos)
		}
	}
	return traceText(made.MovedTo(sources[0].pos), sources)
}

func traceText(made *Value, sources []*Value) *Value {
	if !strings.Contains(made.text, ": ") {
		return made
	}
	doc, err := made.Document()
	if err != nil || doc.Kind() < List {
		return made
	}
	for i, source := range sources {
		if source.kind == String {
			sources[i], _ = source.Document()
		}
	}
	return WithDocument(made.pos, made.text, Trace(doc, sources...))
}

// traceMap keeps the keys in the order in which the sources have them.
func traceMap(made *Value, sources []*Value) *Value {
	var keys []string
	written := map[string][]Field{}
	for _, source := range sources {
		for _, f := range source.fields {
			if written[f.Key] == nil {
				keys = append(keys, f.Key)
			}
			written[f.Key] = append(written[f.Key], f)
		}
	}
	traced := &Value{kind: Map, pos: sources[0].pos}
	index := made.index()
	for _, key := range keys {
		if i, found := index[key]; found {
			traced.fields = append(traced.fields, traceField(made.fields[i].Value, written[key]))
		}
	}
	for _, f := range made.fields {
		if written[f.Key] == nil {
			traced.fields = append(traced.fields, F(f.Key, f.Value.MovedTo(traced.pos)))
		}
	}
	return traced
}

func traceField(made *Value, written []Field) Field {
	sources := make([]*Value, len(written))
	for i, f := range written {
		sources[i] = f.Value
	}
	traced := Trace(made, sources...)
	f := written[max(0, slices.IndexFunc(sources, func(v *Value) bool { return v.pos == traced.pos }))]
	f.Value = traced
	return f
}

func traceList(made *Value, sources []*Value) *Value {
	traced := &Value{kind: List, pos: sources[0].pos}
	for i, item := range made.items {
		var origins []*Value
		for _, source := range sources {
			if origin := source.itemLike(item, i); origin != nil {
				origins = append(origins, origin)
			}
		}
		if len(origins) == 0 {
			item = item.MovedTo(traced.pos)
		}
		traced.items = append(traced.items, Trace(item, origins...))
	}
	return traced
}

// itemLike returns the item of a list from which the item at index i of another is likeliest to come, or nil.
func (v *Value) itemLike(item *Value, i int) *Value {
	var inPlace *Value
	if len(v.items) > 0 {
		inPlace = v.items[min(i, len(v.items)-1)]
	}
	if Equal(inPlace, item) {
		return inPlace
	}
	name := item.Get("name")
	for _, other := range v.items {
		if Equal(other, item) || name != nil && Equal(other.Get("name"), name) {
			return other
		}
	}
	if other := inPlace.Get("name"); other != nil && name != nil && !other.IsPlaceholder() {
		return nil
	}
	return inPlace
}

// Rewrite returns a list or a map with f applied to each of its values. It returns v itself if that changes nothing.
func (v *Value) Rewrite(f func(*Value) *Value) *Value {
	rewritten := v
	edit := func() *Value {
		if rewritten == v {
			rewritten = &Value{kind: v.kind, pos: v.pos, items: slices.Clone(v.items), fields: slices.Clone(v.fields)}
		}
		return rewritten
	}
	for i, item := range v.Items() {
		if changed := f(item); changed != item {
			edit().items[i] = changed
		}
	}
	for i, field := range v.Fields() {
		if changed := f(field.Value); changed != field.Value {
			edit().fields[i].Value = changed
		}
	}
	return rewritten
}
