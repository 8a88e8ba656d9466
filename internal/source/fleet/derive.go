package fleet

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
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
	release   *nvidia.Release
	tree      *values.Value
	reasons   []Reason
	conflicts []Conflict
	kept      []string
}

func derive(chart site.Chart, component *Component) *derivation {
	release, _ := nvidia.For(chart, component.Version)
	return &derivation{release: release, tree: withoutQuoting(values.Merge(values.NewMap(component.Pos()), component.Values))}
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

// decides reports whether the values set path, or remove it by a null at or above it.
func (d *derivation) decides(path string) bool {
	tree := d.tree
	for _, key := range keys(path) {
		if tree.Kind() != values.Map {
			break
		}
		tree = tree.Get(key)
	}
	return tree != nil
}

// list returns the list that the chart gets at path: the values', or else the release's default.
func (d *derivation) list(path string) *values.Value {
	if d.decides(path) {
		return d.tree.At(path)
	}
	return d.release.Defaults().At(path)
}

func (d *derivation) hasVariable(path, name string) bool {
	return slices.ContainsFunc(d.list(path).Items(), func(v *values.Value) bool { return v.Get("name").Text() == name })
}

// requireProfile sets the values that the profile owns in a component.
func (d *derivation) requireProfile(p Profile, component string) {
	for path, v := range leaves(p.overrides(component)) {
		d.require(path, v, diag.Notef(v.Pos(), "the profile is %s", p.Selection))
	}
}

// extend adds an item to the list at path, unless it is already there. Helm replaces lists
// instead of merging them, so a list that the user did not set starts from the release's default.
func (d *derivation) extend(path string, item *values.Value, why string) {
	list := d.list(path)
	if list.IsSet() && list.Kind() != values.List {
		return // Package manifest reports the invalid value.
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
