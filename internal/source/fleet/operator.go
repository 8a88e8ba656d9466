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
	c.deriveEviction(d, keep)
	d.tolerate(site.OperatorChart, "daemonsets.tolerations", c.Pools, keep.operandTaints)
	if d.tree.At("nfd.enabled").Text() != "false" {
		d.tolerate(site.OperatorChart, "node-feature-discovery.worker.tolerations", c.Pools, keep.discoveryTaints)
	}
	return d
}

// deriveMIG writes the pools' layouts beside the user's own and those that are kept.
func (c *Cluster) deriveMIG(d *derivation, keep Keep) {
	const path = "migManager.config"
	at := c.Spec.Pos("pools")
	file := append(keys(path+".data"), site.MIGConfigKey)
	d.requireText(path+".default", "", diag.Notef(at, "a node outside every pool keeps its GPUs as they are"))

	given := d.tree.Get(file...)
	own, _ := given.Document()
	cutting := c.firstPool(func(p *Pool) bool { return len(p.MIG) > 0 })
	why := diag.Notef(at, "the values have MIG configs")
	switch {
	case cutting != nil:
		why = cutting.because("mig", "partitions its GPUs")
		d.requireBool("migManager.enabled", true, why)
	case given == nil && !d.creates(path) && (!keep.customMIGConfigs || d.leavesAlone(path, keep)):
		return // the built-in MIG configs serve, or a ConfigMap of the user's
	case given != nil && own.Get("mig-configs").Kind() != values.Map:
		return // the reader of the values reports it
	}
	layouts := c.layouts(d, own.Get("mig-configs"), keep)
	config := values.Embed(migConfig(why.Pos, layouts.Fields()))
	switch {
	case given != nil && own.Get("mig-configs").Kind() != values.Map:
		d.require(file, config, why)
	case !values.Equal(layouts, own.Get("mig-configs")):
		d.tree = d.tree.With(file, config)
		d.because(file, why)
	}
	d.requireBool(path+".create", true, why)
	d.name(path, values.NewString(at, "gpufleet-mig-config"))
}

// layouts adds to the user's own. A custom config replaces the built-in MIG configs,
// so it needs the one that returns a node to whole GPUs.
func (c *Cluster) layouts(d *derivation, own *values.Value, keep Keep) *values.Value {
	at := c.Spec.Pos("pools")
	layouts := values.Merge(values.Nest([]string{site.AllDisabled}, values.NewList(at, migEntry(at, nil, nil))), own)
	for _, p := range c.Pools {
		if len(p.MIG) == 0 {
			continue
		}
		key, layout := p.migLayout()
		if given := own.Get(key); given != nil && !values.Equal(given, layout) {
			d.conflict("MIG config "+key, diag.Notef(own.Locate(key), "%s: %s", key, given), layout, p.because("mig", "partitions its GPUs"))
		}
		layouts = layouts.With([]string{key}, layout)
	}
	for _, key := range slices.Sorted(maps.Keys(keep.layouts)) {
		if layouts.Get(key) == nil {
			layouts = layouts.With([]string{key}, keep.layouts[key])
			d.keep("MIG config %s", key)
		}
	}
	return layouts
}

// creates reports whether the values have the chart make the ConfigMap at path.
func (d *derivation) creates(path string) bool { return d.tree.At(path+".create").Text() == "true" }

// leavesAlone reports whether the values go on naming a ConfigMap that was made
// by hand, which then holds by itself whatever is in use.
func (d *derivation) leavesAlone(path string, keep Keep) bool {
	return !d.creates(path) && slices.Contains(keep.handMade, d.tree.At(path+".name").Text())
}

// name gives the ConfigMap at path a name, unless it has one.
func (d *derivation) name(path string, name *values.Value) {
	if d.tree.At(path+".name").Text() == "" {
		d.tree = d.tree.With(keys(path+".name"), name)
		d.because(keys(path+".name"), diag.Notef(name.Pos(), "the ConfigMap for the pools needs a name"))
	}
}

// deriveEviction has the operator stop the DRA kubelet plugin for a driver
// upgrade. It would otherwise hold the driver open.
func (c *Cluster) deriveEviction(d *derivation, keep Keep) {
	const path, name = "driver.manager.env", "NODE_LABEL_FOR_GPU_POD_EVICTION"
	at := c.Spec.Pos("pools")
	p := c.firstPool(advertisedBy(site.DRA))
	if p != nil {
		at = p.Pos("advertiser")
	}
	given := slices.ContainsFunc(d.tree.At(path).Items(), func(v *values.Value) bool { return v.Get("name").Text() == name })
	if (p != nil || keep.eviction) && !given && d.tree.At("driver.enabled").Text() != "false" {
		d.extend(path, nil, textMap(at, "name", name, "value", site.LabelDRA), "a driver upgrade must stop the DRA kubelet plugin")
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
