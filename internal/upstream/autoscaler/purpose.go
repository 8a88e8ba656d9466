package autoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// MachineLabels tell apart the machines of one template, the most general first.
var MachineLabels = []string{
	"karpenter.k8s.aws/instance-gpu-name", "eks.amazonaws.com/instance-gpu-name", "karpenter.azure.com/sku-gpu-name",
	"karpenter.k8s.aws/instance-family", "eks.amazonaws.com/instance-family", corev1.LabelInstanceTypeStable, "karpenter.azure.com/sku-name",
}

// NamesMachines reports whether a template lists the machines or GPUs that it launches. Otherwise the cloud's next model may qualify too.
func NamesMachines(t *site.NodeTemplate) bool {
	for _, r := range t.Requirements {
		if r.Operator == corev1.NodeSelectorOpIn && slices.Contains(MachineLabels, r.Key) {
			return true
		}
	}
	return t.Autoscaler != site.Karpenter || slices.ContainsFunc(MachineLabels, func(key string) bool { return t.Labels[key] != "" })
}

// IsForGPUs reports whether a template is meant for GPUs, and does not merely leave them open, as one for any machine does.
func IsForGPUs(t *site.NodeTemplate) bool {
	if len(t.GPUShapes()) == 0 {
		return false
	}
	for _, r := range t.Requirements {
		excludes := r.Operator == corev1.NodeSelectorOpNotIn || r.Operator == corev1.NodeSelectorOpDoesNotExist
		isCategory := strings.HasSuffix(r.Key, "/instance-category") || strings.HasSuffix(r.Key, "/sku-family")
		if !excludes && (isCategory || strings.Contains(r.Key, "-gpu-")) {
			return true
		}
	}
	for _, taint := range t.Taints {
		if strings.Contains(taint.Key, "gpu") {
			return true
		}
	}
	return NamesMachines(t)
}
