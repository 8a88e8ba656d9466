package jinja

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/nodes"

	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// call evaluates a function by its name, or else "|filter", "is test" or ".method".
func (w *writer) call(name string, subject *values.Value, args []nodes.Expression, named map[string]nodes.Expression) *values.Value {
	c := Call{Name: name, Pos: w.pos, Args: w.all(args), Named: map[string]*values.Value{}}
	// gonja reads the arguments of a test as one tuple.
	if _, isTuple := cmp.Or(args...).(*nodes.Tuple); isTuple && strings.HasPrefix(name, "is ") && name != "is in" {
		c.Args = c.Args[0].Items()
	}
	if subject != nil {
		c.Args = append([]*values.Value{subject}, c.Args...)
	}
	for _, key := range slices.Sorted(maps.Keys(named)) {
		c.Named[key] = w.value(named[key])
	}
	var v *values.Value
	if len(c.Args) > 0 && w.Note(w.Budget.SpendOn(c.Args...)) {
		v = w.builtin(c)
		if v == nil {
			v = w.Call(c)
		}
	}
	if v != nil {
		return v
	}
	if i := slices.IndexFunc(c.Args, partial.IsOpen); i >= 0 {
		return partial.FirstUnknown(c.Args[i])
	}
	return partial.Unknown(w.pos, strings.TrimLeft(name, "|."))
}

func (w *writer) builtin(c Call) *values.Value {
	subject := c.Args[0]
	switch c.Name {
	case "|default", "|d":
		holds, unknown := Truth(subject)
		replacesFalse, _ := Truth(c.Arg(2, "boolean"))
		if w.undefined[subject] || replacesFalse && !holds && unknown == nil {
			return cmp.Or(c.Arg(1, "default_value"), values.NewString(c.Pos, ""))
		}
		return subject
	case "is defined", "is undefined":
		if w.undefined[subject] || !partial.IsUnknown(subject) {
			return values.NewBool(c.Pos, w.undefined[subject] == (c.Name == "is undefined"))
		}
	}
	if partial.IsUnknown(subject) {
		return nil
	}
	if kinds, found := kindTests[c.Name]; found {
		return values.NewBool(c.Pos, slices.Contains(kinds, subject.Kind()))
	}
	for _, group := range []func(Call) *values.Value{w.ofText, w.ofCollection, w.ofKnown} {
		if v := group(c); v != nil {
			return v
		}
	}
	return nil
}

var kindTests = map[string][]values.Kind{
	"is none": {values.Null}, "is boolean": {values.Bool}, "is number": {values.Bool, values.Number}, "is string": {values.String}, "is mapping": {values.Map},
	"is sequence": {values.String, values.List, values.Map}, "is iterable": {values.String, values.List, values.Map},
}

// ofText has those that keep the positions within a text, and its known parts.
func (w *writer) ofText(c Call) *values.Value {
	text := c.Args[0]
	switch {
	case c.Name == "|string":
		return Printed(text)
	case text.Kind() != values.String:
		return nil
	case (c.Name == "|trim" || c.Name == ".strip") && len(c.Args) == 1:
		return partial.TrimSpace(text)
	case (c.Name == "|replace" || c.Name == ".replace") && len(c.Args) == 3 && c.Args[1].Text() != "" && !partial.IsOpen(c.Args[1]):
		return w.interleave(partial.Split(text, c.Args[1].Text()), c.Args[2])
	case (c.Name == "|split" || c.Name == ".split") && len(c.Args) == 2 && c.Args[1].Text() != "" && partial.FirstUnknown(c.Args...) == nil:
		return values.NewList(text.Pos(), partial.Split(text, c.Args[1].Text())...)
	case c.Name != "|indent":
		return nil
	}
	width, isWhole := cmp.Or(c.Arg(1, "width"), values.NewInt(c.Pos, 4)).Int()
	if !isWhole || width < 0 || !w.Spend(width) || !w.Spend(width*strings.Count(text.Text(), "\n")/partial.BytesPerStep) {
		return nil
	}
	first, _ := Truth(c.Arg(2, "first"))
	lines := partial.Split(text, "\n")
	for i, line := range lines {
		if line.Text() != "" && (i > 0 || first) {
			lines[i] = values.Concat(c.Pos, values.NewString(line.Pos(), strings.Repeat(" ", width)), line)
		}
	}
	return w.interleave(lines, values.NewString(text.Pos(), "\n"))
}

func (w *writer) interleave(items []*values.Value, separator *values.Value) *values.Value {
	var parts []*values.Value
	for _, item := range items {
		parts = append(parts, separator, item)
	}
	return w.join(w.pos, parts[min(1, len(parts)):])
}

// ofCollection has those that pass on the items of a list or a map, known or not.
func (w *writer) ofCollection(c Call) *values.Value {
	subject := c.Args[0]
	if c.Name == ".get" && len(c.Args) > 1 && subject.Kind() == values.Map {
		if found := w.item(subject, c.Args[1]); !w.undefined[found] {
			return found
		}
		return cmp.Or(c.Arg(2, ""), values.NewNull(c.Pos))
	}
	items, unknown := w.itemsOf(subject)
	if unknown != nil || len(c.Named) > 0 {
		return nil
	}
	switch c.Name {
	case "|length", "|count":
		return values.NewInt(subject.Pos(), len(items))
	case "|join":
		return w.interleave(items, cmp.Or(c.Arg(1, ""), values.NewString(c.Pos, "")))
	case "|first":
		return w.item(values.NewList(c.Pos, items...), values.NewInt(c.Pos, 0))
	case "|last":
		return w.item(values.NewList(c.Pos, items...), values.NewInt(c.Pos, -1))
	case "|list", ".keys":
		return values.NewList(subject.Pos(), items...)
	case ".values", ".items", "|items":
		var entries []*values.Value
		for i, f := range subject.Fields() {
			entries = append(entries, f.Value)
			if c.Name != ".values" {
				entries[i] = values.NewList(f.Pos, items[i], f.Value)
			}
		}
		return values.NewList(subject.Pos(), entries...)
	}
	return nil
}

var affixes = map[string]func(string, string) bool{".startswith": strings.HasPrefix, ".endswith": strings.HasSuffix}

// ofKnown has those that need the whole of their arguments.
func (w *writer) ofKnown(c Call) *values.Value {
	filter := strings.TrimLeft(c.Name, "|.")
	switch {
	case len(c.Named) > 0:
		return nil
	case c.Name == "range":
		return w.compute(numbers, c.Args...)
	case c.Name == "|round":
		return w.compute(round, c.Args...)
	case c.Name == "is in" && len(c.Args) == 2:
		return w.compute(contains, c.Args...)
	case c.Name == "is true" || c.Name == "is false":
		b, isBool := c.Args[0].Bool()
		return values.NewBool(c.Pos, isBool && b == (c.Name == "is true"))
	case affixes[c.Name] != nil && len(c.Args) == 2 && c.Args[1].IsScalar() && partial.FirstUnknown(c.Args...) == nil:
		return values.NewBool(c.Pos, affixes[c.Name](c.Args[0].Text(), c.Args[1].Text()))
	case filter == "lower" || filter == "upper":
		return w.compute(libraryFilter(filter), Printed(c.Args[0]))
	case slices.Contains(libraryFilters, filter):
		return w.compute(libraryFilter(filter), c.Args...)
	}
	return nil
}
