package fleet

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Conflict is a chart value that the user sets one way and the fleet requires another way.
type Conflict struct {
	Path string
	// Given is the user's value, which is overridden. Derived explains the value that replaces it.
	Given, Derived diag.Note
}

// A Reason explains why the fleet sets a chart value.
type Reason struct {
	Path []string
	Why  diag.Note
}

// A derivation builds one chart's values on top of the user's own.
type derivation struct {
	tree      *values.Value
	reasons   []Reason
	conflicts []Conflict
	kept      []string
}

func derive(component *Component) *derivation {
	return &derivation{tree: values.Merge(values.NewMap(component.Pos()), component.Values)}
}

func keys(path string) []string { return strings.Split(path, ".") }

// require sets a value, and records a conflict if the user's values contradict it. The user may repeat the same value.
func (d *derivation) require(path []string, v *values.Value, why diag.Note) {
	for i := range path {
		given := d.tree.Get(path[:i+1]...)
		if given == nil {
			break
		}
		last := i == len(path)-1
		if last && !sameValue(given, v) || !last && given.Kind() != values.Map {
			note := diag.Notef(d.tree.Locate(path[:i+1]...), "%s: %s", strings.Join(path[:i+1], "."), given)
			d.conflict(strings.Join(path, "."), note, v, why)
			break
		}
	}
	d.tree = d.tree.With(path, v)
	d.because(path, why)
}

func (d *derivation) because(path []string, why diag.Note) {
	d.reasons = append(d.reasons, Reason{Path: path, Why: why})
}

// sameValue reports whether two values are equal. Embedded config files that differ only in formatting count as equal.
func sameValue(given, derived *values.Value) bool {
	if values.Equal(given, derived) {
		return true
	}
	a, _ := given.Document()
	b, _ := derived.Document()
	return a.Kind() == values.Map && values.Equal(a, b)
}

func (d *derivation) conflict(path string, given diag.Note, v *values.Value, why diag.Note) {
	why.Message = fmt.Sprintf("%s, which makes %s: %s", why.Message, path, v)
	d.conflicts = append(d.conflicts, Conflict{Path: path, Given: given, Derived: why})
}

func (d *derivation) requireBool(path string, b bool, why diag.Note) {
	d.require(keys(path), values.NewBool(why.Pos, b), why)
}

func (d *derivation) requireText(path, text string, why diag.Note) {
	d.require(keys(path), values.NewString(why.Pos, text), why)
}

// suggest sets a value unless it is already set.
func (d *derivation) suggest(path string, v *values.Value, why string) {
	if !d.tree.At(path).IsSet() {
		d.tree = d.tree.With(keys(path), v)
		d.because(keys(path), diag.Note{Pos: v.Pos(), Message: why})
	}
}

// requireProfile sets the values that the profile owns in a component.
func (d *derivation) requireProfile(p Profile, component string) {
	for path, v := range leaves(p.overrides(component)) {
		d.require(path, v, diag.Notef(v.Pos(), "the profile is %s", p.Selection))
	}
}

// extend adds an item to the list at path, unless it is already there. Helm replaces lists
// instead of merging them, so a list that the user did not set starts from defaults.
func (d *derivation) extend(path string, defaults, item *values.Value, why string) {
	list := d.tree.At(path)
	if list.Kind() != values.List {
		if list.IsSet() {
			return // Package manifest reports the invalid value.
		}
		list = defaults
	}
	all := slices.Clone(list.Items())
	if !slices.ContainsFunc(all, func(other *values.Value) bool { return values.Equal(other, item) }) {
		all = append(all, item)
	}
	d.tree = d.tree.With(keys(path), values.NewList(item.Pos(), all...))
	d.because(keys(path), diag.Note{Pos: item.Pos(), Message: why})
}

func (d *derivation) keep(format string, args ...any) {
	d.kept = append(d.kept, fmt.Sprintf(format, args...))
}

// leaves yields the values of a tree that are not maps.
func leaves(tree *values.Value) iter.Seq2[[]string, *values.Value] {
	return func(yield func([]string, *values.Value) bool) {
		for _, f := range tree.Fields() {
			if f.Value.Kind() != values.Map {
				if !yield([]string{f.Key}, f.Value) {
					return
				}
				continue
			}
			for path, v := range leaves(f.Value) {
				if !yield(append([]string{f.Key}, path...), v) {
					return
				}
			}
		}
	}
}
