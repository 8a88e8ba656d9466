package adopt

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Helm upgrade deletes the objects that the new values no longer render. A ClusterPolicy
// only names the release's ConfigMaps, so their data must come from the cluster.

const (
	exporterConfig = "dcgmExporter.config"
	// exporterKey is the only key of the ConfigMap that the chart creates for the DCGM exporter.
	exporterKey = "dcgm-metrics.csv"
)

// namesOfConfigMaps are the paths of the values that name a ConfigMap which the pools do not generate.
var namesOfConfigMaps = []string{
	exporterConfig + ".name", "driver.repoConfig.configMapName", "driver.certConfig.name", "driver.licensingConfig.configMapName",
	"driver.virtualTopology.config", "driver.kernelModuleConfig.name", "vgpuManager.kernelModuleConfig.name", "vgpuDeviceManager.config.name",
}

// withReleaseConfigMaps adds the ConfigMaps of the operator's Helm release to values that were read from its ClusterPolicy.
func (d *draft) withReleaseConfigMaps(tree *values.Value) *values.Value {
	op := d.operator()
	if op == nil || op.Release != nil {
		return tree
	}
	var extra []*values.Value
	for _, c := range op.ConfigMaps {
		if !c.OfRelease || makesConfigMap(tree, c.Name) || strings.Contains(c.Name, "node-feature-discovery") {
			continue
		}
		data, _ := c.Data.MarshalJSON() // A tree always encodes.
		switch {
		case c.Name == tree.At(exporterConfig+".name").Text() && slices.Equal(c.Data.Keys(), []string{exporterKey}):
			tree = with(tree, exporterConfig+".create", boolean(true))
			tree = with(tree, exporterConfig+".data", c.Data.Get(exporterKey))
		case c.Data == nil || c.Binary || strings.Contains(string(data), "{{"):
			d.notef("ConfigMap %s belongs to the release, and cannot be written as a value from what the cluster has. Give the output of helm get values.", c.Name)
		default:
			extra = append(extra, configMapObject(c))
		}
	}
	for _, path := range namesOfConfigMaps {
		name := tree.At(path).Text()
		if name != "" && !slices.ContainsFunc(op.ConfigMaps, func(c site.ConfigMap) bool { return c.Name == name }) {
			d.notef("ConfigMap %s was not read, so the fleet only names it. If the release makes it, give the output of helm get values.", name)
		}
	}
	if len(extra) > 0 {
		tree = with(tree, "extraObjects", listOf(extra...))
	}
	return tree
}

func configMapObject(c site.ConfigMap) *values.Value {
	return mapOf(
		values.F("apiVersion", text("v1")),
		values.F("kind", text(site.KindConfigMap)),
		values.F("metadata", mapOf(values.F("name", text(c.Name)))),
		values.F("data", c.Data),
	)
}

// makesConfigMap reports whether the values make the chart create that ConfigMap for the device plugin or the MIG manager.
func makesConfigMap(tree *values.Value, name string) bool {
	return slices.ContainsFunc([]string{"devicePlugin.config", "migManager.config"}, func(path string) bool {
		create, _ := tree.At(path + ".create").Bool()
		return create && tree.At(path+".name").Text() == name
	})
}

// withoutRepeatedConfigMaps removes from extraObjects each ConfigMap that the chart will now create from the pools.
func withoutRepeatedConfigMaps(tree *values.Value) *values.Value {
	given := tree.Get("extraObjects").Items()
	rest := slices.DeleteFunc(slices.Clone(given), func(object *values.Value) bool {
		if object.Kind() == values.String {
			object, _ = object.Document() // A Helm template that does not parse is kept.
		}
		return object.Get("kind").Text() == site.KindConfigMap && makesConfigMap(tree, object.At("metadata.name").Text())
	})
	switch len(rest) {
	case len(given):
		return tree
	case 0:
		return tree.Without("extraObjects")
	}
	return with(tree, "extraObjects", listOf(rest...))
}
