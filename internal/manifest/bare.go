package manifest

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// A signature is the keys by which a chart's values are known. No other chart
// has one of its own keys, and many charts might have one of its hints.
type signature struct {
	chart      site.Chart
	own, hints []string
}

var signatures = []signature{{
	chart: site.OperatorChart,
	own: []string{
		"mig.strategy", "migManager", "toolkit.enabled", "toolkit.version", "toolkit.env", "toolkit.installDir",
		"devicePlugin.config.name", "devicePlugin.config.create", "devicePlugin.config.data", "devicePlugin.config.default",
		"driver.usePrecompiled", "driver.nvidiaDriverCRD", "driver.kernelModuleType", "driver.rdma", "driver.licensingConfig",
		"hostPaths.driverInstallDir", "operator.defaultRuntime", "operator.use_ocp_driver_toolkit", "validator.plugin",
		"sandboxWorkloads", "sandboxDevicePlugin", "vgpuManager", "vgpuDeviceManager", "vfioManager", "ccManager", "kataManager",
		"gdrcopy", "nodeStatusExporter", "cdi.nriPluginEnabled", "gpuCluster.deployCR", "clusterPolicy.deployCR",
	},
	hints: []string{
		"driver.enabled", "driver.version", "driver.repository", "devicePlugin", "dcgmExporter", "dcgm", "gfd", "gds", "nfd.enabled",
		"cdi.enabled", "daemonsets.tolerations", "operator.runtimeClass", "operator.cleanupCRD", "node-feature-discovery", "mig",
	},
}, {
	chart: site.DRAChart,
	own: []string{
		"gpuResourcesEnabledOverride", "resources.gpus.enabled", "resources.computeDomains", "nvidiaCDIHookPath",
		"featureGates.MPSSupport", "featureGates.TimeSlicingSettings", "featureGates.DynamicMIG", "featureGates.IMEXDaemonsWithDNSNames",
	},
	hints: []string{"kubeletPlugin", "nvidiaDriverRoot"},
}, {
	chart: site.PluginChart,
	own:   []string{"migStrategy", "deviceListStrategy", "deviceIDStrategy", "deviceDiscoveryStrategy", "failOnInitError", "compatWithCPUManager", "mps.root"},
	hints: []string{"config.map", "config.fallbackStrategies", "config.name", "gfd", "nvidiaDriverRoot", "runtimeClassName"},
}}

// chartNamed returns the chart that a chart, release or subchart name stands for.
func chartNamed(name string) (site.Chart, bool) {
	switch strings.TrimSuffix(name, "-ocp") {
	case "gpu-operator", "nvidia-gpu-operator", "gpuOperator":
		return site.OperatorChart, true
	case "dra-driver-nvidia-gpu", "nvidia-dra-driver-gpu":
		return site.DRAChart, true
	case "nvidia-device-plugin", "k8s-device-plugin":
		return site.PluginChart, true
	}
	return "", false
}

// chartOf returns the chart whose values tree most looks like. Where strict, a
// hint is not enough.
func chartOf(tree *values.Value, strict bool) (site.Chart, bool) {
	count := func(paths []string) int {
		return len(slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return tree.At(path) == nil }))
	}
	var best site.Chart
	bestScore := 0
	for _, s := range signatures {
		own := count(s.own)
		if s.chart == site.PluginChart && slices.ContainsFunc(tree.At("config.map").Fields(), func(f values.Field) bool { return isPluginConfigText(f.Value) }) {
			own++
		}
		if s.chart == site.OperatorChart && tree.At("driver.enabled") != nil && tree.At("devicePlugin.enabled") != nil && tree.Get("kmm") == nil {
			own++
		}
		if score := 2*own + count(s.hints); score > bestScore && (own > 0 || !strict) {
			best, bestScore = s.chart, score
		}
	}
	if bestScore == 0 && !strict && slices.ContainsFunc(tree.Keys(), misspellsOperatorKey) {
		return site.OperatorChart, true
	}
	return best, bestScore > 0
}

func misspellsOperatorKey(key string) bool {
	_, slip := diag.Nearest(key, []string{"devicePlugin", "migManager"})
	return slip
}

// A subchart is the part of an umbrella chart's values that one of NVIDIA's charts gets.
type subchart struct {
	chart site.Chart
	key   string
}

// subcharts finds them by the chart's name, or under an alias by their content.
func subcharts(tree *values.Value) []subchart {
	var found []subchart
	for _, f := range tree.Fields() {
		chart, ok := chartNamed(f.Key)
		if !ok {
			chart, ok = chartOf(f.Value, true)
		}
		if ok && f.Value.Kind() == values.Map {
			found = append(found, subchart{chart: chart, key: f.Key})
		}
	}
	return found
}

// addBare takes a document that is no Kubernetes object.
func (o *objects) addBare(doc *values.Value, walked bool) {
	switch {
	case isMIGConfig(doc):
		o.migConfigs = append(o.migConfigs, readMIGConfig(doc))
	case isPluginConfig(doc):
		o.pluginConfigs = append(o.pluginConfigs, readPluginConfig("", doc))
	case doc.Get("configMapGenerator") != nil:
		o.addKustomization(doc)
	default:
		o.addBareValues(doc, walked)
	}
}

func (o *objects) addBareValues(doc *values.Value, walked bool) {
	add := func(chart site.Chart, under string) {
		o.releases = append(o.releases, &release{Release: site.Release{Chart: chart, Pos: doc.Pos()}, under: under, layers: []layer{{tree: doc}}})
	}
	if chart, ok := chartOf(doc, true); ok {
		add(chart, "")
	} else if nested := subcharts(doc); len(nested) > 0 {
		for _, s := range nested {
			add(s.chart, s.key)
		}
	} else if chart, ok := chartOf(doc, walked); ok {
		add(chart, "")
	}
}
