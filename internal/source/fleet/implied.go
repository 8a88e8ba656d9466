package fleet

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Implied returns what stands under "gpu" where no layer says otherwise. A value
// that a pool gave rise to has that pool's position, and a default has none.
func (c *Cluster) Implied() *values.Value {
	var none diag.Pos
	off := values.NewBool(none, false)
	var components, pools, classes []values.Field
	for _, f := range c.Spec.Tree().Get("components").Fields() {
		if component := c.component(f.Key); component != nil {
			upstream := *component
			upstream.Derived = nil
			r := c.releaseOf(chartOf(f.Key), &upstream)
			components = append(components, values.F(f.Key, textMap(none, "release", r.Release, "namespace", r.Namespace, "repository", r.Repository)))
		}
	}
	for _, p := range c.Pools {
		pool := textMap(none, "advertiser", string(p.Advertiser), "rollout", string(site.InPlace))
		if p.Sharing != nil {
			pool = pool.With(keys("sharing.rename"), values.NewBool(none, true))
		}
		pools = append(pools, values.F(p.Name, pool))
	}
	for _, k := range c.Classes {
		at := k.At
		if len(k.Offers) > 0 {
			at = k.Offers[0].Pool.Pos()
		}
		class := textMap(at, "resource", k.ResourceName())
		if _, declared := c.Spec.Classes[k.Name]; !declared {
			class = values.Merge(class, textMap(at, "mig", k.MIG, "sharing", string(k.Sharing)),
				values.NewMap(at, values.F("model", values.NewStrings(at, k.Model)), values.F("pools", values.NewStrings(at, k.Pools))))
		}
		classes = append(classes, values.F(k.Name, class))
	}
	return values.NewMap(none,
		values.F("format", values.NewInt(none, Format)), text(none, "profile", c.Profile.Selection), text(none, "migStrategy", site.StrategyMixed),
		entries("components", components), entries("pools", pools), entries("classes", classes),
		values.F("rules", values.NewMap(none, values.F("fullGeometry", off), values.F("forbidTimeSlicing", off))),
		values.F("argocd", textMap(none, "revision", DefaultArgoRevision, "path", DefaultArgoPath, "namespace", DefaultArgoNamespace, "project", DefaultArgoProject)),
	)
}

// entries returns a field that a map leaves out where it would be empty.
func entries(key string, fields []values.Field) values.Field {
	if len(fields) == 0 {
		return values.Field{}
	}
	return values.F(key, values.NewMap(diag.Pos{}, fields...))
}

// Owns reports whether the profile gives the chart value at path.
func (c *Cluster) Owns(component string, path []string) bool {
	return c.Profile.overrides(family(component)).Get(path...) != nil
}

// Locks reports whether the profile forbids a layer to change the chart value at path.
func (c *Cluster) Locks(component string, path []string) bool {
	for _, entry := range c.Closure() {
		if entry.Component == component && slices.ContainsFunc(entry.SelectorPaths, func(selector string) bool { return slices.Equal(keys(selector), path) }) {
			return true
		}
	}
	return c.Owns(component, path)
}
