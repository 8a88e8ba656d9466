package fleet

import (
	"maps"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const pluginConfigPath = "devicePlugin.config"

func (c *Cluster) derivePlugin(d *derivation, keep Keep) {
	const enabled = allocpolicy.PathDevicePluginEnabled
	pools := c.Spec.Pos("pools")
	switch p := c.firstPool(advertisedBy(site.DevicePlugin)); {
	case c.Profile.External():
		d.requireBool(enabled, false, diag.Notef(c.Profile.At, "the profile %s has the platform advertise the GPUs", c.Profile.Selection))
		return
	case p != nil:
		d.requireBool(enabled, true, p.because("advertiser", "is advertised by the device plugin"))
	default:
		d.suggest(enabled, values.NewBool(pools, true), "the plugin serves the nodes outside every pool")
		on := keep.plugin == site.Yes
		if keep.plugin != site.Unknown && d.tree.At(enabled).Text() != strconv.FormatBool(on) {
			d.tree = d.tree.With(keys(enabled), values.NewBool(pools, on))
			d.keep("%s: %t", enabled, on)
		}
	}
	c.derivePluginConfigs(d, keep)
	if keep.defaultNeed.stays(c.firstPool(sharesNothing) != nil) && c.userDefault() == "" {
		d.tree = d.tree.With(keys(pluginDefaultPath), values.NewString(pools, keep.pluginDefault))
		d.keep("default plugin config %s", keep.pluginDefault)
	}
}

func (c *Cluster) derivePluginConfigs(d *derivation, keep Keep) {
	at := c.Spec.Pos("pools")
	derived := false
	dataPath := func(key string) []string { return append(keys(pluginConfigPath+".data"), key) }
	for _, p := range c.Pools {
		if key, config := c.configOf(p); config != nil {
			derived = true
			d.require(dataPath(key), values.Embed(config), p.because("sharing", "has a plugin config"))
		}
	}
	if !derived && d.usesHandMade(pluginConfigPath, keep) {
		return
	}
	if derived || d.createsConfigMap(pluginConfigPath) || len(keep.pluginConfigs) > 0 {
		derived = c.absorbConfigMap(d, pluginConfigPath) || derived
	}
	// The chart refuses to create an empty ConfigMap, and none of the configs are left
	// once the last pool stops sharing.
	if d.createsConfigMap(pluginConfigPath) && len(d.tree.At(pluginConfigPath+".data").Fields()) == 0 {
		key, config := unsharedConfig(at)
		d.tree = d.tree.With(dataPath(key), values.Embed(config))
	}
	for _, key := range slices.Sorted(maps.Keys(keep.pluginConfigs)) {
		if d.tree.Get(dataPath(key)...) == nil {
			derived = true
			d.tree = d.tree.With(dataPath(key), values.Embed(keep.pluginConfigs[key]))
			d.keep("plugin config %s", key)
		}
	}
	if derived {
		d.requireBool(pluginConfigPath+".create", true, diag.Notef(at, "the pools have plugin configs"))
		d.nameConfigMap(pluginConfigPath, values.NewString(at, "gpufleet-plugin-config"))
		d.suggest(pluginDefaultPath, values.NewString(at, ""), "a node without a config of its own shares nothing")
	}
}

// userDefault returns the default plugin config that the user's values set for nodes without a config label, or "".
func (c *Cluster) userDefault() string {
	if component := c.Operator(); component != nil {
		return withoutQuoting(component.Values).At(pluginDefaultPath).Text()
	}
	return ""
}

// configOf returns the plugin config that a pool's nodes are labelled with, or nil.
// A pool that shares nothing needs a config only to override the user's default.
func (c *Cluster) configOf(p *Pool) (key string, config *values.Value) {
	switch {
	case p.Sharing != nil:
		return p.pluginConfig(c.MIGStrategy())
	case sharesNothing(p) && c.userDefault() != "":
		return unsharedConfig(p.Pos())
	}
	return "", nil
}

func unsharedConfig(at diag.Pos) (key string, config *values.Value) {
	config = textMap(at, "version", "v1")
	return configKey("unshared", config), config
}

func sharesNothing(p *Pool) bool { return p.Advertiser == site.DevicePlugin && p.Sharing == nil }

// deriveStrategy sets the MIG strategy. The plugin refuses MPS under "mixed", even on a GPU without MIG,
// and its environment overrides its config file, so MPS needs MIG_STRATEGY=none in the environment. That
// applies to every node, so it cannot be combined with MIG devices that the plugin advertises.
func (c *Cluster) deriveStrategy(d *derivation, keep Keep) {
	strategy := c.MIGStrategy()
	why := diag.Notef(c.Spec.Pos("migStrategy"), "gpu.migStrategy is %s", strategy)
	d.requireText("mig.strategy", strategy, why)

	mpsPool := c.firstPool(func(p *Pool) bool { return p.Sharing != nil && p.Sharing.Strategy == site.MPS })
	migPool := c.firstPool(func(p *Pool) bool { return p.Advertiser == site.DevicePlugin && len(p.MIG) > 0 })
	// Whole GPUs have the same resource name under every strategy, so if no plugin
	// pool uses MIG, the old strategy can stay.
	if migPool == nil && keep.strategyNeed != unneeded && keep.strategy != "" && keep.strategy != strategy {
		strategy = keep.strategy
		d.tree = d.tree.With(keys("mig.strategy"), values.NewString(why.Pos, strategy))
		d.keep("mig.strategy: %s", strategy)
	}
	mixed := strategy == site.StrategyMixed
	override := false
	switch {
	case mixed && mpsPool != nil && migPool == nil:
		override = true
		why = mpsPool.because("sharing", "shares by MPS")
	case mixed && mpsPool == nil && keep.mpsNeed.stays(migPool != nil || keep.strategyNeed == needed):
		override = true
		d.keep("MIG_STRATEGY=none, which MPS needs")
	}
	if override {
		strategy = site.StrategyNone
	}
	d.pluginStrategy(strategy, override, why)
}

// pluginStrategy requires any MIG_STRATEGY in the plugin's environment to equal
// strategy. If override is set, it also adds the variable when it is missing.
func (d *derivation) pluginStrategy(strategy string, override bool, why diag.Note) {
	env := slices.Clone(d.tree.At("devicePlugin.env").Items())
	i := slices.IndexFunc(env, func(v *values.Value) bool { return v.Get("name").Text() == "MIG_STRATEGY" })
	entry := textMap(why.Pos, "name", "MIG_STRATEGY", "value", strategy)
	switch {
	case i >= 0 && env[i].Get("value").Text() != strategy:
		given := diag.Notef(env[i].Locate("value"), "devicePlugin.env MIG_STRATEGY: %s", env[i].Get("value"))
		d.conflict("devicePlugin.env MIG_STRATEGY", given, entry.Get("value"), why)
		env[i] = entry
		d.tree = d.tree.With(keys("devicePlugin.env"), values.NewList(why.Pos, env...))
	case i < 0 && override:
		d.extend("devicePlugin.env", entry, why.Message)
	}
}
