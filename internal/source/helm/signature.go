package helm

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A signature lists the keys by which a chart's values are recognised. The own
// keys are unique to the chart, while many charts might have one of the hints.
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

// covers reports whether at least half of a tree's top-level keys belong to the chart. One
// matching key is not enough, since other GPU charts have a migStrategy or a toolkit too.
func (s signature) covers(tree *values.Value) bool {
	everyChart := []string{"enabled", "global", "nameOverride", "fullnameOverride", "namespaceOverride", "imagePullSecrets"}
	paths := slices.Concat(s.own, s.hints, s.others, everyChart)
	known := 0
	for _, key := range tree.Keys() {
		if startsAnyPath(key, paths) {
			known++
		}
	}
	return 2*known >= len(tree.Fields())
}

// startsAnyPath reports whether key is the first element of any of the dotted paths.
func startsAnyPath(key string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return path == key || strings.HasPrefix(path, key+".") })
}

// archiveSuffix matches what follows a chart's name in that of its archive, or in an OCI reference.
var archiveSuffix = regexp.MustCompile(`-(v?[0-9]+\.[0-9]+\.[0-9]+.*)\.tgz$|:(v?[0-9][^@]*)(@.*)?$`)

// VersionIn returns the version in the name of a chart's archive or in an OCI reference, or "".
func VersionIn(name string) string {
	if m := archiveSuffix.FindStringSubmatch(path.Base(name)); m != nil {
		return m[1] + m[2]
	}
	return ""
}

// ChartNamed returns the NVIDIA chart that a chart, release or subchart name refers to. The name may
// also be a path, a URL or an archive that ends in it.
func ChartNamed(name string) (site.Chart, bool) {
	name = archiveSuffix.ReplaceAllString(path.Base(name), "")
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

// chartOf returns the chart whose signature best matches tree. If strict is set, hints alone are not enough.
func chartOf(tree *values.Value, strict bool) (site.Chart, bool) {
	count := func(paths []string) int {
		return len(slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return tree.At(path) == nil }))
	}
	isConfigEntry := func(f values.Field) bool { return IsPluginConfigText(f.Value) }
	var best site.Chart
	bestScore := 0
	for _, s := range signatures {
		own := count(s.own)
		if s.chart == site.PluginChart && slices.ContainsFunc(tree.At("config.map").Fields(), isConfigEntry) {
			own++
		}
		if s.chart == site.OperatorChart && tree.At("driver.enabled") != nil && tree.At("devicePlugin.enabled") != nil && tree.Get("kmm") == nil {
			own++
		}
		score := 2*own + count(s.hints)
		if score > bestScore && (!strict || own > 2 || own > 0 && s.covers(tree)) {
			best = s.chart
			bestScore = score
		}
	}
	if bestScore == 0 && !strict && (slices.ContainsFunc(tree.Keys(), misspellsOperatorKey) || onlyOperatorKeys(tree)) {
		return site.OperatorChart, true
	}
	return best, bestScore > 0
}

