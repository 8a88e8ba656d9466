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
		if on := keep.plugin == site.Yes; keep.plugin != site.Unknown && d.tree.At(enabled).Text() != strconv.FormatBool(on) {
			d.tree = d.tree.With(keys(enabled), values.NewBool(pools, on))
			d.keep("%s: %t", enabled, on)
		}
	}
	c.derivePluginConfigs(d, keep)
	if keep.forDefault.holds(c.firstPool(sharesNothing) != nil) && c.ownDefault() == "" {
		d.tree = d.tree.With(keys(pluginConfigPath+".default"), values.NewString(pools, keep.pluginDefault))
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
	if !derived && d.leavesAlone(pluginConfigPath, keep) {
		return
	}
	// The chart refuses to make an empty ConfigMap, which is what the last pool to stop sharing leaves.
	if d.creates(pluginConfigPath) && len(d.tree.At(pluginConfigPath+".data").Fields()) == 0 {
		key, config := unsharedConfig(at)
		d.tree = d.tree.With(dataPath(key), values.Embed(config))
	}
	for _, key := range slices.Sorted(maps.Keys(keep.pluginConfigs)) {
		if d.tree.Get(dataPath(key)...) == nil {
			derived, d.tree = true, d.tree.With(dataPath(key), values.Embed(keep.pluginConfigs[key]))
			d.keep("plugin config %s", key)
		}
	}
	if derived {
		d.requireBool(pluginConfigPath+".create", true, diag.Notef(at, "the pools have plugin configs"))
		d.name(pluginConfigPath, values.NewString(at, "gpufleet-plugin-config"))
		d.suggest(pluginConfigPath+".default", values.NewString(at, ""), "a node without a config of its own shares nothing")
	}
}

// ownDefault returns the config that the user's values give to nodes without a label, or "".
func (c *Cluster) ownDefault() string {
	if component := c.Operator(); component != nil {
		return component.Values.At(pluginConfigPath + ".default").Text()
	}
	return ""
}

// configOf returns the plugin config that a pool's nodes are labelled with, or
// nil. A pool that shares nothing needs one only to escape a default.
func (c *Cluster) configOf(p *Pool) (key string, config *values.Value) {
	switch {
	case p.Sharing != nil:
		return p.pluginConfig(c.MIGStrategy())
	case sharesNothing(p) && c.ownDefault() != "":
		return unsharedConfig(p.Pos())
	}
	return "", nil
}

func unsharedConfig(at diag.Pos) (key string, config *values.Value) {
	config = textMap(at, "version", "v1")
	return configKey("unshared", config), config
}

func sharesNothing(p *Pool) bool { return p.Advertiser == site.DevicePlugin && p.Sharing == nil }

// deriveStrategy sets the MIG strategy. The plugin refuses MPS under "mixed"
// even on a GPU without MIG, and its environment beats its config file, so
// MPS needs an override there. That holds for every node, and so cannot be had
// beside slices that the plugin serves.
func (c *Cluster) deriveStrategy(d *derivation, keep Keep) {
	strategy := c.MIGStrategy()
	why := diag.Notef(c.Spec.Pos("migStrategy"), "gpu.migStrategy is %s", strategy)
	d.requireText("mig.strategy", strategy, why)

	mps := c.firstPool(func(p *Pool) bool { return p.Sharing != nil && p.Sharing.Strategy == site.MPS })
	sliced := c.firstPool(func(p *Pool) bool { return p.Advertiser == site.DevicePlugin && len(p.MIG) > 0 })
	// Whole GPUs have one name under every strategy, so without slices to come it can wait.
	if sliced == nil && keep.forSlices != unneeded && keep.strategy != "" && keep.strategy != strategy {
		strategy = keep.strategy
		d.tree = d.tree.With(keys("mig.strategy"), values.NewString(why.Pos, strategy))
		d.keep("mig.strategy: %s", strategy)
	}
	override := false
	switch {
	case strategy != site.StrategyMixed:
	case mps != nil && sliced == nil:
		strategy = site.StrategyNone
		override = true
		why = mps.because("sharing", "shares by MPS")
	case mps == nil && keep.mps.holds(sliced != nil || keep.forSlices == needed):
		strategy = site.StrategyNone
		override = true
		d.keep("MIG_STRATEGY=none, which MPS needs")
	}
	d.pluginStrategy(strategy, override, why)
}

// pluginStrategy holds the plugin's environment to a strategy, and with override puts it there.
func (d *derivation) pluginStrategy(strategy string, override bool, why diag.Note) {
	env := slices.Clone(d.tree.At("devicePlugin.env").Items())
	i := slices.IndexFunc(env, func(v *values.Value) bool { return v.Get("name").Text() == "MIG_STRATEGY" })
	entry := textMap(why.Pos, "name", "MIG_STRATEGY", "value", strategy)
	switch {
	case i >= 0 && env[i].Get("value").Text() != strategy:
		d.conflict("devicePlugin.env MIG_STRATEGY", diag.Notef(env[i].Locate("value"), "devicePlugin.env MIG_STRATEGY: %s", env[i].Get("value")), entry.Get("value"), why)
		env[i] = entry
		d.tree = d.tree.With(keys("devicePlugin.env"), values.NewList(why.Pos, env...))
	case i < 0 && override:
		d.extend("devicePlugin.env", nil, entry, why.Message)
	}
}
