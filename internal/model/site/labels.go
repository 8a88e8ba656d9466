package site

// The labels and annotations that gpufleet writes on a node.
const (
	LabelPool = "gpufleet.dev/pool"
	// LabelDRA is "true" on DRA nodes, and the DRA kubelet plugin selects it. The label
	// nvidia.com/gpu.deploy.dra-driver cannot be used for this, because the operator deletes it.
	LabelDRA = "gpufleet.dev/dra"
	// AnnotationTaints lists the taints that came from the node's pool.
	AnnotationTaints = "gpufleet.dev/taints"
	// AnnotationJournal is present only while a change is under way.
	AnnotationJournal = "gpufleet.dev/delivery"
)

// AnnotationCluster is on the namespace kube-system. Its value is the cluster's name in the fleet that was last applied.
const AnnotationCluster = "gpufleet.dev/cluster"

// Helm marks the objects that a release owns with these annotations.
const (
	AnnotationHelmRelease   = "meta.helm.sh/release-name"
	AnnotationHelmNamespace = "meta.helm.sh/release-namespace"
)

// The objects that gpufleet renders carry LabelManagedBy with the value ManagedByUs.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedByUs    = "gpufleet"
)

// The labels that control NVIDIA's components.
const (
	// LabelDeployPrefix, with a component's suffix, is the label that the
	// component's DaemonSet selects. Only "true" schedules a pod.
	LabelDeployPrefix     = "nvidia.com/gpu.deploy."
	LabelDeployPlugin     = LabelDeployPrefix + "device-plugin"
	LabelDeployDriver     = LabelDeployPrefix + "driver"
	LabelDeployMIGManager = LabelDeployPrefix + "mig-manager"
	LabelDeployOperands   = LabelDeployPrefix + "operands"
	LabelWorkload         = "nvidia.com/gpu.workload.config"
	LabelMIGConfig        = "nvidia.com/mig.config"
	LabelPluginConfig     = "nvidia.com/device-plugin.config"
)

// The labels through which NVIDIA's components report.
const (
	LabelPCIPresent    = "feature.node.kubernetes.io/pci-10de.present"
	LabelGPUPresent    = "nvidia.com/gpu.present"
	LabelGPUMachine    = "nvidia.com/gpu.machine"
	LabelGPUProduct    = "nvidia.com/gpu.product"
	LabelGPUCount      = "nvidia.com/gpu.count"
	LabelGPUReplicas   = "nvidia.com/gpu.replicas"
	LabelComputeMajor  = "nvidia.com/gpu.compute.major"
	LabelComputeMinor  = "nvidia.com/gpu.compute.minor"
	LabelMPSCapable    = "nvidia.com/mps.capable"
	LabelMIGCapable    = "nvidia.com/mig.capable"
	LabelMIGState      = "nvidia.com/mig.config.state"
	LabelDriverUpgrade = "nvidia.com/gpu-driver-upgrade-state"
)

// The labels that describe a node's operating system and platform.
const (
	LabelOSID           = "feature.node.kubernetes.io/system-os_release.ID"
	LabelOSVersion      = "feature.node.kubernetes.io/system-os_release.VERSION_ID"
	LabelGKEAccelerator = "cloud.google.com/gke-accelerator"
	LabelAKSAccelerator = "kubernetes.azure.com/accelerator"
)

// DiscoveryLabels returns the labels of Node Feature Discovery by which the operator recognises a GPU node.
func DiscoveryLabels() []string {
	return []string{
		LabelPCIPresent,
		"feature.node.kubernetes.io/pci-0302_10de.present",
		"feature.node.kubernetes.io/pci-0300_10de.present",
	}
}

// OwnedLabels returns the node labels whose values a pool can set.
func OwnedLabels() []string {
	return []string{LabelPool, LabelDRA, LabelDeployPlugin, LabelMIGConfig, LabelPluginConfig}
}

// gpuLabels maps each label that can show an NVIDIA GPU to the prefix that its value then has.
var gpuLabels = map[string]string{
	LabelPCIPresent: "true",
	"feature.node.kubernetes.io/pci-0302_10de.present": "true",
	"feature.node.kubernetes.io/pci-0300_10de.present": "true",
	LabelGPUPresent:                               "true",
	LabelGPUProduct:                               "",
	LabelGKEAccelerator:                           "nvidia",
	LabelAKSAccelerator:                           "nvidia",
	"k8s.amazonaws.com/accelerator":               "nvidia",
	"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia",
	"karpenter.azure.com/sku-gpu-manufacturer":    "nvidia",
}

// IsGPULabel reports whether Node.HasGPU reads the label.
func IsGPULabel(key string) bool {
	_, found := gpuLabels[key]
	return found
}
