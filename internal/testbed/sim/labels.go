package sim

// LabelPCI is how node feature discovery marks a node with an NVIDIA GPU.
const LabelPCI = "feature.node.kubernetes.io/pci-10de.present"

const (
	labelPresent      = "nvidia.com/gpu.present"
	labelDeploy       = "nvidia.com/gpu.deploy."
	labelOperands     = labelDeploy + "operands"
	labelMIGCapable   = "nvidia.com/mig.capable"
	labelMIGConfig    = "nvidia.com/mig.config"
	labelMIGState     = "nvidia.com/mig.config.state"
	labelMPSCapable   = "nvidia.com/mps.capable"
	labelPluginConfig = "nvidia.com/device-plugin.config"
)
