package autoscaler

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// GPUsOfNode returns the number of GPUs that a node's machine is built with, by Karpenter's labels or its instance type, or 0.
func GPUsOfNode(n *site.Node) int {
	label := cmp.Or(n.Labels["karpenter.k8s.aws/instance-gpu-count"], n.Labels["karpenter.azure.com/sku-gpu-count"])
	if gpus, _ := strconv.Atoi(label); gpus > 0 {
		return gpus
	}
	// Private clouds give their flavours names like those of the public ones, with other GPUs.
	switch provider, _, _ := strings.Cut(n.Spec.ProviderID, ":"); provider {
	case "", "aws", "azure", "gce":
		return cloud.GPUsOf(n.Labels[corev1.LabelInstanceTypeStable])
	}
	return 0
}
