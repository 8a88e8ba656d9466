// Package helm describes one install of a chart as the layers of its values, and recognises NVIDIA's charts by name and by values.
package helm

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Release is one install of a chart.
type Release struct {
	site.Release
	// Layers go from the weakest to the strongest.
	Layers []Layer
	// Under is the path to this chart's values inside an umbrella chart's values.
	Under []string
	// Object is what declares the release, such as "HelmRelease gpu". It is empty for bare values.
	Object string
	// Home is the namespace of that object, or the cluster that it installs on.
	Home string
	// Patch is set if the object names no chart, and so changes another one.
	Patch bool
	// Failure is what the status of the object says about a failed install or upgrade.
	Failure diag.Note
	// Patches change what the chart renders. They make values unknown once the chart is known, by PostRender.
	Patches []Patch
	// DropsGPUResource is set if a patch removes nvidia.com/gpu from the chart's DeviceClass.
	DropsGPUResource bool
}

// A Layer is a tree of values, an assignment, or values that the input lacks. The zero Layer sets nothing.
type Layer struct {
	Tree *values.Value
	Set  *Assignment
	// Missing says why the layer cannot be seen. It may override any weaker one.
	Missing diag.Note
}

// An Assignment sets one value, as Helm's --set does, or --set-string if AsString is set.
type Assignment struct {
	Pos        diag.Pos
	Path, Text string
	AsString   bool
}

// Unknown returns a value that the input does not settle. It is a placeholder, which says what would settle it.
func Unknown(pos diag.Pos, what string) *values.Value {
	return values.NewString(pos, UnknownText(what))
}

// UnknownText is Unknown for a part of a string, or for an Assignment.
func UnknownText(what string) string { return "${" + what + "}" }

// Missing returns a layer that cannot be seen, for that reason.
func Missing(pos diag.Pos, format string, args ...any) Layer {
	return Layer{Missing: diag.Notef(pos, format, args...)}
}

// Inline returns the layer of values that are written as a map.
func Inline(tree *values.Value) Layer {
	switch {
	case tree.Kind() == values.Map:
		return Layer{Tree: tree}
	case tree.IsSet():
		return Missing(tree.Pos(), "the values are filled in from elsewhere")
	}
	return Layer{}
}

// FromText returns the layer of values that are written as a string of YAML.
func FromText(text *values.Value) (Layer, error) {
	if !text.IsSet() {
		return Layer{}, nil
	}
	tree, err := text.Document()
	if err != nil && text.IsPlaceholder() {
		return Inline(text), nil
	}
	return Inline(tree), err
}

// TextFact returns the text under keys as a Fact, which is unknown if it is a placeholder.
func TextFact(v *values.Value, keys ...string) site.Fact[string] {
	text := v.Get(keys...)
	return site.Fact[string]{Value: text.Text(), Known: !text.IsPlaceholder(), Path: strings.Join(keys, "."), Pos: v.Locate(keys...)}
}

// Merged is the outcome of a release's layers.
type Merged struct {
	// All has every value that was given, and Certain only those that no missing layer could override.
	All, Certain *values.Value
	Missing      []diag.Note
	// Invalid are the assignments that Helm would refuse.
	Invalid []error
}

// Merge merges the layers, and returns the part that the release's chart gets.
func (r *Release) Merge() Merged {
	var m Merged
	for _, l := range r.Layers {
		switch {
		case l.Set != nil:
			m.assign(l.Set)
		case l.Missing.Message != "":
			m.Certain = nil
			m.Missing = append(m.Missing, l.Missing)
		default:
			m.All = Over(m.All, l.Tree)
			m.Certain = Over(m.Certain, l.Tree)
		}
	}
	for _, key := range r.Under {
		if section := m.All.Get(key); section.IsPlaceholder() {
			m.Missing = append(m.Missing, Inline(section).Missing)
		}
		m.All = subchartValues(m.All, key)
		m.Certain = subchartValues(m.Certain, key)
	}
	return m
}

func subchartValues(tree *values.Value, key string) *values.Value {
	if tree.Get(key).IsPlaceholder() {
		return nil
	}
	return tree.Get(key).Without("enabled")
}

func (m *Merged) assign(a *Assignment) {
	assigned, err := (*values.Value)(nil).Set(a.Pos, a.Path, a.Text, a.AsString)
	if err != nil {
		m.Invalid = append(m.Invalid, err)
		return
	}
	m.All, _ = keepUnknown(m.All, assigned).Set(a.Pos, a.Path, a.Text, a.AsString)
	m.Certain, _ = keepUnknown(m.Certain, assigned).Set(a.Pos, a.Path, a.Text, a.AsString)
}

// Over merges one tree over another, as Helm does. If it merges a map over an unknown value, the other keys of that map stay unknown.
func Over(under, over *values.Value) *values.Value {
	return values.Merge(keepUnknown(under, over), over)
}

// keepUnknown turns each placeholder of under, for which over has a map, into a map with a placeholder for a key.
func keepUnknown(under, over *values.Value) *values.Value {
	if over.Kind() != values.Map {
		return under
	}
	if under.IsPlaceholder() {
		return values.NewMap(under.Pos(), values.F(UnknownText("other keys"), under))
	}
	for _, f := range under.Fields() {
		if kept := keepUnknown(f.Value, over.Get(f.Key)); kept != f.Value {
			under = under.With([]string{f.Key}, kept)
		}
	}
	return under
}

// HasUnknownKeys reports whether a map may have keys that it does not show.
func HasUnknownKeys(tree *values.Value) bool {
	return slices.ContainsFunc(tree.Fields(), func(f values.Field) bool { return strings.Contains(f.Key, "${") })
}

// variable matches a placeholder that a tool fills in. A chart's own templates, and such texts as Prometheus' ${1}, reach the cluster as they are.
var variable = regexp.MustCompile(`\$\{[^0-9}][^}]*\}|^ENC\[.*`)

// IsUnknown reports whether a value is or has a placeholder that the tool that deploys it fills in.
func IsUnknown(v *values.Value) bool {
	return v.Kind() == values.String && variable.MatchString(v.Text()) || slices.ContainsFunc(v.Items(), IsUnknown) || HasUnknownKeys(v)
}

// UnknownPaths returns the dotted paths of the unknown values in a tree.
func UnknownPaths(tree *values.Value) []string {
	var paths []string
	for path, f := range tree.Walk() {
		dotted := strings.Join(path, ".")
		if IsUnknown(f.Value) && !strings.Contains(f.Key, "${") && !slices.Contains(paths, dotted) {
			paths = append(paths, dotted)
		}
	}
	return paths
}

// ReplaceUnknown returns a tree with text in place of each placeholder that IsUnknown finds.
func ReplaceUnknown(tree *values.Value, text string) *values.Value {
	switch tree.Kind() {
	case values.String:
		if variable.MatchString(tree.Text()) {
			return values.NewString(tree.Pos(), variable.ReplaceAllLiteralString(tree.Text(), text))
		}
	case values.List:
		items := slices.Clone(tree.Items())
		for i := range items {
			items[i] = ReplaceUnknown(items[i], text)
		}
		return values.NewList(tree.Pos(), items...)
	case values.Map:
		fields := slices.Clone(tree.Fields())
		for i, f := range fields {
			fields[i].Value = ReplaceUnknown(f.Value, text)
			if variable.MatchString(f.Key) {
				fields[i].Value = values.NewString(f.Pos, text)
			}
		}
		return values.NewMap(tree.Pos(), fields...)
	}
	return tree
}
