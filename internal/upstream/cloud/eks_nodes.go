package cloud

import (
	"cmp"
	"maps"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// EKSDriverConstraint names the measurement that the profile eks constrains.
const EKSDriverConstraint = "K8s.eks-gpu-pools." + keyDriver

// EKSNodes is who installs the driver on the GPU nodes that are in no managed node group, such as Karpenter's. No command of EKS describes them.
type EKSNodes struct {
	// Modes has the driver mode of each NodePool, self-managed group or single node for which it is known.
	Modes map[string]string
	// Ungrouped is set if the cluster has such nodes or can get some, and Grouped if it has a managed group with GPUs.
	Ungrouped, Grouped bool
}

// AddNode adds a GPU node. group names its NodePool or group, or is "".
func (e *EKSNodes) AddNode(n *site.Node, group string, operatorInstalls site.Truth) {
	if n.Labels[labelEKSGroup] != "" {
		e.Grouped = true
		return
	}
	if !eks.Runs(n) && n.Labels[labelKarpenterGPU] == "" {
		return
	}
	e.Ungrouped = true
	hasDriver := n.Labels["nvidia.com/cuda.driver-version.full"] != "" || n.Labels["nvidia.com/cuda.driver.major"] != ""
	deploys := n.Labels[site.LabelDeployDriver]
	switch image := n.Status.NodeInfo.OSImage; {
	case strings.HasPrefix(image, "Bottlerocket"):
		e.add(cmp.Or(group, n.Name), "Bottlerocket")
	case deploys == "pre-installed", hasDriver && (operatorInstalls == site.No || deploys == "false"):
		e.add(cmp.Or(group, n.Name), "Installed")
	case hasDriver && operatorInstalls == site.Yes && deploys == "true":
		e.add(cmp.Or(group, n.Name), "NotInstalled")
	case hasDriver && strings.HasPrefix(image, "Amazon Linux"):
		e.add(cmp.Or(group, n.Name), "Installed")
	}
}

// AddImage adds a NodePool whose EC2NodeClass names that family by an alias. On a GPU instance Karpenter then takes the family's NVIDIA variant.
func (e *EKSNodes) AddImage(nodePool, family string) {
	e.Ungrouped = true
	switch family {
	case "al2", "al2023":
		e.add(nodePool, "Installed")
	case "bottlerocket":
		e.add(nodePool, "Bottlerocket")
	}
}

func (e *EKSNodes) add(name, mode string) {
	e.Modes[name] = commonMode([]string{mode, cmp.Or(e.Modes[name], mode)})
}

// Measure returns m with the Modes beside those of the managed groups. It does not change m. open is set
// if there is no measurement and no file could give one, so that only a first working node will decide.
func (e EKSNodes) Measure(m snapshot.Measurements) (measured snapshot.Measurements, open bool) {
	subtype, _ := m.Subtype(snapshot.TypeK8s, eks.Flag)
	if !e.Ungrouped || e.Grouped && subtype.Data == nil {
		return m, false
	}
	modes := readByPool(subtype.Data, KeyPools)
	if len(e.Modes) == 0 {
		return m, len(modes) == 0
	}
	for name, mode := range e.Modes {
		modes[name] = commonMode([]string{mode, cmp.Or(modes[name], mode)})
	}
	data := snapshot.Data{}
	maps.Copy(data, subtype.Data)
	writeModes(data, keyDriver, modes)
	subtype.Name = eks.Flag
	subtype.Data = data
	return m.With(snapshot.K8s(subtype)), false
}

// IsEKS reports whether the provider is the one that EKSNodes are about.
func (p Provider) IsEKS() bool { return p.Flag == eks.Flag }
