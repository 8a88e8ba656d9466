package fleet

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// operatorValues derives the GPU Operator's values from the profile and the pools.
func (c *Cluster) operatorValues(component *Component, keep Keep) *derivation {
	d := derive(site.OperatorChart, component)
	d.requireProfile(c.Profile, allocpolicy.ComponentGPUOperator)
	profileDisablesDriver := c.Profile.overrides(allocpolicy.ComponentGPUOperator).At("driver.enabled").Text() == "false"
	if version := component.Values.At("driver.version"); version.Text() != "" && profileDisablesDriver {
		d.conflicts = append(d.conflicts, Conflict{
			Path: "driver.version", Given: diag.Notef(version.Pos(), "driver.version: %s", version),
			Derived: diag.Notef(c.Profile.At, "the profile is %s, under which the operator installs no driver", c.Profile.Selection),
		})
	}
	// The chart's default NVIDIADriver needs a version.
	if profileDisablesDriver && d.tree.At("driver.nvidiaDriverCRD.enabled").Text() != "true" {
		d.suggest("driver.version", values.NewString(c.Profile.At, ""), "the operator installs no driver, so the ClusterPolicy names none")
	}
	if enabled, isBool := d.tree.At("clusterPolicy.deployCR").Bool(); isBool && !enabled {
		d.requireBool("clusterPolicy.deployCR", true, diag.Notef(c.Spec.Pos("pools"), "pools need a ClusterPolicy"))
	}
	c.derivePlugin(d, keep)
	c.deriveStrategy(d, keep)
	c.deriveMIG(d, keep)
	c.deriveEviction(d, keep)
	c.deriveConfigSource(d)
	d.tolerate(site.OperatorChart, "daemonsets.tolerations", c.Pools, keep.operandTaints)
	if d.tree.At("nfd.enabled").Text() != "false" {
		d.tolerate(site.OperatorChart, "node-feature-discovery.worker.tolerations", c.Pools, keep.discoveryTaints)
	}
	return d
}

// deriveMIG writes the pools' MIG configs beside the user's own and the kept ones.
func (c *Cluster) deriveMIG(d *derivation, keep Keep) {
	const path = migConfigPath
	at := c.Spec.Pos("pools")
	file := append(keys(path+".data"), site.MIGConfigKey)
	d.requireText(migDefaultPath, "", diag.Notef(at, "a node outside every pool keeps its GPUs as they are"))

	if p := c.firstPool(partitionedByPlatform); p != nil {
		d.suggest("migManager.enabled", values.NewBool(p.Pos("mig"), false), "the platform partitions the GPUs, and the MIG manager could undo that")
	}

	migPool := c.firstPool(func(p *Pool) bool { return len(p.MIG) > 0 })
	if migPool != nil || d.createsConfigMap(path) || keep.customMIGConfigs && !d.usesHandMade(path, keep) {
		c.absorbConfigMap(d, path)
	}
	given := d.tree.Get(file...)
	own, _ := given.Document()
	why := diag.Notef(at, "the values have MIG configs")
	switch {
	case migPool != nil:
		why = migPool.because("mig", "partitions its GPUs")
		d.requireBool("migManager.enabled", true, why)
	case given == nil && !d.createsConfigMap(path) && (!keep.customMIGConfigs || d.usesHandMade(path, keep)):
		return // The built-in MIG configs or the user's own ConfigMap are enough.
	case given != nil && own.Get("mig-configs").Kind() != values.Map:
		return // Package manifest reports the invalid file.
	}
	migConfigs := c.migConfigs(d, own.Get("mig-configs"), keep)
	config := values.Embed(migConfigFile(why.Pos, migConfigs.Fields()))
	switch {
	case given != nil && own.Get("mig-configs").Kind() != values.Map:
		d.require(file, config, why)
	case !values.Equal(migConfigs, own.Get("mig-configs")):
		d.tree = d.tree.With(file, config)
		d.because(file, why)
	}
	d.requireBool(path+".create", true, why)
	d.nameConfigMap(path, values.NewString(at, "gpufleet-mig-config"))
}

// migConfigs returns the user's own MIG configs plus the pools' and the kept ones. A custom config file
// replaces the built-in MIG configs, so it must also have all-disabled, which returns a node to whole GPUs.
func (c *Cluster) migConfigs(d *derivation, own *values.Value, keep Keep) *values.Value {
	at := c.Spec.Pos("pools")
	migConfigs := values.Merge(values.Nest([]string{site.AllDisabled}, values.NewList(at, migEntry(at, nil, nil))), own)
	for _, p := range c.Pools {
		if len(p.MIG) == 0 {
			continue
		}
		key, config := p.migConfig()
		if given := own.Get(key); given != nil && !values.Equal(given, config) {
			d.conflict("MIG config "+key, diag.Notef(own.Locate(key), "%s: %s", key, given), config, p.because("mig", "partitions its GPUs"))
		}
		migConfigs = migConfigs.With([]string{key}, config)
	}
	for _, key := range slices.Sorted(maps.Keys(keep.migConfigs)) {
		if migConfigs.Get(key) == nil {
			migConfigs = migConfigs.With([]string{key}, keep.migConfigs[key])
			d.keep("MIG config %s", key)
		}
	}
	return migConfigs
}

// createsConfigMap reports whether the values make the chart create the ConfigMap at path.
func (d *derivation) createsConfigMap(path string) bool {
	return d.tree.At(path+".create").Text() == "true"
}

// usesHandMade reports whether the values still refer to a hand-made ConfigMap at
// path. That ConfigMap already contains the configs that are in use.
func (d *derivation) usesHandMade(path string, keep Keep) bool {
	return !d.createsConfigMap(path) && slices.Contains(keep.handMade, d.tree.At(path+".name").Text())
}

// nameConfigMap gives the ConfigMap at path a name, unless it has one.
func (d *derivation) nameConfigMap(path string, name *values.Value) {
	if d.tree.At(path+".name").Text() == "" {
		d.tree = d.tree.With(keys(path+".name"), name)
		d.because(keys(path+".name"), diag.Notef(name.Pos(), "the ConfigMap for the pools needs a name"))
	}
}

// deriveEviction makes the operator stop the DRA kubelet plugin for a driver
// upgrade. The plugin would otherwise keep the driver in use.
func (c *Cluster) deriveEviction(d *derivation, keep Keep) {
	const path = "driver.manager.env"
	const name = "NODE_LABEL_FOR_GPU_POD_EVICTION"
	at := c.Spec.Pos("pools")
	p := c.firstPool(advertisedBy(site.DRA))
	if p != nil {
		at = p.Pos("advertiser")
	}
	if (p != nil || keep.eviction) && !d.hasVariable(path, name) && d.tree.At("driver.enabled").Text() != "false" {
		d.extend(path, textMap(at, "name", name, "value", site.LabelDRA), "a driver upgrade must stop the DRA kubelet plugin")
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

// textMap returns a map of the given key and value pairs, without the pairs whose value is empty.
func textMap(at diag.Pos, pairs ...string) *values.Value {
	var fields []values.Field
	for pair := range slices.Chunk(pairs, 2) {
		fields = append(fields, text(at, pair[0], pair[1]))
	}
	return values.NewMap(at, fields...)
}

// text returns a string field. If value is empty it returns the zero Field, which NewMap omits.
func text(at diag.Pos, key, value string) values.Field {
	if value == "" {
		return values.Field{}
	}
	return values.F(key, values.NewString(at, value))
}

func partitionedByPlatform(p *Pool) bool {
	return p.Advertiser == site.External && slices.ContainsFunc(p.Devices, func(d Device) bool { return d.Profile != "" })
}
