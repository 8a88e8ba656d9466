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
	Version            Fact[string]
	Controller         Controller
}

// A Release is a chart with the values that the input gives it.
type Release struct {
	Chart Chart
	Install
	Pos diag.Pos
	// Repository is where an Application or the like gets the chart. It has no Path for bare values.
	Repository Fact[string]
	// Values are the user's own, without the chart's defaults.
	Values *values.Value
	// Missing names the files and objects of further values that were not
	// given. With any, what Values does not set is unknown.
	Missing []diag.Note
	// Subchart is set where they are a part of an umbrella chart's.
	Subchart bool
	// AutoSync is whether a controller applies changes without being asked.
	AutoSync Fact[bool]
}

// Operator is the GPU Operator. Its device plugin is among the Site's Plugins.
type Operator struct {
	Install
	Pos diag.Pos
	// Release is nil where the input has the operator's objects and not its values.
	Release *Release
	// Spec is that of the ClusterPolicy that it was read from, if any, and
	// Policy is the same where that was written by hand.
	Spec, Policy *values.Value
	// ClusterPolicy is off where a GPUCluster stands in its place.
	ClusterPolicy, GPUCluster Fact[bool]

	Driver  Driver
	Toolkit Toolkit
	MIG     MIGManager
	// Strategy is mig.strategy. Feature discovery always follows it; the
	// plugin's environment can override it.
	Strategy Fact[string]
	CDI, NRI Fact[bool]
	// Sandbox lets nodes hand their GPUs to virtual machines, and
	// DefaultWorkload is what a node without a workload label runs.
	Sandbox         Fact[bool]
	DefaultWorkload Fact[string]
	// Operands is the placement that the operator's DaemonSets share. Each also
	// selects its own deploy label.
	Operands Placement
	// Discovery is whether the chart brings Node Feature Discovery.
	Discovery Fact[bool]
	// ConfigMaps are those that a dump has in its namespace.
	ConfigMaps []ConfigMap
}

// A ConfigMap is one that exists in a cluster.
type ConfigMap struct {
	Name string
	Data *values.Value
	// Binary is set where it has binaryData too.
	Binary bool
	// OfRelease is set where the operator's Helm release owns it.
	OfRelease bool
}

// Driver is the operator's driver install.
type Driver struct {
	Enabled Fact[bool]
	Image   DriverImage
	// InstallDir is where the operator looks for a driver that is not at /.
	InstallDir Fact[string]
	// ByResource is whether NVIDIADriver resources, which are then in
	// Resources, decide the image of each node.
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
}

// A DriverResource is an NVIDIADriver.
type DriverResource struct {
	Daemon
	Image DriverImage
	// Default is set on the one that serves the nodes that no other selects.
	Default bool
}

// Toolkit is the operator's container toolkit install.
type Toolkit struct {
	Enabled Fact[bool]
	// Socket is the containerd socket that it signals.
	Socket Fact[string]
}

// BuiltInMIGConfigMap holds the built-in MIG configs. The operator owns it.
const BuiltInMIGConfigMap = "default-mig-parted-config"

// MIGConfigKey is the one key of its ConfigMap that the MIG manager reads.
const MIGConfigKey = "config.yaml"

// MIGManager cuts GPUs as the label nvidia.com/mig.config says.
type MIGManager struct {
	Enabled Fact[bool]
	// ConfigMap has no name where the built-in MIG configs are used.
	ConfigMap ConfigMapRef
	// File is nil for the built-in MIG configs, and where the ConfigMap was not given.
	File *MIGConfigFile
	// Default is the label that the operator gives to a node that has none.
	Default Fact[string]
	Reboot  Fact[string]
}

// A ConfigMapRef is a setting that names a ConfigMap.
type ConfigMapRef struct {
	Name  Fact[string]
	Found Truth
	// Elsewhere is a ConfigMap of that name in another namespace, where it is of no use.
	Elsewhere *diag.Note
	// Create is the chart's switch for making it, and Inline the data that the values give it.
	Create Fact[bool]
	Inline *values.Value
	// Data is the ConfigMap's data, where it was found.
	Data *values.Value
	// Open is set where a placeholder hides some of its keys.
	Open bool
	// ByHand is set where it exists and no Helm release owns it.
	ByHand bool
}

// DRADriver is the kubelet plugin of NVIDIA's DRA driver.
type DRADriver struct {
	Install
	Daemon
	// GPUs is whether it publishes GPUs, and not only ComputeDomains. Waiver is
	// the value without which its chart refuses to do that.
	GPUs, Waiver   Fact[bool]
	ComputeDomains Fact[bool]
	DriverRoot     Fact[string]
	Gates          map[string]Fact[bool]
	// ByOperator is set where a GPUCluster runs it.
	ByOperator bool
	// Release is nil where the input has its DaemonSet and not its values.
	Release *Release
}

// A Daemon is a DaemonSet, or the settings that will make one.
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
	Runner  Runner
	Enabled Fact[bool]
	// Flags are those set in its environment, which beat the config file, under
	// their names in that file. FlagsKnown is false where there may be others.
	Flags      map[string]Fact[string]
	FlagsKnown bool
	// SomeGPUs is set where NVIDIA_VISIBLE_DEVICES hides GPUs from it.
	SomeGPUs bool
	// Labeller is whether GPU Feature Discovery runs beside it.
	Labeller Fact[bool]

	ConfigMap ConfigMapRef
	// Configs are the ConfigMap's files, by key.
	Configs map[string]*PluginConfig
	// Default is the key for a node without the label nvidia.com/device-plugin.config.
	Default Fact[string]
	// Fallbacks are what it tries where Default is empty: "named", "single" or "empty".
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
