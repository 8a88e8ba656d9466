package site

import (
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Chart is one of NVIDIA's Helm charts, by its current name.
type Chart string

// The charts that gpufleet reads values for.
const (
	OperatorChart Chart = "gpu-operator"
	DRAChart      Chart = "dra-driver-nvidia-gpu"
	PluginChart   Chart = "nvidia-device-plugin"
)

// LabelPodSecurity is the label of a Namespace that says which Pod Security Standard it enforces.
const LabelPodSecurity = "pod-security.kubernetes.io/enforce"

// Controller is the GitOps controller that owns a release. Plain Helm is "".
type Controller string

// The controllers that gpufleet knows.
const (
	ArgoCD Controller = "Argo CD"
	Flux   Controller = "Flux"
	ACM    Controller = "ACM"
)

// An Install says where a chart is installed and who owns it. A field that the
// input does not give is empty.
type Install struct {
	Release, Namespace string
	// Version is that of NVIDIA's release. DerivedVersion is the chart's own, if it is a derived chart that has one.
	Version        Fact[string]
	DerivedVersion string
	Controller     Controller
}

// A Release is a chart with the values that the input gives it.
type Release struct {
	Chart Chart
	Install
	Pos diag.Pos
	// Tool is what deploys the release, such as Terraform, and Files are the files that it reads for it. Bare values have neither.
	Tool  string
	Files []string
	// Runs is the version by which the values are judged: their own, or else the one that the cluster has.
	Runs Fact[string]
	// Repository is where an Argo CD Application or a similar object gets the chart. Its Path is empty for a bare values file.
	Repository Fact[string]
	// Values are the user's own, without the chart's defaults.
	Values *values.Value
	// Missing names the values files and objects that the release refers to but that are not in
	// the input. If there are any, a setting that Values lacks is unknown.
	Missing []diag.Note
	// PodPatches are the patches of the chart's Deployments and DaemonSets that no value stands for.
	PodPatches []diag.Pos
	// Subchart is set if Values are part of the values of an umbrella chart.
	Subchart bool
	// AutoSync is whether a controller applies changes without being asked.
	AutoSync Fact[bool]
	// Conditional is set if the files do not settle whether the release is installed.
	Conditional bool
}

// Operator is the GPU Operator. Its device plugin is among the Site's Plugins.
type Operator struct {
	Install
	Pos diag.Pos
	// Release is nil where the input has the operator's objects and not its values.
	Release *Release
	// Spec is the spec of the ClusterPolicy that the operator was read from, if any. Policy is
	// the same spec, but is set only if the ClusterPolicy was written by hand.
	Spec, Policy *values.Value
	// Failure is the error that the ClusterPolicy's status reports, if any.
	Failure diag.Note
	// ClusterPolicy and GPUCluster say which of those objects configures the operator.
	// ClusterPolicy is false if a GPUCluster replaces it.
	ClusterPolicy, GPUCluster Fact[bool]

	Driver  Driver
	Toolkit Toolkit
	MIG     MIGManager
	// Strategy is mig.strategy, which the device plugin's environment can override. LabelStrategy
	// is the one that GPU Feature Discovery follows, after its own environment.
	Strategy, LabelStrategy Fact[string]
	CDI, NRI                Fact[bool]
	// NativeCDI is whether CDI is on in a release in which containerd or CRI-O, and not NVIDIA's runtime, then injects the GPUs.
	NativeCDI Fact[bool]
	// RuntimeClass is the name that the operator gives the RuntimeClass of NVIDIA's runtime.
	RuntimeClass Fact[string]
	// KubeletRoot is where the operator expects the kubelet's directory.
	KubeletRoot Fact[string]
	// LabelsNamespace is whether the operator labels its own namespace as privileged.
	LabelsNamespace Fact[bool]
	// PriorityClasses are those of the operator's pods.
	PriorityClasses []Fact[string]
	// Sandbox lets nodes hand their GPUs to virtual machines, and
	// DefaultWorkload is what a node without a workload label runs.
	Sandbox         Fact[bool]
	DefaultWorkload Fact[string]
	// Operands is the placement that the operator's DaemonSets share. Each also
	// selects its own deploy label.
	Operands Placement
	// Discovery is whether the chart brings Node Feature Discovery.
	Discovery Fact[bool]
	// ConfigMaps are the ConfigMaps that a dump has in the operator's namespace.
	ConfigMaps []ConfigMap
}

// A ConfigMap is a ConfigMap that exists in a cluster.
type ConfigMap struct {
	Name string
	Data *values.Value
	// Binary is set if the ConfigMap also has binaryData.
	Binary bool
	// OfRelease is set if the operator's Helm release owns the ConfigMap.
	OfRelease bool
}

// Driver is the operator's driver install.
type Driver struct {
	Enabled Fact[bool]
	Image   DriverImage
	// GDS is whether GPUDirect Storage is installed with the driver.
	GDS Fact[bool]
	// InstallDir is where the operator looks for a driver that is not at /.
	InstallDir Fact[string]
	// ByResource is whether NVIDIADriver resources decide the driver image of each node. Resources lists them.
	ByResource Fact[bool]
	Resources  []DriverResource
	// EvictionLabel names the node label by which the driver manager stops the
	// DRA kubelet plugin for an upgrade.
	EvictionLabel Fact[string]
}

// DriverImage is what the operator builds a driver image's name from.
type DriverImage struct {
	Repository, Version Fact[string]
	Precompiled         Fact[bool]
	// Modules is the type of kernel modules: ModulesAuto, ModulesOpen or ModulesProprietary.
	Modules Fact[string]
}

// The types of kernel modules.
const (
	ModulesAuto        = "auto"
	ModulesOpen        = "open"
	ModulesProprietary = "proprietary"
)

// A DriverResource is an NVIDIADriver.
type DriverResource struct {
	Daemon
	Image DriverImage
	// Spec is nil for the NVIDIADriver that the chart makes from its values.
	Spec *values.Value
	// Default is set on the NVIDIADriver that covers the nodes that no other selects.
	Default bool
}

// Toolkit is the operator's container toolkit install.
type Toolkit struct {
	Enabled Fact[bool]
	// Version is the tag of the toolkit's image.
	Version, InstallDir Fact[string]
	// Env is toolkit.env by name. It is unknown if the list may have other variables.
	Env Fact[map[string]Fact[string]]
}

// Variable returns the first of the named variables that toolkit.env sets. If there is none, the value is empty.
func (t Toolkit) Variable(names ...string) Fact[string] {
	for _, name := range names {
		if v, set := t.Env.Value[name]; set && Is(v, "") != Yes {
			return v
		}
	}
	return Fact[string]{Known: t.Env.Known, Path: t.Env.Path + " " + names[0]}
}

// BuiltInMIGConfigMap is the name of the ConfigMap with the built-in MIG configs. The operator owns it.
const BuiltInMIGConfigMap = "default-mig-parted-config"

// MIGConfigKey is the only key that the MIG manager reads from its ConfigMap.
const MIGConfigKey = "config.yaml"

// MIGManager is the operator's MIG manager, which partitions GPUs as the label nvidia.com/mig.config says.
type MIGManager struct {
	Enabled Fact[bool]
	// ConfigMap has no name if the built-in MIG configs are used.
	ConfigMap ConfigMapRef
	// File is nil if the built-in MIG configs are used, or if the ConfigMap is not in the input.
	File *MIGConfigFile
	// BuiltIn is the file of built-in MIG configs. It is nil where they are derived from each node's GPUs, or the release is not known.
	BuiltIn *MIGConfigFile
	// Default is the MIG config that the operator sets on a node without the label nvidia.com/mig.config.
	Default Fact[string]
	// DefaultLost is set if the values give an empty Default, which the chart turns into AllDisabled.
	DefaultLost bool
	Reboot      Fact[string]
}

// A ConfigMapRef is a setting that names a ConfigMap.
type ConfigMapRef struct {
	Name  Fact[string]
	Found Truth
	// Elsewhere points to a ConfigMap of that name in another namespace, where the component cannot read it.
	Elsewhere *diag.Note
	// Create is the chart setting that creates the ConfigMap, and Inline is the data that the values give it.
	Create Fact[bool]
	Inline *values.Value
	// Data is the ConfigMap's data, if the ConfigMap was found.
	Data *values.Value
	// Opaque is set if a placeholder hides some of the ConfigMap's keys.
	Opaque bool
	// ByHand is set if the ConfigMap exists and no Helm release owns it.
	ByHand bool
}

// DRADriver is the kubelet plugin of NVIDIA's DRA driver.
type DRADriver struct {
	Install
	Daemon
	// GPUs is whether the driver publishes GPUs, and not only ComputeDomains. Waiver is
	// gpuResourcesEnabledOverride, without which the chart refuses to enable GPUs.
	GPUs, GPUsOverride Fact[bool]
	ComputeDomains     Fact[bool]
	DriverRoot         Fact[string]
	// KubeletDirs are the settings that must lead into the kubelet's directory.
	KubeletDirs []Fact[string]
	// PriorityClasses are those of the driver's pods.
	PriorityClasses []Fact[string]
	// Gates are the feature gates that are set, by name.
	Gates map[string]Fact[bool]
	// OtherImage is set if the image's tag is not that of the chart's release, whose code is then not what runs.
	OtherImage bool
	// DomainController is where the ComputeDomain controller may run. It is known only from values.
	DomainController Placement
	// ByOperator is set if the operator runs the driver through a GPUCluster.
	ByOperator bool
	// Release is nil where the input has its DaemonSet and not its values.
	Release *Release
}

// A Daemon is a DaemonSet, or the settings that will create one.
type Daemon struct {
	Name string
	Pos  diag.Pos
	Placement
}

// Runner says who runs a device plugin.
type Runner uint8

// The runners of a device plugin.
const (
	ByOperator Runner = iota
	ByOwnChart
	ByPlatform
)

// A Plugin is a device plugin for NVIDIA GPUs.
type Plugin struct {
	Daemon
	Runner Runner
	// Version is the plugin's own version, such as 0.17.4, without the suffix of an image's tag.
	Version Fact[string]
	Enabled Fact[bool]
	// Flags are the flags that the plugin's environment sets, which override its config file. They
	// are keyed by their names in that file. FlagsKnown is false if the environment may set others.
	Flags      map[string]Fact[string]
	FlagsKnown bool
	// LacksMPSDaemon is set if the plugin's operator is too old to run an MPS control daemon.
	LacksMPSDaemon bool
	// SomeGPUs is set if NVIDIA_VISIBLE_DEVICES hides some GPUs from the plugin.
	SomeGPUs bool
	// FeatureDiscovery is whether GPU Feature Discovery runs beside the plugin.
	FeatureDiscovery Fact[bool]

	// These are set only for a plugin that is run ByOwnChart. Namespace is empty if it is unknown.
	Namespace                   string
	RuntimeClass, PriorityClass Fact[string]
	// BringsDiscovery is whether the plugin's chart installs Node Feature Discovery.
	BringsDiscovery Fact[bool]
	// MPSDaemon is the MPS control daemon, or nil if the input has none.
	MPSDaemon *Daemon

	ConfigMap ConfigMapRef
	// Configs are the ConfigMap's files, by key.
	Configs map[string]*PluginConfig
	// Default is the key for a node without the label nvidia.com/device-plugin.config.
	Default Fact[string]
	// Fallbacks are the strategies that the plugin tries if Default is empty: "named", "single" or "empty".
	Fallbacks []string
}

// The flags that can keep the device plugin from starting.
const (
	FlagMIGStrategy        = "migStrategy"
	FlagMPSRoot            = "mpsRoot"
	FlagDiscoveryStrategy  = "deviceDiscoveryStrategy"
	FlagDeviceListStrategy = "plugin.deviceListStrategy"
	FlagDeviceIDStrategy   = "plugin.deviceIDStrategy"
	FlagAllocationPolicy   = "plugin.sharedDevicesAllocationPolicy"
)

// The MIG strategies.
const (
	StrategyNone   = "none"
	StrategySingle = "single"
	StrategyMixed  = "mixed"
)
