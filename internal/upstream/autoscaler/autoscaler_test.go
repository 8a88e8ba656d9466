package autoscaler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestNodeGroup(t *testing.T) {
	for want, labels := range map[string]map[string]string{
		"":          {"zone": "a"},
		"eksctl":    {"alpha.eksctl.io/nodegroup-name": "eksctl"},
		"managed":   {"alpha.eksctl.io/nodegroup-name": "eksctl", "eks.amazonaws.com/nodegroup": "managed"},
		"karpenter": {"kubernetes.azure.com/agentpool": "aks", LabelNodePool: "karpenter"},
		"gke":       {"cloud.google.com/gke-nodepool": "gke"},
	} {
		if key, got := NodeGroup(labels); got != want || labels[key] != want {
			t.Errorf("%v is of the group %s=%s, want %q", labels, key, got, want)
		}
	}
}

func TestIsTransient(t *testing.T) {
	for key, want := range map[string]bool{
		"node.kubernetes.io/not-ready":                          true,
		"karpenter.sh/disrupted":                                true,
		"ToBeDeletedByClusterAutoscaler":                        true,
		"node.cilium.io/agent-not-ready":                        true,
		"startup-taint.cluster-autoscaler.kubernetes.io/driver": true,
		"nvidia.com/gpu":                                        false,
		"dedicated":                                             false,
	} {
		if got := IsTransient(corev1.Taint{Key: key}); got != want {
			t.Errorf("IsTransient(%s) = %t", key, got)
		}
	}
}
