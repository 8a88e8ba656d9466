package fleet

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Implied returns the settings under "gpu" that apply if no layer sets them. A value
// derived from a pool has that pool's position, and a default has no position.
func (c *Cluster) Implied() *values.Value {
	var none diag.Pos
	off := values.NewBool(none, false)
	var components, pools, classes []values.Field
	for _, f := range c.Spec.Tree().Get("components").Fields() {
		if component := c.component(f.Key); component != nil {
			upstream := *component
			upstream.Derived = nil
			r := c.releaseOf(ChartOf(f.Key), &upstream)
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
		mapField("components", components), mapField("pools", pools), mapField("classes", classes), c.impliedController(),
		values.F("rules", values.NewMap(none,
			values.F("fullGeometry", off), values.F("forbidTimeSlicing", off), values.F("manualSync", off), values.F("noGPUs", off))),
		values.F("flux", textMap(none, "driftDetection", string(DefaultDriftDetection))),
		values.F("argocd", textMap(none,
			"revision", DefaultArgoRevision, "path", DefaultArgoPath, "namespace", DefaultArgoNamespace, "project", DefaultArgoProject)),
	)
}

// mapField returns a field whose value is a map of fields. If there are none it
// returns the zero Field, which NewMap omits.
func mapField(key string, fields []values.Field) values.Field {
	if len(fields) == 0 {
		return values.Field{}
	}
	return values.F(key, values.NewMap(diag.Pos{}, fields...))
}

// Owns reports whether the profile sets the chart value at path.
func (c *Cluster) Owns(component string, path []string) bool {
	return c.Profile.overrides(baseComponent(component)).Get(path...) != nil
}

// Locks reports whether the profile forbids a layer to change the chart value at path.
func (c *Cluster) Locks(component string, path []string) bool {
	isPath := func(selector string) bool { return slices.Equal(keys(selector), path) }
	for _, entry := range c.Closure() {
		if entry.Component == component && slices.ContainsFunc(entry.SelectorPaths, isPath) {
			return true
		}
	}
	return c.Owns(component, path)
}
