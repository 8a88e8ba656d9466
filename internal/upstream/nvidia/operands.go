package nvidia

import (
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Which settings reach which of the operator's pods. Paths are those of the chart's values.
//
// Source: NVIDIA/gpu-operator v26.7.0, controllers/object_controls.go, internal/config and internal/state/driver.go.

// An Operand is a DaemonSet that the operator runs for containers, other than the driver's.
type Operand struct {
	Name string
	// Switch is the setting that turns it on, or "" if it always runs.
	Switch string
}

var (
	toolkitPod   = Operand{"container toolkit", "toolkit.enabled"}
	validatorPod = Operand{"validator", ""}
	pluginPod    = Operand{string(PluginComponent), "devicePlugin.enabled"}
	mpsPod       = Operand{string(MPSComponent), "devicePlugin.enabled"}
	gfdPod       = Operand{"GPU Feature Discovery", "gfd.enabled"}
	dcgmPod      = Operand{"DCGM", "dcgm.enabled"}
	exporterPod  = Operand{"DCGM exporter", "dcgmExporter.enabled"}
	migPod       = Operand{string(MIGComponent), "migManager.enabled"}
	statusPod    = Operand{"node status exporter", "nodeStatusExporter.enabled"}
)

// Operands returns every Operand, in the order in which the operator starts them.
func Operands() []Operand {
	return []Operand{toolkitPod, validatorPod, pluginPod, mpsPod, dcgmPod, exporterPod, gfdPod, migPod, statusPod}
}

// A DriverPart is the part of the driver's pod that a setting reaches. Each includes those before it.
type DriverPart uint8

const (
	// NotInDriver is for a setting that the driver's pod does not have.
	NotInDriver DriverPart = iota
	// InTemplate is for a setting outside DRIVER_CONFIG_DIGEST.
	InTemplate
	// InDigest is for a setting in that digest which leaves the loaded driver as it is.
	InDigest
	// InModules is for a setting that decides what is loaded.
	InModules
)

// A PodSetting is a setting that the operator copies into pod templates.
type PodSetting struct {
	Path string
	// When names a setting without which this one has no effect, or is "".
	When     string
	Operands []Operand
	Driver   DriverPart
}

const usesDriverResource = "driver.nvidiaDriverCRD.enabled"

// PodSettings returns every PodSetting. A path may have several.
var PodSettings = sync.OnceValue(func() []PodSetting {
	const (
		image     = "repository image version"
		container = image + " imagePullPolicy imagePullSecrets resources hostNetwork"
		program   = container + " args env"
	)
	var all []PodSetting
	add := func(section, fields string, row PodSetting) {
		for field := range strings.FieldsSeq(fields) {
			row.Path = section + "." + field
			all = append(all, row)
		}
	}
	in := func(operands ...Operand) PodSetting { return PodSetting{Operands: operands} }
	// These wait in an init container for the toolkit, and run under its RuntimeClass.
	clients := []Operand{validatorPod, pluginPod, mpsPod, dcgmPod, exporterPod, gfdPod, migPod}
	validated := slices.Concat(clients, []Operand{toolkitPod})

	add("daemonsets", "labels annotations tolerations priorityClassName podSecurityContext", PodSetting{Operands: Operands(), Driver: InTemplate})
	add("hostPaths", "rootFS", PodSetting{Operands: []Operand{toolkitPod, validatorPod, pluginPod, migPod, statusPod}, Driver: InDigest})
	add("hostPaths", "driverInstallDir", in(toolkitPod, validatorPod, pluginPod, migPod, statusPod))
	add("hostPaths", "kubeletRootDir", in(exporterPod))
	add("operator", "runtimeClass", in(validated...))

	add("driver", image+" usePrecompiled kernelModuleType useOpenKernelModules args env secretEnv rdma.enabled kernelModuleConfig.name "+
		"virtualTopology.config licensingConfig.configMapName licensingConfig.secretName", PodSetting{Driver: InModules})
	add("driver", "nvidiaDriverCRD.driverType", PodSetting{When: usesDriverResource, Driver: InModules})
	add("driver", "nvidiaDriverCRD.nodeSelector", PodSetting{When: usesDriverResource, Driver: InTemplate})
	add("driver", "rdma.useHostMofed", PodSetting{When: "driver.rdma.enabled", Driver: InModules})
	add("driver", "licensingConfig.nlsEnabled", PodSetting{When: "driver.licensingConfig.configMapName", Driver: InModules})
	add("driver", "licensingConfig.nlsEnabled", PodSetting{When: "driver.licensingConfig.secretName", Driver: InModules})
	add("driver", "repoConfig.configMapName certConfig.name", PodSetting{Driver: InDigest})
	add("driver.manager", image+" env", PodSetting{Driver: InDigest})
	add("driver", "imagePullPolicy imagePullSecrets resources hostNetwork startupProbe livenessProbe readinessProbe manager.imagePullPolicy",
		PodSetting{Driver: InTemplate})
	for _, sidecar := range []string{"gds", "gdrcopy"} {
		add(sidecar, "enabled", PodSetting{Operands: []Operand{pluginPod}, Driver: InModules})
		add(sidecar, image+" env", PodSetting{When: sidecar + ".enabled", Driver: InModules})
		add(sidecar, "imagePullPolicy imagePullSecrets", PodSetting{When: sidecar + ".enabled", Driver: InTemplate})
	}

	add("toolkit", container+" env installDir", in(toolkitPod))
	add("toolkit", "enabled installDir", PodSetting{When: "cdi.enabled", Operands: []Operand{pluginPod, migPod}})
	add("cdi", "enabled", in(toolkitPod, pluginPod, migPod))
	add("cdi", "default", PodSetting{When: "cdi.enabled", Operands: []Operand{toolkitPod}})
	add("cdi", "nriPluginEnabled", PodSetting{When: "cdi.enabled", Operands: validated})

	add("validator", image+" imagePullPolicy imagePullSecrets resources", in(validated...))
	add("validator", "args env hostNetwork cuda.env plugin.env", in(validatorPod))
	add("validator", "driver.env", in(toolkitPod, validatorPod))
	add("validator", "toolkit.env", in(clients...))

	add("mig", "strategy", in(validatorPod, pluginPod, mpsPod, gfdPod))
	add("devicePlugin", "enabled", in(validatorPod))
	add("devicePlugin", container+" mps.root", in(pluginPod, mpsPod))
	add("devicePlugin", "args env", in(pluginPod))
	add("devicePlugin", "config.name", in(pluginPod, mpsPod, gfdPod))
	// The config manager beside each of these runs the plugin's image.
	add("devicePlugin", image+" config.default", PodSetting{When: "devicePlugin.config.name", Operands: []Operand{pluginPod, mpsPod, gfdPod}})
	add("gfd", program, in(gfdPod))
	add("migManager", program+" config.name gpuClientsConfig.name", in(migPod))
	add("dcgm", program, in(dcgmPod))
	add("dcgm", "enabled", in(exporterPod))
	add("dcgmExporter", program+" annotations config.name hostPID hpcJobMapping enablePodLabels enablePodUID podLabelAllowlistRegex", in(exporterPod))
	add("nodeStatusExporter", container+" args", in(statusPod))
	return all
})

var commonAssumed = sync.OnceValue(func() *values.Value {
	return values.MustParse(`
daemonsets: {priorityClassName: system-node-critical}
hostPaths: {rootFS: /, kubeletRootDir: /var/lib/kubelet}
driver: {imagePullPolicy: IfNotPresent, nvidiaDriverCRD: {driverType: gpu}}
toolkit: {installDir: /usr/local/nvidia}
devicePlugin: {mps: {root: /run/nvidia/mps}}`)
})

// Assumed returns what the pods have where the settings are empty: the CRDs' defaults, and those of the operator's own manifests.
func (r *Release) Assumed() *values.Value {
	tree := values.Merge(r.PolicyDefaults(), commonAssumed())
	if !r.GeneratesMIGConfigs {
		tree = tree.With(keys("migManager.config.name"), values.NewString(diag.Pos{}, site.BuiltInMIGConfigMap))
	}
	return tree
}

// OwnImageVersions are the settings that default to the chart's version, since those pods run the operator's own image.
var OwnImageVersions = []string{"validator.version", "nodeStatusExporter.version"}

// ChartPodLabels are the labels that the chart adds to daemonsets.labels in a ClusterPolicy, and not in an NVIDIADriver.
var ChartPodLabels = []string{"helm.sh/chart", site.LabelManagedBy}

// NotInPolicy are the settings that the chart has among its values, and never writes into its ClusterPolicy.
var NotInPolicy = []string{"devicePlugin.mps.root"}

// movedInDriverResource lists the fields of an NVIDIADriver's spec that are not below driver, by the same name, in the chart's values.
var movedInDriverResource = []struct{ inSpec, inValues string }{
	{"labels", "daemonsets.labels"},
	{"annotations", "daemonsets.annotations"},
	{"tolerations", "daemonsets.tolerations"},
	{"priorityClassName", "daemonsets.priorityClassName"},
	{"podSecurityContext", "daemonsets.podSecurityContext"},
	{"gds", "gds"},
	{"gdrcopy", "gdrcopy"},
	{"driverType", "driver.nvidiaDriverCRD.driverType"},
	{"nodeSelector", "driver.nvidiaDriverCRD.nodeSelector"},
	{"repoConfig.name", "driver.repoConfig.configMapName"},
	{"licensingConfig.name", "driver.licensingConfig.configMapName"},
	{"virtualTopologyConfig.name", "driver.virtualTopology.config"},
}

// DriverResourceValues returns an NVIDIADriver's spec under the paths of the chart's values.
func DriverResourceValues(spec *values.Value) *values.Value {
	tree := values.Nest([]string{"driver"}, spec).With(keys(usesDriverResource), values.NewBool(spec.Pos(), true))
	for _, moved := range movedInDriverResource {
		tree = tree.With(keys(moved.inValues), spec.At(moved.inSpec))
	}
	return tree
}

// DriverResourceField returns the field of an NVIDIADriver's spec for a path of the chart's values, or "".
func DriverResourceField(path string) string {
	for _, moved := range movedInDriverResource {
		if isWithin(path, moved.inValues) {
			return moved.inSpec + strings.TrimPrefix(path, moved.inValues)
		}
	}
	if field, found := strings.CutPrefix(path, "driver."); found {
		return field
	}
	return ""
}
