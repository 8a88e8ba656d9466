package nvidia

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Link is one of the programs that lead from a bare node to advertised GPUs.
type Link string

// The links. LinkOf returns "" for any other pod.
const (
	DiscoveryWorkerLink Link = "Node Feature Discovery worker"
	DiscoveryMasterLink Link = "Node Feature Discovery master"
	OperatorLink        Link = "GPU Operator"
	DriverLink          Link = "driver"
	ToolkitLink         Link = "container toolkit"
	ValidatorLink       Link = "validator"
	MIGManagerLink      Link = "MIG manager"
	GPUDiscoveryLink    Link = "GPU Feature Discovery pod"
	MPSLink             Link = "MPS control daemon"
	PluginLink          Link = "device plugin"
	DRALink             Link = "DRA kubelet plugin"
	CUDATestLink        Link = "validator's CUDA test"
	PluginTestLink      Link = "validator's plugin test"
)

// mainContainers identifies a link by its main container, whose name no setting changes. Pod names and app labels
// vary with the release's name, and for the driver with the NVIDIADriver, the kernel and the version of RHCOS.
//
// Sources: gpu-operator v23.9.0 to v26.7.0 (assets, manifests, validator/manifests, and its chart), and
// k8s-device-plugin v0.14.0 to v0.20.0 (its chart and static manifest). GKE's own plugin and installer are from
// GoogleCloudPlatform/container-engine-accelerators.
var mainContainers = map[string]Link{
	"nfd-worker":                     DiscoveryWorkerLink,
	"nfd-master":                     DiscoveryMasterLink,
	"gpu-operator":                   OperatorLink,
	"nvidia-driver-ctr":              DriverLink,
	"nvidia-container-toolkit-ctr":   ToolkitLink,
	"nvidia-operator-validator":      ValidatorLink,
	"nvidia-mig-manager":             MIGManagerLink,
	"gpu-feature-discovery":          GPUDiscoveryLink,
	"gpu-feature-discovery-ctr":      GPUDiscoveryLink,
	"mps-control-daemon-ctr":         MPSLink,
	"nvidia-device-plugin":           PluginLink,
	"nvidia-device-plugin-ctr":       PluginLink,
	"nvidia-gpu-device-plugin":       PluginLink,
	"nvidia-cuda-validator":          CUDATestLink,
	"nvidia-device-plugin-validator": PluginTestLink,
}

// plainContainers are the main containers whose name says too little without a word of the image.
// Sources: the chart of Node Feature Discovery, and the DRA driver's from 25.3.0 to 0.4.1.
var plainContainers = map[string]struct {
	image string
	link  Link
}{
	"worker": {"node-feature-discovery", DiscoveryWorkerLink},
	"master": {"node-feature-discovery", DiscoveryMasterLink},
	"gpus":   {"dra-driver", DRALink},
}

// LinkOf recognises a pod, or a DaemonSet's template, by its labels and spec.
func LinkOf(labels map[string]string, spec *corev1.PodSpec) Link {
	for i := range spec.Containers {
		c := &spec.Containers[i]
		if link, found := mainContainers[c.Name]; found {
			return link
		}
		plain, found := plainContainers[c.Name]
		if found && strings.Contains(c.Image, plain.image) {
			return plain.link
		}
		if found && ComponentOf(labels, spec) == DRAComponent {
			return DRALink
		}
	}
	if len(spec.InitContainers) > 0 && spec.InitContainers[0].Name == installerContainer {
		return DriverLink
	}
	return ""
}

// MainContainer returns the name of the container that does the link's work in a pod that LinkOf recognises.
func MainContainer(link Link, spec *corev1.PodSpec) string {
	for _, c := range spec.Containers {
		if mainContainers[c.Name] == link || plainContainers[c.Name].link == link {
			return c.Name
		}
	}
	return installerContainer
}

// installerContainer is the init container in which a driver installer does its work, before its pod only pauses.
const installerContainer = "nvidia-driver-installer"

// DeployLabel returns the node label that the operator's DaemonSet for the link selects, or "" if it has none.
func (l Link) DeployLabel() string { return deployLabels[l] }

var deployLabels = map[Link]string{
	DriverLink:       site.LabelDeployDriver,
	ToolkitLink:      site.LabelDeployPrefix + "container-toolkit",
	ValidatorLink:    site.LabelDeployPrefix + "operator-validator",
	MIGManagerLink:   site.LabelDeployMIGManager,
	GPUDiscoveryLink: site.LabelDeployPrefix + "gpu-feature-discovery",
	MPSLink:          site.LabelDeployPlugin,
	PluginLink:       site.LabelDeployPlugin,
}

// Awaits returns the link that one of this link's init containers waits for, or "" if the container does work of its own.
//
// The validator's toolkit-validation runs nvidia-smi, and leaves a file if that works. The containers of the same
// name in other pods wait for that file. Sources: the operator's assets and cmd/nvidia-validator/main.go, and the DRA
// driver's hack/kubelet-plugin-prestart.sh.
func (l Link) Awaits(container string) Link {
	switch container {
	case "driver-validation", "nvidia-fs-validation", "gdrcopy-validation":
		return DriverLink
	case "init-container":
		if l == DRALink {
			return DriverLink
		}
	case "toolkit-validation":
		if l == ValidatorLink {
			return ToolkitLink
		}
		return ValidatorLink
	case "cuda-validation":
		if l == ValidatorLink {
			return CUDATestLink
		}
	case "plugin-validation":
		if l == ValidatorLink {
			return PluginLink
		}
	}
	return ""
}
