package manifest

import (
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// HelmHeading is what helm get values prints above them, unless it is asked for YAML.
const HelmHeading = "USER-SUPPLIED VALUES"

// A signature is the keys by which a chart's values are known. No other chart
// has one of its own keys, and many charts might have one of its hints.
type signature struct {
	chart      site.Chart
	own, hints []string
	// others are the chart's remaining top-level keys.
	others []string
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
	others: []string{"platform", "psa", "draDriver", "kataSandboxDevicePlugin", "extraObjects"},
}, {
	chart: site.DRAChart,
	own: []string{
		"gpuResourcesEnabledOverride", "resources.gpus.enabled", "resources.computeDomains", "nvidiaCDIHookPath",
		"featureGates.MPSSupport", "featureGates.TimeSlicingSettings", "featureGates.DynamicMIG", "featureGates.IMEXDaemonsWithDNSNames",
	},
	hints:  []string{"kubeletPlugin", "nvidiaDriverRoot"},
	others: []string{"controller", "webhook", "image", "serviceAccount", "logVerbosity", "resourceApiVersion", "allowDefaultNamespace", "altProcDevices"},
}, {
	chart: site.PluginChart,
	own:   []string{"migStrategy", "deviceListStrategy", "deviceIDStrategy", "deviceDiscoveryStrategy", "failOnInitError", "compatWithCPUManager", "mps.root"},
	hints: []string{"config.map", "config.fallbackStrategies", "config.name", "gfd", "nvidiaDriverRoot", "runtimeClassName"},
	others: []string{
		"image", "nodeSelector", "affinity", "tolerations", "resources", "priorityClassName", "updateStrategy", "podAnnotations", "podSecurityContext",
		"securityContext", "devicePlugin", "nfd", "cdi", "gdsEnabled", "mofedEnabled", "gdrcopyEnabled", "allowDefaultNamespace",
	},
}}

// covers reports whether at least half of a tree's keys are the chart's. Other
// charts that deal with GPUs have a migStrategy or a toolkit too.
func (s signature) covers(tree *values.Value) bool {
	everyChart := []string{"enabled", "global", "nameOverride", "fullnameOverride", "namespaceOverride", "imagePullSecrets"}
	known := 0
	for _, key := range tree.Keys() {
		if slices.ContainsFunc(slices.Concat(s.own, s.hints, s.others, everyChart), func(path string) bool { return path == key || strings.HasPrefix(path, key+".") }) {
			known++
		}
	}
	return 2*known >= len(tree.Fields())
}

// chartNamed returns the chart that a chart, release or subchart name stands for.
func chartNamed(name string) (site.Chart, bool) {
	switch strings.TrimSuffix(name, "-ocp") {
	case "gpu-operator", "nvidia-gpu-operator", "gpuOperator":
		return site.OperatorChart, true
	case "dra-driver-nvidia-gpu", "nvidia-dra-driver-gpu":
		return site.DRAChart, true
	case "nvidia-device-plugin":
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
		if score := 2*own + count(s.hints); score > bestScore && (!strict || own > 2 || own > 0 && s.covers(tree)) {
			best = s.chart
			bestScore = score
		}
	}
	if bestScore == 0 && !strict && (slices.ContainsFunc(tree.Keys(), misspellsOperatorKey) || onlyOperatorKeys(tree)) {
		return site.OperatorChart, true
	}
	return best, bestScore > 0
}

// onlyOperatorKeys is for values that set nothing which marks the chart, such as the operator's own resources.
func onlyOperatorKeys(tree *values.Value) bool {
	operator := signatures[0]
	paths := slices.Concat(operator.own, operator.hints, operator.others)
	for _, key := range tree.Keys() {
		if !slices.ContainsFunc(paths, func(path string) bool { return path == key || strings.HasPrefix(path, key+".") }) {
			return false
		}
	}
	return len(tree.Keys()) > 0
}

func misspellsOperatorKey(key string) bool {
	_, typo := diag.Nearest(key, []string{"devicePlugin", "migManager"})
	return typo || strings.EqualFold(key, "mig")
}

// A subchart is the part of an umbrella chart's values that one of NVIDIA's charts gets.
type subchart struct {
	chart site.Chart
	keys  []string
}

// subcharts finds them by the chart's name, or under an alias by their content.
func subcharts(tree *values.Value) []subchart {
	var found []subchart
	for _, f := range tree.Fields() {
		chart, named := chartNamed(f.Key)
		guessed, recognised := chartOf(f.Value, true)
		// Too many charts have a section with the plugin's few keys.
		recognised = recognised && (guessed != site.PluginChart || f.Key == "nvdp" || strings.Contains(f.Key, "device-plugin") || strings.Contains(f.Key, "evicePlugin"))
		switch {
		case f.Value.Kind() != values.Map:
		case named && guessed != chart:
			found = append(found, subchart{chart, append([]string{f.Key}, wrapped(f.Value, chart)...)})
		case named || recognised:
			found = append(found, subchart{guessed, []string{f.Key}})
		}
	}
	return found
}

// wrapped returns the keys under which a wrapper, which has the chart's name, keeps the chart's values.
func wrapped(tree *values.Value, chart site.Chart) []string {
	for _, f := range tree.Fields() {
		if inner, _ := chartNamed(f.Key); f.Value.Kind() == values.Map && (inner == chart || slices.Contains([]string{"values", "valuesObject", "helm", "helmValues"}, f.Key)) {
			return append([]string{f.Key}, wrapped(f.Value, chart)...)
		}
	}
	return nil
}

// addBare takes a document that is no Kubernetes object.
func (o *objects) addBare(doc *values.Value, walked bool) {
	switch {
	case isMIGConfig(doc):
		o.migConfigs = append(o.migConfigs, readMIGConfig(doc))
	case isPluginConfig(doc):
		o.pluginConfigs = append(o.pluginConfigs, readPluginConfig("", doc))
	case strings.HasPrefix(filepath.Base(doc.Pos().File), "kustomization.") || doc.Get("configMapGenerator") != nil:
		o.addKustomization(doc)
	default:
		o.addBareValues(doc, walked)
	}
}

func (o *objects) addBareValues(doc *values.Value, walked bool) {
	add := func(chart site.Chart, under ...string) {
		o.releases = append(o.releases, &release{Release: site.Release{Chart: chart, Pos: doc.Locate(under...)}, under: under, layers: []layer{{tree: doc}}})
	}
	if chart, ok := chartOf(doc, true); ok {
		add(chart)
	} else if nested := subcharts(doc); len(nested) > 0 {
		for _, s := range nested {
			add(s.chart, s.keys...)
		}
	} else if chart, ok := chartOf(doc, walked); ok {
		add(chart)
	}
}
