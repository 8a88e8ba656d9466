package autoscaler

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	groupKarpenter  = "karpenter.sh"
	groupAWS        = "karpenter.k8s.aws"
	groupAutoMode   = "eks.amazonaws.com"
	groupAzure      = "karpenter.azure.com"
	groupClusterAPI = "cluster.x-k8s.io"
	groupOpenShift  = "machine.openshift.io"
)

// Karpenter's kinds.
var (
	NodePool = &site.CustomKind{
		Group: groupKarpenter, Kind: "NodePool", Resource: "nodepools", Versions: []string{"v1", "v1beta1"}, ListedAs: "NodePool",
		Record: picking("spec.template.metadata.labels", "spec.template.spec.taints", "spec.template.spec.startupTaints",
			"spec.template.spec.requirements", "spec.template.spec.nodeClassRef", "spec.limits", "spec.replicas", "spec.disruption.budgets"),
	}
	NodeOverlay = &site.CustomKind{
		Group: groupKarpenter, Kind: "NodeOverlay", Resource: "nodeoverlays", Versions: []string{"v1alpha1"},
		Record: picking("spec.requirements", "spec.capacity", "spec.weight"),
	}
	ec2NodeClass = &site.CustomKind{Group: groupAWS, Kind: "EC2NodeClass", Resource: "ec2nodeclasses", Versions: []string{"v1", "v1beta1"}, Record: recordEC2NodeClass}
	aksNodeClass = &site.CustomKind{
		Group: groupAzure, Kind: "AKSNodeClass", Resource: "aksnodeclasses", Versions: []string{"v1beta1", "v1alpha2"}, Record: picking("spec.imageFamily"),
	}
	autoModeNodeClass = &site.CustomKind{Group: groupAutoMode, Kind: "NodeClass", Resource: "nodeclasses", Versions: []string{"v1"}, Record: picking()}
)

// The kinds that describe the cluster autoscaler's groups.
var (
	eksctlConfig = &site.CustomKind{Group: "eksctl.io", Kind: "ClusterConfig", Record: recordEksctl}

	machineDeployment = machineKind(groupClusterAPI, "MachineDeployment")
	machinePool       = machineKind(groupClusterAPI, "MachinePool")
	machineSet        = machineKind(groupClusterAPI, "MachineSet")

	// A KubeadmConfig is not read, since Cluster API writes a bootstrap token into it.
	kubeadmConfigTemplate = &site.CustomKind{
		Group: "bootstrap." + groupClusterAPI, Kind: "KubeadmConfigTemplate", Resource: "kubeadmconfigtemplates", Versions: []string{"v1beta2", "v1beta1"},
		Record: recordKubeadmConfig,
	}

	openShiftMachineSet = machineKind(groupOpenShift, "MachineSet")
	machineAutoscaler   = &site.CustomKind{
		Group: "autoscaling.openshift.io", Kind: "MachineAutoscaler", Resource: "machineautoscalers", Versions: []string{"v1beta1"},
		Record: picking("spec.minReplicas", "spec.maxReplicas", "spec.scaleTargetRef"),
	}

	// infrastructureKinds have the instance type of Cluster API's machines.
	infrastructureKinds = []*site.CustomKind{
		infrastructureKind("AWSMachineTemplate"), infrastructureKind("AWSMachinePool"),
		infrastructureKind("AzureMachineTemplate"), infrastructureKind("AzureMachinePool"), infrastructureKind("GCPMachineTemplate"),
	}
)

// Kinds are the kinds that Read takes.
var Kinds = append([]*site.CustomKind{
	NodePool, NodeOverlay, ec2NodeClass, aksNodeClass, autoModeNodeClass,
	eksctlConfig, machineDeployment, machinePool, machineSet, kubeadmConfigTemplate, openShiftMachineSet, machineAutoscaler,
}, infrastructureKinds...)

func machineKind(group, kind string) *site.CustomKind {
	versions := []string{"v1beta2", "v1beta1"}
	if group == groupOpenShift {
		versions = versions[1:]
	}
	return &site.CustomKind{Group: group, Kind: kind, Resource: strings.ToLower(kind) + "s", Versions: versions, Record: recordMachines}
}

func infrastructureKind(kind string) *site.CustomKind {
	k := machineKind("infrastructure."+groupClusterAPI, kind)
	k.Record = recordInfrastructure
	return k
}

func picking(paths ...string) func(*values.Value) *values.Value {
	return func(object *values.Value) *values.Value { return object.Pick(paths...) }
}
