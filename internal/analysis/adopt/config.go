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

// Pools generate their own configs, and a render keeps an old config for as long as
// it sees a node use it. So the fleet contains an old config only if apply will
// not move the nodes that use it, or if a render would not see those nodes.

// lastingNodes returns the nodes whose present configs the fleet must contain, with those that an empty pool will get.
func (d *draft) lastingNodes() []*allocation.Node {
	stays := map[string]bool{}
	for _, p := range d.pools {
		for _, n := range p.nodes {
			stays[n.Name] = p.replaced() || d.today != d.Observed
		}
	}
	lasting := slices.DeleteFunc(d.nodes(), func(n *allocation.Node) bool {
		return !slices.ContainsFunc(n.Names, func(name string) bool { return stays[name] || d.outside[name] != "" })
	})
	for _, p := range d.pools {
		if len(p.nodes) == 0 {
			lasting = append(lasting, p.group)
		}
	}
	return lasting
}

// labelValues returns the values of a label on the lastingNodes and on the node templates.
func (d *draft) labelValues(label string) []string {
	var keys []string
	for _, n := range d.lastingNodes() {
		keys = append(keys, n.Labels[label])
	}
	for _, t := range d.Settings.Site.Scaling.Templates {
		keys = append(keys, t.Labels[label])
	}
	return keys
}

func (d *draft) withPluginConfig(tree *values.Value) *values.Value {
	const path = "devicePlugin.config"
	plugin := operatorPlugin(d.today.Site)
	switch {
	case plugin != nil && len(d.nodes()) > 0 && site.Is(plugin.ConfigMap.Name, "") == site.Yes:
		return withoutPaths(tree, path) // A config in the given values is not in use yet.
	case plugin == nil || plugin.ConfigMap.Found != site.Yes:
		return tree
	}
	fallback := plugin.Default.Value
	data := plugin.ConfigMap.Data
	if len(d.pools) > 0 {
		if !d.keepsDefault() {
			fallback = ""
		}
		data = d.pluginConfigs(plugin, append(d.labelValues(site.LabelPluginConfig), fallback))
	}
	return with(tree, path, d.configMap(plugin.ConfigMap, optional("default", fallback), data))
}

// keepsDefault reports whether the plugin's default config must stay in the fleet. It must if
// nodes that will never be labelled use it, or if it shares GPUs while some pool does not.
// That pool's nodes then get a label that selects another config.
func (d *draft) keepsDefault() bool {
	byDefault := func(n *allocation.Node) bool { return n.Config != nil && n.Labels[site.LabelPluginConfig] == "" }
	sharesByDefault := func(n *allocation.Node) bool { return byDefault(n) && n.Config.Sharing != nil }
	if slices.ContainsFunc(d.lastingNodes(), byDefault) {
		return true
	}
	unshared := func(p *pool) bool { return p.advertiser == site.DevicePlugin && p.sharing.strategy == "" }
	if !slices.ContainsFunc(d.nodes(), sharesByDefault) || !d.anyPool(unshared) {
		return false
	}
	d.notef("devicePlugin.config.default stays in the values, since nodes without a label use it. Once apply has labelled them, it and its config can go.")
	return true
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

// noteUnexpressed notes the settings of a plugin config that a pool's generated config will lack.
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
	if s := config.Sharing; s != nil && s.Strategy == site.TimeSlicing && s.FailRequestsGreaterThanOne {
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
	partitioned := d.anyPool(func(p *pool) bool { return len(p.partitions) > 0 })
	switch {
	case manager.ConfigMap.Name.Value == "" && !partitioned:
		return withoutPaths(tree, path) // The built-in MIG configs are enough.
	case manager.ConfigMap.Name.Value != "" && manager.File == nil:
		return tree
	case len(d.pools) == 0:
		return with(tree, path, d.configMap(manager.ConfigMap, values.Field{}, manager.ConfigMap.Data))
	}
	var data *values.Value
	if configs := d.migConfigs(manager); len(configs.Fields()) > 0 {
		file := mapOf(values.F("version", text("v1")), values.F("mig-configs", configs))
		data = mapOf(values.F(site.MIGConfigKey, values.Embed(file)))
	} else if manager.File == nil {
		return withoutPaths(tree, path)
	}
	return with(tree, path, d.configMap(manager.ConfigMap, values.Field{}, data))
}

func (d *draft) migConfigs(manager site.MIGManager) *values.Value {
	var configs *values.Value
	if manager.File == nil {
		for _, n := range d.lastingNodes() {
			if key := n.Labels[site.LabelMIGConfig]; key != "" && key != site.AllDisabled {
				configs = configs.With([]string{key}, fleet.BuiltInConfig(key, n, configs.Get(key)))
			}
		}
		return configs
	}
	var unused []string
	keep := d.labelValues(site.LabelMIGConfig)
	for _, f := range manager.File.Source.Get("mig-configs").Fields() {
		if f.Key == site.AllDisabled {
			continue
		}
		switch {
		case slices.Contains(keep, f.Key):
			configs = configs.With([]string{f.Key}, f.Value)
		case !slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Labels[site.LabelMIGConfig] == f.Key }):
			unused = append(unused, f.Key)
		}
	}
	if len(unused) > 0 {
		d.notef("No node uses these MIG configs, so the fleet leaves them out, and render --narrow drops them: %s.", diag.List(unused))
	}
	return configs
}

// configMap returns the values that make the chart create a ConfigMap with today's name.
func (d *draft) configMap(ref site.ConfigMapRef, fallback values.Field, data *values.Value) *values.Value {
	if ref.ByHand {
		d.notef("The chart will make ConfigMap %s. Stop applying your own manifest of it, without deleting the object.", ref.Name.Value)
	}
	if len(data.Fields()) == 0 {
		data = nil
	}
	return mapOf(values.F("create", boolean(true)), optional("name", ref.Name.Value), fallback, values.F("data", data))
}