// onlyOperatorKeys reports whether every top-level key belongs to the operator's chart. It recognises
// values that match no path of the signature, such as those that set only operator.resources.
func onlyOperatorKeys(tree *values.Value) bool {
	operator := signatures[0]
	paths := slices.Concat(operator.own, operator.hints, operator.others)
	for _, key := range tree.Keys() {
		if !startsAnyPath(key, paths) {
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

// subcharts finds NVIDIA's charts in an umbrella chart's values: by name or, under an alias, by content.
func subcharts(tree *values.Value) []subchart {
	var found []subchart
	for _, f := range tree.Fields() {
		if f.Value.Kind() != values.Map {
			continue
		}
		chart, named := ChartNamed(f.Key)
		guessed, recognised := chartOf(f.Value, true)
		if recognised && guessed == site.PluginChart {
			// Many charts have a section with the plugin's few keys, so the section's name must suggest the plugin too.
			recognised = f.Key == "nvdp" || strings.Contains(f.Key, "device-plugin") || strings.Contains(f.Key, "evicePlugin")
		}
		switch {
		case named && guessed != chart:
			found = append(found, subchart{chart, append([]string{f.Key}, wrapperKeys(f.Value, chart)...)})
		case named || recognised:
			found = append(found, subchart{guessed, []string{f.Key}})
		}
	}
	return found
}

// wrapperKeys returns the path to the chart's values inside a wrapper chart that has the same name.
func wrapperKeys(tree *values.Value, chart site.Chart) []string {
	for _, f := range tree.Fields() {
		inner, _ := ChartNamed(f.Key)
		wraps := inner == chart || slices.Contains([]string{"values", "valuesObject", "helm", "helmValues"}, f.Key)
		if wraps && f.Value.Kind() == values.Map {
			return append([]string{f.Key}, wrapperKeys(f.Value, chart)...)
		}
	}
	return nil
}

// IsPluginConfig reports whether a document is a config file of the device plugin.
func IsPluginConfig(doc *values.Value) bool {
	for _, block := range []string{"timeSlicing", "mps"} {
		if doc.Get("sharing", block) != nil || doc.Get("version") != nil && doc.Get(block, "resources") != nil {
			return true
		}
	}
	return slices.ContainsFunc([]string{"migStrategy", "failOnInitError", "nvidiaDriverRoot", "mpsRoot", "plugin", "gfd"}, func(flag string) bool {
		return doc.Get("flags", flag) != nil && (flag == "migStrategy" || doc.Get("version") != nil)
	})
}

// IsPluginConfigText is IsPluginConfig for a string of YAML.
func IsPluginConfigText(text *values.Value) bool {
	if !strings.Contains(text.Text(), "sharing") && !strings.Contains(text.Text(), "flags") {
		return false
	}
	doc, err := text.Document()
	return IsPluginConfig(doc) || err != nil && strings.HasPrefix(text.Text(), "version:") && strings.Contains(text.Text(), "nvidia.com/")
}

// Recognise returns the releases of NVIDIA's charts that r installs, where no Chart.yaml says so: r itself, or else the
// sections of its values that go to such subcharts. If r names another chart, it is not NVIDIA's even where its keys look alike.
func Recognise(r *Release, namesAnother bool) []*Release {
	all := r.Merge().All
	chart, own := chartOf(all, true)
	found := sections(r, all)
	itself := *r
	if !namesAnother {
		itself.Chart = cmp.Or(r.Chart, chart)
	}
	if itself.Chart != "" && (own || len(subcharts(all)) == 0) {
		return []*Release{&itself}
	}
	return found
}

// sections returns a release for each section of an umbrella chart's values that goes to one of NVIDIA's charts, and is not turned off.
func sections(umbrella *Release, all *values.Value) []*Release {
	var found []*Release
	for _, s := range subcharts(all) {
		if turnedOff(all, s.keys) {
			continue
		}
		nested := *umbrella
		nested.Chart = s.chart
		nested.Under = s.keys
		nested.Version = site.Fact[string]{}
		if umbrella.Object == "" {
			nested.Pos = all.Locate(s.keys...)
		}
		found = append(found, &nested)
	}
	return found
}

func turnedOff(tree *values.Value, keys []string) bool {
	for _, key := range keys {
		tree = tree.Get(key)
		if on, isBool := tree.Get("enabled").Bool(); isBool && !on {
			return true
		}
	}
	return false
}

// Bare returns the releases that a file of values is for. If strict is set, it takes a key that only one of NVIDIA's charts has.
func Bare(doc *values.Value, strict bool) []*Release {
	r := &Release{Release: site.Release{Pos: doc.Pos()}, Layers: []Layer{{Tree: doc}}}
	chart, recognised := chartOf(doc, true)
	if !recognised && len(subcharts(doc)) > 0 {
		return sections(r, doc)
	}
	if !recognised {
		chart, recognised = chartOf(doc, strict)
	}
	if !recognised {
		return nil
	}
	r.Chart = chart
	return []*Release{r}
}
