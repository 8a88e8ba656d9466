package explain

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Cluster is the input needed to explain one cluster's values.
type Cluster struct {
	Fleet *fleet.Cluster
	// Output is what the fleet compiles to.
	Output *fleet.Output
	// Layers are ordered from weakest to strongest, and Merged is their merged result.
	// If the key belongs to an ACM element, both are as that element sees them.
	Layers []*values.Value
	Merged *values.Value
}

// trees are a cluster's values at each stage.
type trees struct {
	Cluster
	// given is the merged layers. final also has every implied and derived value.
	given, final *values.Value
}

func newTrees(c Cluster) *trees {
	t := &trees{Cluster: c}
	t.given = c.Merged.With([]string{"gpu"}, c.Fleet.Spec.Tree())
	// Merging the spec first as well keeps the keys in the order in which they were written.
	t.final = t.given.With([]string{"gpu"}, values.Merge(c.Fleet.Spec.Tree(), c.Fleet.Implied(), c.Fleet.Spec.Tree()))
	for _, r := range c.Output.Releases {
		t.final = t.final.With(chartPath(r.Component), r.Values)
	}
	return t
}

func chartPath(component string) []string { return []string{"gpu", "components", component, "values"} }

// release returns the release whose values a path leads into, and the rest of the path.
func (t *trees) release(path []string) (*fleet.Release, []string) {
	for _, r := range t.Output.Releases {
		if prefix := chartPath(r.Component); hasPrefix(path, prefix) {
			return r, path[len(prefix):]
		}
	}
	return nil, nil
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (t *trees) answer(m match) Answer {
	a := Answer{Cluster: t.Fleet.Name, Key: spell(m.path)}
	if !m.whole() {
		a.Origins = []Origin{{Source: Unset, Reasons: []diag.Note{}, Overrode: []LayerValue{}}}
		return a
	}
	a.Value = t.final.Get(m.path...)
	a.Origins = t.origins(m.path)
	if a.Value == nil {
		a.Value = a.Origins[0].Value
	}
	return a
}

// origins returns the Origin of each scalar, list and removed key at or below path.
func (t *trees) origins(path []string) []Origin {
	if len(t.final.Get(path...).Fields()) == 0 {
		return []Origin{t.origin(path)}
	}
	var all []Origin
	for _, key := range t.keysAt(path) {
		all = append(all, t.origins(append(slices.Clip(path), key))...)
	}
	return all
}

// keysAt returns the keys that the map at path has, or had in any layer.
func (t *trees) keysAt(path []string) []string {
	keys := t.final.Get(path...).Keys()
	seen := make(map[string]bool, len(keys))
	for _, key := range keys {
		seen[key] = true
	}
	for _, layer := range t.Layers {
		for _, f := range layer.Get(path...).Fields() {
			if !seen[f.Key] {
				seen[f.Key] = true
				keys = append(keys, f.Key)
			}
		}
	}
	return keys
}

func (t *trees) origin(path []string) Origin {
	final := t.final.Get(path...)
	given := t.given.Get(path...)
	o := Origin{Key: spell(path), Value: final, Reasons: []diag.Note{}, Overrode: t.history(path)}
	r, rest := t.release(path)
	if r != nil {
		for _, reason := range r.Reasons {
			if hasPrefix(rest, reason.Path) && !slices.Contains(o.Reasons, reason.Why) {
				o.Reasons = append(o.Reasons, reason.Why)
			}
		}
		if t.Fleet.Locks(r.Component, rest) {
			o.LockedBy = t.Fleet.Profile.Selection
		}
	}
	switch {
	case len(o.Reasons) > 0 && t.Fleet.Owns(r.Component, rest):
		o.Source = Profile
		o.Pos = o.Reasons[0].Pos
	case len(o.Reasons) > 0:
		o.Source = Derived
		o.Pos = o.Reasons[0].Pos
	case final != nil && given == nil && final.Pos().IsDefault():
		o.Source = Default
	case final != nil && !values.Equal(final, given):
		o.Source = Derived
		o.Pos = final.Pos()
	case len(o.Overrode) == 0:
		o.Source = ChartDefault
		o.Value = chartDefault(r, rest)
	default:
		o.takeFromLayers(final)
	}
	return o
}

// takeFromLayers attributes the value to the layer that wins. That is the strongest one,
// except for an element's default, which Helm merges under all the layers afterwards.
func (o *Origin) takeFromLayers(final *values.Value) {
	i := 0
	o.Source = Removed
	if final != nil {
		o.Source = Layer
		i = max(0, slices.IndexFunc(o.Overrode, func(e LayerValue) bool { return e.Key == o.Key }))
	}
	o.Pos = o.Overrode[i].Pos
	o.Overrode = o.Overrode[i+1:]
	if o.IsDefault() {
		o.Source = Default // of the built-in element
	}
}

// history returns each layer's value for a path, the strongest first.
func (t *trees) history(path []string) []LayerValue {
	said := []LayerValue{}
	for _, layer := range t.Layers {
		v := layer
		depth := 0
		for ; depth < len(path) && v.Kind() == values.Map; depth++ {
			v = v.Get(path[depth])
		}
		// A parent that is not a map erases the values below it, so it counts if a weaker layer set one.
		if v != nil && depth > 0 && (depth == len(path) || len(said) > 0) {
			said = append(said, LayerValue{Pos: layer.Locate(path[:depth]...), Key: spell(path[:depth]), Value: v})
		}
	}
	slices.Reverse(said)
	return said
}

// chartDefault returns the chart's default scalar or list at path, or nil if that version's defaults are unknown.
func chartDefault(r *fleet.Release, path []string) *values.Value {
	if r == nil {
		return nil
	}
	release, exact := nvidia.For(r.Chart, r.Version.Value)
	if !exact {
		return nil
	}
	return release.Defaults().Get(path...)
}
