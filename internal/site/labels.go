package site

// What gpufleet writes on a node.
const (
	LabelPool = "gpufleet.dev/pool"
	// LabelDRA is "true" on DRA nodes, and the DRA kubelet plugin selects it.
	// The operator deletes nvidia.com/gpu.deploy.dra-driver, so that cannot serve.
	LabelDRA = "gpufleet.dev/dra"
	// AnnotationTaints lists the taints that came from the node's pool.
	AnnotationTaints = "gpufleet.dev/taints"
	// AnnotationJournal is present only while a change is under way.
	AnnotationJournal = "gpufleet.dev/delivery"
)

// The labels that steer NVIDIA's components.
const (
	// LabelDeployPrefix, with a component's suffix, is the label that the
	// component's DaemonSet selects. Only "true" schedules a pod.
	LabelDeployPrefix     = "nvidia.com/gpu.deploy."
	LabelDeployPlugin     = LabelDeployPrefix + "device-plugin"
	LabelDeployDriver     = LabelDeployPrefix + "driver"
	LabelDeployMIGManager = LabelDeployPrefix + "mig-manager"
	LabelDeployOperands   = LabelDeployPrefix + "operands"
	LabelMIGConfig        = "nvidia.com/mig.config"
	LabelPluginConfig     = "nvidia.com/device-plugin.config"
)

// The labels through which NVIDIA's components report.
const (
	LabelPCIPresent    = "feature.node.kubernetes.io/pci-10de.present"
	LabelGPUPresent    = "nvidia.com/gpu.present"
	LabelGPUProduct    = "nvidia.com/gpu.product"
	LabelGPUCount      = "nvidia.com/gpu.count"
	LabelMIGCapable    = "nvidia.com/mig.capable"
	LabelMIGState      = "nvidia.com/mig.config.state"
	LabelDriverUpgrade = "nvidia.com/gpu-driver-upgrade-state"
)

// OwnedLabels are the labels that a pool decides. One that a pool does not set
// is removed from its nodes.
func OwnedLabels() []string {
	return []string{LabelPool, LabelDRA, LabelDeployPlugin, LabelMIGConfig, LabelPluginConfig}
}
