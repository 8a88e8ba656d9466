package analysis

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// running returns the observed cluster as its pods see it. A pod keeps the files of a ConfigMap that was
// deleted, so its node still uses them. They are taken from the fleet and from the earlier render.
func (r *Result) running() (*allocation.Allocation, error) {
	s := r.Observed.Site
	lacksMIGConfigs := s.Operator != nil && s.Operator.MIG.ConfigMap.Found == site.No
	if !lacksMIGConfigs && !slices.ContainsFunc(s.Plugins, lacksConfigs) {
		return r.Observed, nil
	}
	var keep fleet.Keep
	if r.Previous != nil {
		keep.AddRendered(r.Previous, false)
	}
	rendered, err := siteOf(r.Fleet.Compile(keep))
	if err != nil {
		return nil, err
	}
	return withConfigsOf(r.Observed, rendered), nil
}

func lacksConfigs(p *site.Plugin) bool {
	return p.Runner == site.ByOperator && p.ConfigMap.Found == site.No
}

// withConfigsOf predicts a cluster in which each ConfigMap that the operator lacks has the configs of a render.
func withConfigsOf(observed *allocation.Allocation, rendered *site.Site) *allocation.Allocation {
	s := *observed.Site
	restored := false
	if s.Operator != nil && s.Operator.MIG.ConfigMap.Found == site.No && rendered.Operator != nil && rendered.Operator.MIG.File != nil {
		operator := *s.Operator
		operator.MIG.ConfigMap.Found = site.Yes
		operator.MIG.File = rendered.Operator.MIG.File
		s.Operator = &operator
		restored = true
	}
	i := slices.IndexFunc(s.Plugins, lacksConfigs)
	from := slices.IndexFunc(rendered.Plugins, func(p *site.Plugin) bool { return p.Runner == site.ByOperator && len(p.Configs) > 0 })
	if i >= 0 && from >= 0 {
		plugin := *s.Plugins[i]
		plugin.ConfigMap.Found = site.Yes
		plugin.Configs = rendered.Plugins[from].Configs
		s.Plugins = slices.Clone(s.Plugins)
		s.Plugins[i] = &plugin
		restored = true
	}
	if !restored {
		return observed
	}
	return allocation.Predict(&s)
}
