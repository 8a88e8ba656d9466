package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// operatorValues derives the GPU Operator's values from the profile and the pools.
func (c *Cluster) operatorValues(component *Component, keep Keep) *derivation {
	d := derive(component)
	d.own(c.Profile, allocpolicy.ComponentGPUOperator)
	if version := component.Values.At("driver.version"); version.Text() != "" && c.Profile.overrides(allocpolicy.ComponentGPUOperator).At("driver.enabled").Text() == "false" {
		d.conflicts = append(d.conflicts, Conflict{
			Path: "driver.version", Given: diag.Notef(version.Pos(), "driver.version: %s", version),
			Derived: diag.Notef(c.Profile.At, "the profile is %s, under which the operator installs no driver", c.Profile.Selection),
		})
	}
	if enabled, isBool := d.tree.At("clusterPolicy.deployCR").Bool(); isBool && !enabled {
		d.requireBool("clusterPolicy.deployCR", true, diag.Notef(c.Spec.Pos("pools"), "pools are steered through a ClusterPolicy"))
	}
	c.derivePlugin(d, keep)
	c.deriveStrategy(d, keep)
	c.deriveMIG(d, keep)
	c.deriveEviction(d)
	tolerations := append(tolerationsFor(c.Pools), keep.operandTolerations...)
	for _, path := range []string{"daemonsets.tolerations", "node-feature-discovery.worker.tolerations"} {
		d.extend(path, manifest.Default(site.OperatorChart, path), tolerations)
	}
	return d
}

