package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var takeoverRule = Rule{
	ID: "configmap-taken-over", Severity: diag.Error,
	Why: "Where the values only name a ConfigMap and the pools need configs, the chart creates it, and Argo CD and Flux overwrite the one that was made by hand. " +
		"A render keeps only the configs that it sees, and refuses to lose the default. Other commands warn.",
	Fix:   "render with --live or a dump that includes ConfigMaps; or write its configs under data, with create: true",
	check: inFleet(configMapTakenOver),
}

func configMapTakenOver(s *Subject, c *fleet.Cluster, report Reporter) {
	rendered := s.rendered().Site
	if c.Operator() == nil || len(c.Problems) > 0 {
		return
	}
	for path, refOf := range map[string]func(*site.Site) site.ConfigMapRef{"devicePlugin.config": pluginConfigMap, "migManager.config": migConfigMap} {
		stated := c.Operator().Values.At(path)
		ref := refOf(rendered)
		onlyNamed := stated.Get("name").Text() != "" && stated.Get("create").Text() != "true" && len(stated.Get("data").Fields()) == 0
		extra, _ := c.ExtraConfigMap(c.Operator().Values, path)
		if !onlyNamed || extra != nil || site.On(ref.Create) != site.Yes {
			continue
		}
		cited := report.At(stated.Locate("name"))
		if key := stated.Get("default").Text(); key != "" && ref.Data.Get(key) == nil && path == "devicePlugin.config" {
			cited.Reportf(errorIf(s.Rendering != nil), "the render would take over ConfigMap %s without its default config %s", ref.Name.Value, key)
		} else if !s.showsConfigMap(ref.Name.Value, refOf) {
			cited.Warnf("the render would take over ConfigMap %s, which was not given, and drop the configs that it has", ref.Name.Value)
		}
	}
}

// showsConfigMap reports whether the cluster or the earlier render shows what the operator reads from a ConfigMap, even if that is nothing.
func (s *Subject) showsConfigMap(name string, refOf func(*site.Site) site.ConfigMapRef) bool {
	var known []*site.Site
	if s.Transition != nil {
		known = append(known, s.Transition.Before.Site)
	}
	if s.Observed != nil {
		known = append(known, s.Observed.Site)
	}
	return slices.ContainsFunc(known, func(before *site.Site) bool {
		if ref := refOf(before); ref.Name.Value == name {
			return ref.Found != site.Unknown
		}
		return before.Operator != nil || before.HasAll(site.KindConfigMap)
	})
}

func pluginConfigMap(s *site.Site) site.ConfigMapRef {
	if p := operatorPlugin(s); p != nil {
		return p.ConfigMap
	}
	return site.ConfigMapRef{}
}

func migConfigMap(s *site.Site) site.ConfigMapRef {
	if s.Operator == nil {
		return site.ConfigMapRef{}
	}
	return s.Operator.MIG.ConfigMap
}
