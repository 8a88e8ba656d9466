package explain

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Cluster is what there is to explain of one.
type Cluster struct {
	Fleet *fleet.Cluster
	// Output is what the fleet compiles to.
	Output *fleet.Output
	// Layers go from the weakest to the strongest, and Merged is what they come to.
	// Where the key is an element's, they are as that element sees them.
	Layers []*values.Value
	Merged *values.Value
}

// trees are a cluster's values at each stage.
type trees struct {
	Cluster
	// given is what the layers come to, and final has all that is implied and derived too.
	given, final *values.Value
}

func newTrees(c Cluster) *trees {
	t := &trees{Cluster: c}
	t.given = c.Merged.With([]string{"gpu"}, c.Fleet.Spec.Tree())
	// The first of the three only puts the keys in the order in which they were written.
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
		a.Origins = []Origin{{Source: Unset, Reasons: []diag.Note{}, Overrode: []Earlier{}}}
		return a
	}
	a.Value = t.final.Get(m.path...)
	a.Origins = t.origins(m.path)
	if a.Value == nil {
		a.Value = a.Origins[0].Value
	}
	return a
}

// origins goes down to the scalars and lists, and to what was removed.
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

// takeFromLayers credits the layer whose value stands. That is the strongest,
// but for an element's default, which Helm lays under all of them afterwards.
func (o *Origin) takeFromLayers(final *values.Value) {
	i := 0
	o.Source = Removed
	if final != nil {
		o.Source = Layer
		i = max(0, slices.IndexFunc(o.Overrode, func(e Earlier) bool { return e.Key == o.Key }))
	}
	o.Pos = o.Overrode[i].Pos
	o.Overrode = o.Overrode[i+1:]
	if o.IsDefault() {
		o.Source = Default // of the built-in element
	}
}

// history returns what each layer says of a path, the strongest first.
func (t *trees) history(path []string) []Earlier {
	said := []Earlier{}
	for _, layer := range t.Layers {
		v := layer
		depth := 0
		for ; depth < len(path) && v.Kind() == values.Map; depth++ {
			v = v.Get(path[depth])
		}
		// What stands above the path and is no map takes away all that was below, if anything was.
		if v != nil && depth > 0 && (depth == len(path) || len(said) > 0) {
			said = append(said, Earlier{Pos: layer.Locate(path[:depth]...), Key: spell(path[:depth]), Value: v})
		}
	}
	slices.Reverse(said)
	return said
}

// chartDefault returns a scalar or a list, where that version of the chart is known to have it.
func chartDefault(r *fleet.Release, path []string) *values.Value {
	if r == nil || r.Chart != site.OperatorChart || r.Version.Value != nvidia.Newest(site.OperatorChart).Version {
		return nil
	}
	return nvidia.PolicyValues().Get(path...)
}