func (c *Cluster) derivePlugin(d *derivation, keep Keep) {
	const enabled = allocpolicy.PathDevicePluginEnabled
	pools := c.Spec.Pos("pools")
	switch p := c.firstPool(advertisedBy(site.DevicePlugin)); {
	case c.Profile.External():
		d.requireBool(enabled, false, diag.Notef(c.Profile.At, "the profile %s has the platform advertise the GPUs", c.Profile.Selection))
		return
	case p != nil:
		d.requireBool(enabled, true, p.because("advertiser", "is advertised by the device plugin"))
	case keep.plugin != site.Unknown && d.tree.At(enabled).Text() != strconv.FormatBool(keep.plugin == site.Yes):
		d.tree = d.tree.With(keys(enabled), values.NewBool(pools, keep.plugin == site.Yes))
		d.keep("%s: %t", enabled, keep.plugin == site.Yes)
	default:
		// The plugin stays on for the nodes outside every pool.
		d.suggest(enabled, values.NewBool(pools, true))
	}

	configs := map[string]*values.Value{}
	for _, p := range c.Pools {
		if p.Sharing != nil {
			key, config := p.pluginConfig(c.MIGStrategy())
			configs[key] = config
			d.require([]string{"devicePlugin", "config", "data", key}, values.Embed(config), p.because("sharing", "shares its cards"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keep.pluginConfigs)) {
		if path := []string{"devicePlugin", "config", "data", key}; d.tree.Get(path...) == nil {
			configs[key], d.tree = keep.pluginConfigs[key], d.tree.With(path, values.Embed(keep.pluginConfigs[key]))
			d.keep("plugin config %s", key)
		}
	}
	unshared := diag.Notef(pools, "a node shares its cards only as its pool says")
	if len(configs) > 0 {
		d.requireBool("devicePlugin.config.create", true, unshared)
		d.suggest("devicePlugin.config.name", values.NewString(pools, "gpufleet-plugin-config"))
	}
	if d.tree.At("devicePlugin.config") != nil {
		d.requireText("devicePlugin.config.default", "", unshared)
	}
	if keep.pluginDefault != "" {
		d.tree = d.tree.With(keys("devicePlugin.config.default"), values.NewString(pools, keep.pluginDefault))
		d.keep("default plugin config %s", keep.pluginDefault)
	}
}

// deriveStrategy sets the MIG strategy. The plugin refuses MPS under "mixed"
// even on a card without MIG, and its environment beats its config file, so
// MPS needs an override there. That holds for every node, and so cannot be had
// beside slices that the plugin serves.
func (c *Cluster) deriveStrategy(d *derivation, keep Keep) {
	strategy := c.MIGStrategy()
	why := diag.Notef(c.Spec.Pos("migStrategy"), "gpu.migStrategy is %s", strategy)
	d.requireText("mig.strategy", strategy, why)

	mps := c.firstPool(func(p *Pool) bool { return p.Sharing != nil && p.Sharing.Strategy == site.MPS })
	sliced := c.firstPool(func(p *Pool) bool { return p.Advertiser == site.DevicePlugin && len(p.MIG) > 0 })
	override := strategy == site.StrategyMixed && (mps != nil && sliced == nil || mps == nil && keep.mps)
	if override {
		if strategy = site.StrategyNone; mps != nil {
			why = mps.because("sharing", "shares by MPS")
		} else {
			d.keep("MIG_STRATEGY=none, which MPS needs")
		}
	}
	wanted := values.NewString(why.Pos, strategy)
	env := slices.Clone(d.tree.At("devicePlugin.env").Items())
	i := slices.IndexFunc(env, func(v *values.Value) bool { return v.Get("name").Text() == "MIG_STRATEGY" })
	entry := values.NewMap(why.Pos, values.F("name", values.NewString(why.Pos, "MIG_STRATEGY")), values.F("value", wanted))
	switch {
	case i >= 0 && env[i].Get("value").Text() != strategy:
		d.conflict("devicePlugin.env MIG_STRATEGY", diag.Notef(env[i].Locate("value"), "devicePlugin.env MIG_STRATEGY: %s", env[i].Get("value")), wanted, why)
		env[i] = entry
		d.tree = d.tree.With(keys("devicePlugin.env"), values.NewList(why.Pos, env...))
	case i < 0 && override:
		d.extend("devicePlugin.env", nil, []*values.Value{entry})
	}
}

func (c *Cluster) deriveMIG(d *derivation, keep Keep) {
	at := c.Spec.Pos("pools")
	d.requireText("migManager.config.default", "", diag.Notef(at, "a node outside every pool keeps its cards as they are"))

	layouts := []values.Field{values.F(site.WholeCards, values.NewList(at, migEntry(at, nil, nil)))}
	var why diag.Note
	for _, p := range c.Pools {
		if len(p.MIG) > 0 {
			key, layout := p.migLayout()
			layouts, why = append(layouts, values.F(key, layout)), cmp.Or(why, p.because("mig", "cuts its cards"))
			d.requireBool("migManager.enabled", true, why)
		}
	}
	path := []string{"migManager", "config", "data", site.MIGConfigKey}
	if len(layouts) > 1 {
		d.require(path, values.Embed(migConfig(why.Pos, layouts)), why)
	} else if own, _ := d.tree.Get(path...).Document(); own != nil {
		layouts = own.Get("mig-configs").Fields()
	} else if !keep.customLayouts {
		return // the stock layouts serve
	}
	declared := len(layouts)
	for _, key := range slices.Sorted(maps.Keys(keep.layouts)) {
		if !slices.ContainsFunc(layouts, func(f values.Field) bool { return f.Key == key }) {
			layouts = append(slices.Clip(layouts), values.F(key, keep.layouts[key]))
			d.keep("MIG layout %s", key)
		}
	}
	if len(layouts) > declared {
		d.tree = d.tree.With(path, values.Embed(migConfig(why.Or(at), layouts)))
	}
	if d.tree.Get(path...) != nil {
		d.requireBool("migManager.config.create", true, cmp.Or(why, diag.Notef(at, "the values hold MIG layouts")))
		d.suggest("migManager.config.name", values.NewString(at, "gpufleet-mig-config"))
	}
}

// deriveEviction has the operator stop the DRA kubelet plugin for a driver
// upgrade. It would otherwise hold the driver open.
func (c *Cluster) deriveEviction(d *derivation) {
	const path, name = "driver.manager.env", "NODE_LABEL_FOR_GPU_POD_EVICTION"
	p := c.firstPool(advertisedBy(site.DRA))
	given := slices.ContainsFunc(d.tree.At(path).Items(), func(v *values.Value) bool { return v.Get("name").Text() == name })
	if p != nil && !given && d.tree.At("driver.enabled").Text() != "false" {
		d.extend(path, nil, []*values.Value{textMap(p.Pos("advertiser"), "name", name, "value", site.LabelDRA)})
	}
}

// managesMIG reports whether a MIG manager will be there to act on a node's label.
func (c *Cluster) managesMIG() bool {
	if c.firstPool(func(p *Pool) bool { return len(p.MIG) > 0 }) != nil {
		return true
	}
	component := c.Operator()
	return !c.Profile.External() && (component == nil || component.Values.At("migManager.enabled").Text() != "false")
}

// tolerationsFor returns tolerations for the pools' taints. They take any
// value, so that a change of value strands no component halfway.
func tolerationsFor(pools []*Pool) []*values.Value {
	var tolerations []*values.Value
	for _, p := range pools {
		for _, t := range p.Taints {
			tolerations = append(tolerations, toleration(t.Pos(), t.Key, t.Effect))
		}
	}
	return tolerations
}

func toleration(at diag.Pos, key, effect string) *values.Value {
	return textMap(at, "key", key, "operator", "Exists", "effect", effect)
}

// textMap returns a map of the given keys and values, less those whose value is empty.
func textMap(at diag.Pos, pairs ...string) *values.Value {
	var fields []values.Field
	for pair := range slices.Chunk(pairs, 2) {
		fields = append(fields, text(at, pair[0], pair[1]))
	}
	return values.NewMap(at, fields...)
}

// text returns a field that a map leaves out where the value is empty.
func text(at diag.Pos, key, value string) values.Field {
	if value == "" {
		return values.Field{}
	}
	return values.F(key, values.NewString(at, value))
}
