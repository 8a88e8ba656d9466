// Package autoscaler has the labels, taints and annotations of Karpenter, the cluster
// autoscaler and the clouds' node groups.
package autoscaler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// LabelNodePool names the Karpenter NodePool that created a node.
const LabelNodePool = "karpenter.sh/nodepool"

// StartupTaint keeps pods off a node that joins, until gpufleet controller has set it up. The cluster
// autoscaler knows its prefix without a flag, and a NodePool lists it under startupTaints.
var StartupTaint = corev1.Taint{Key: "startup-taint.cluster-autoscaler.kubernetes.io/gpufleet", Effect: corev1.TaintEffectNoSchedule}

// WaitsForController reports whether a template's nodes join with the StartupTaint.
func WaitsForController(t *site.NodeTemplate) bool {
	return slices.ContainsFunc(t.StartupTaints, func(taint corev1.Taint) bool { return taint.MatchTaint(&StartupTaint) })
}

// NodeGroupLabels are the labels that name the node group or NodePool that a node was created from.
var NodeGroupLabels = nodeGroupLabels()

func nodeGroupLabels() []string {
	keys := []string{LabelNodePool}
	for _, provider := range cloud.Providers {
		keys = append(keys, provider.PoolLabels...)
	}
	return keys
}

// NodeGroup returns the key and value of the first of NodeGroupLabels that a node has, or two empty strings.
func NodeGroup(labels map[string]string) (key, name string) {
	for _, key := range NodeGroupLabels {
		if labels[key] != "" {
			return key, labels[key]
		}
	}
	return "", ""
}

// KeepNodeAnnotations keep the autoscalers from removing a node that looks idle, when set to "true".
var KeepNodeAnnotations = []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", annotationDoNotDisrupt}

// KeepPodAnnotations are the annotations and values with which a pod asks the autoscalers not to evict it.
var KeepPodAnnotations = map[string]string{
	annotationDoNotDisrupt:                           "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

const annotationDoNotDisrupt = "karpenter.sh/do-not-disrupt"

// KeepPodFor returns how long after its start a pod asks not to be evicted, or 0. From v1.12.0 Karpenter takes a
// positive duration in place of "true", and ignores any other value.
func KeepPodFor(annotations map[string]string) time.Duration {
	value, has := annotations[annotationDoNotDisrupt]
	if !has {
		return 0
	}
	duration, err := time.ParseDuration(value)
	if err != nil {
		return 0
	}
	return max(duration, 0)
}

// IsTransient reports whether a taint comes and goes with a node's condition, its start-up
// or its removal, and so is not part of the node's lasting configuration.
func IsTransient(t corev1.Taint) bool {
	domain, name, _ := strings.Cut(t.Key, "/")
	switch domain {
	case "node.kubernetes.io", "node.cloudprovider.kubernetes.io", "karpenter.sh",
		"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler":
		return true
	}
	return name == "agent-not-ready" || strings.HasSuffix(domain, "-taint.cluster-autoscaler.kubernetes.io")
}
