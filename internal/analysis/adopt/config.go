package adopt

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The pools generate their own configs, and a render keeps the earlier ones for
// as long as it sees nodes use them. So the fleet holds an earlier config only
// where apply will not take its users off it, or a render would not see them.

// lasting returns the nodes whose configs the fleet must hold.
func (d *draft) lasting() []*allocation.Node {
	stays := map[string]bool{}
	for _, p := range d.pools {
		for _, n := range p.nodes {
			stays[n.Name] = p.replaced() || d.today != d.Observed
		}
	}
	return slices.DeleteFunc(d.nodes(), func(n *allocation.Node) bool {
		return !slices.ContainsFunc(n.Names, func(name string) bool { return stays[name] || d.outside[name] != "" })
	})
}

// named returns the values that lasting nodes and node templates have for a label.
func (d *draft) named(label string) []string {
	var keys []string
	for _, n := range d.lasting() {
		keys = append(keys, n.Labels[label])
	}
	for _, t := range d.Settings.Site.Cluster.NodeTemplates {
		keys = append(keys, t.Labels[label])
	}
	return keys
}

func (d *draft) withPluginConfig(tree *values.Value) *values.Value {
	const path = "devicePlugin.config"
	plugin := operatorPlugin(d.today.Site)
	switch {
	case plugin != nil && len(d.nodes()) > 0 && site.Is(plugin.ConfigMap.Name, "") == site.Yes:
		return withoutPaths(tree, path) // any that is given is not in use yet
	case plugin == nil || plugin.ConfigMap.Found != site.Yes:
		return tree
	}
	fallback := plugin.Default.Value
	data := plugin.ConfigMap.Data
	if len(d.pools) > 0 {
		if !d.keepsDefault() {
			fallback = ""
		}
		data = d.pluginConfigs(plugin, append(d.named(site.LabelPluginConfig), fallback))
	}
	return with(tree, path, d.configMap(plugin.ConfigMap, optional("default", fallback), data))
}

// keepsDefault reports whether the default config must stay in the fleet: for
// nodes that will never be labelled, or because it shares GPUs while a pool
// shares none. That pool's nodes then get a label that escapes it.
func (d *draft) keepsDefault() bool {
	byDefault := func(n *allocation.Node) bool { return n.Config != nil && n.Labels[site.LabelPluginConfig] == "" }
	shares := func(n *allocation.Node) bool { return byDefault(n) && n.Config.Sharing != nil }
	switch {
	case slices.ContainsFunc(d.lasting(), byDefault):
		return true
	case slices.ContainsFunc(d.nodes(), shares) && d.anyPool(func(p *pool) bool { return p.advertiser == site.DevicePlugin && p.sharing.strategy == "" }):
		d.notef("devicePlugin.config.default stays in the values, since nodes without a label use it. Once apply has labelled them, it and its config can go.")
		return true
	}
	return false
}

func (d *draft) pluginConfigs(plugin *site.Plugin, keep []string) *values.Value {
	var kept []values.Field
	var unused []string
	for _, f := range plugin.ConfigMap.Data.Fields() {
		config := plugin.Configs[f.Key]
		switch {
		case slices.Contains(keep, f.Key):
			kept = append(kept, f)
		case !slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Config == config }):
			unused = append(unused, f.Key)
		}
		if d.anyPool(func(p *pool) bool { return p.uses(d.today, config) }) {
			d.noteUnexpressed(config)
		}
	}
	if len(unused) > 0 {
		d.notef("No node uses these plugin configs, so the fleet leaves them out, and render --narrow drops them: %s.", diag.List(unused))
	}
	return mapOf(kept...)
}

func (p *pool) uses(today *allocation.Allocation, config *site.PluginConfig) bool {
	return slices.ContainsFunc(p.nodes, func(n *site.Node) bool { return today.Node(n.Name).Config == config })
}

// noteUnexpressed lists the settings of a config that a pool's own will lack.
func (d *draft) noteUnexpressed(config *site.PluginConfig) {
	var lost []string
	for _, flag := range slices.Sorted(maps.Keys(config.Flags)) {
		if flag != site.FlagMIGStrategy { // the operator overrides it
			lost = append(lost, "flags."+flag)
		}
	}
	if config.Source.Get("imex").IsSet() {
		lost = append(lost, "imex")
	}
	if s := config.Sharing; s != nil && s.Strategy == site.TimeSlicing && s.FailsOnMore {
		lost = append(lost, "failRequestsGreaterThanOne")
	}
	if len(lost) > 0 {
		d.notef("Plugin config %s sets %s, which a pool cannot. A node loses that when it gets its pool's labels.", config.Key, strings.Join(lost, ", "))
	}
}

func (d *draft) withMIGConfig(tree *values.Value) *values.Value {
	const path = "migManager.config"
	op := d.today.Site.Operator
	if op == nil {
		return tree
	}
	manager := op.MIG
	cuts := d.anyPool(func(p *pool) bool { return len(p.cuts) > 0 })
	switch {
	case manager.ConfigMap.Name.Value == "" && !cuts:
		return withoutPaths(tree, path) // the built-in MIG configs serve
	case manager.ConfigMap.Name.Value != "" && manager.File == nil:
		return tree
	case len(d.pools) == 0:
		return with(tree, path, d.configMap(manager.ConfigMap, values.Field{}, manager.ConfigMap.Data))
	}
	var data *values.Value
	if layouts := d.layouts(manager); len(layouts.Fields()) > 0 {
		data = mapOf(values.F(site.MIGConfigKey, values.Embed(mapOf(values.F("version", text("v1")), values.F("mig-configs", layouts)))))
	} else if manager.File == nil {
		return withoutPaths(tree, path)
	}
	return with(tree, path, d.configMap(manager.ConfigMap, values.Field{}, data))
}

func (d *draft) layouts(manager site.MIGManager) *values.Value {
	var layouts *values.Value
	if manager.File == nil {
		for _, n := range d.lasting() {
			if key := n.Labels[site.LabelMIGConfig]; key != "" && key != site.AllDisabled {
				layouts = layouts.With([]string{key}, fleet.BuiltInConfig(key, n, layouts.Get(key)))
			}
		}
		return layouts
	}
	var unused []string
	keep := d.named(site.LabelMIGConfig)
	for _, f := range manager.File.Source.Get("mig-configs").Fields() {
		switch {
		case f.Key == site.AllDisabled:
		case slices.Contains(keep, f.Key):
			layouts = layouts.With([]string{f.Key}, f.Value)
		case !slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Labels[site.LabelMIGConfig] == f.Key }):
			unused = append(unused, f.Key)
		}
	}
	if len(unused) > 0 {
		d.notef("No node uses these MIG configs, so the fleet leaves them out, and render --narrow drops them: %s.", diag.List(unused))
	}
	return layouts
}

// configMap returns the values that have the chart make a ConfigMap under today's name.
func (d *draft) configMap(ref site.ConfigMapRef, fallback values.Field, data *values.Value) *values.Value {
	if ref.ByHand {
		d.notef("The chart will make ConfigMap %s. Stop applying your own manifest of it, without deleting the object.", ref.Name.Value)
	}
	if len(data.Fields()) == 0 {
		data = nil
	}
	return mapOf(values.F("create", boolean(true)), optional("name", ref.Name.Value), fallback, values.F("data", data))
}
