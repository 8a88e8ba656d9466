package site

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// LabelNodePool names the Karpenter NodePool that made a node.
const LabelNodePool = "karpenter.sh/nodepool"

// IsTransient reports whether a taint comes and goes with a node's condition,
// its start-up or its removal, and so says nothing of where the node settles.
func IsTransient(t corev1.Taint) bool {
	domain, name, _ := strings.Cut(t.Key, "/")
	switch domain {
	case "node.kubernetes.io", "node.cloudprovider.kubernetes.io", "karpenter.sh",
		"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler":
		return true
	}
	return name == "agent-not-ready" || strings.HasSuffix(domain, "-taint.cluster-autoscaler.kubernetes.io")
}
