package autoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Label returns a label that a template gives a new node, and whether the node will have it. shape may be nil.
// What Kubernetes, a cloud or the GPU stack may add is Unknown.
func Label(t *site.NodeTemplate, shape *site.Shape, key string) (string, site.Truth) {
	if value, has := t.Labels[key]; has {
		return value, site.Yes
	}
	key = normalized(key)
	values, named := allowed(key, t.Labels, t.Requirements)
	if shape != nil {
		ofShape, namedByShape := allowed(key, shape.Labels, shape.Requirements)
		values = values.and(ofShape)
		named = named || namedByShape
	}
	switch {
	case !values.open && len(values.values) == 1:
		return values.values[0], site.Yes
	case values.empty() && !isOfGPUStack(key):
		return "", site.No
	case !named && !mayGet(t, key):
		return "", site.No
	}
	return "", site.Unknown
}

// mayGet reports whether a new node may get a label that its template does not name.
func mayGet(t *site.NodeTemplate, key string) bool {
	if key == LabelNodePool {
		return false
	}
	if t.Believed != nil {
		if _, believed := t.Believed.Labels[key]; believed {
			return true
		}
	}
	return !t.Complete || !isUsersOwn(key)
}

// systemDomains are those under which Kubernetes, the clouds and their add-ons label nodes.
var systemDomains = []string{
	"kubernetes.io", "k8s.io", "x-k8s.io", "k8s.aws", "amazonaws.com", "aws.com", "eksctl.io", "bottlerocket.aws", "azure.com", "google.com", "gke.io",
	"openshift.io", groupKarpenter, "nvidia.com", "gpufleet.dev",
}

// systemLabels are AKS's older labels, which have no domain.
var systemLabels = []string{"agentpool", "accelerator", "storageprofile", "storagetier"}

func isUsersOwn(key string) bool {
	domain := "." + domainOf(key)
	return !slices.Contains(systemLabels, key) && !slices.ContainsFunc(systemDomains, func(d string) bool { return strings.HasSuffix(domain, "."+d) })
}

// isOfGPUStack reports whether feature discovery, NVIDIA's components or gpufleet write a label, once the node is there.
func isOfGPUStack(key string) bool {
	return slices.Contains([]string{"nvidia.com", "feature.node.kubernetes.io", "gpufleet.dev"}, domainOf(key))
}

// UnknownToEmptyGroup returns a label that a pod requires and that the cluster autoscaler is not told of, so that the pod
// does not grow the group from zero. It returns "" if there is none, or if it is not known what the autoscaler is told.
func UnknownToEmptyGroup(t *site.NodeTemplate, shape *site.Shape, p site.Placement) string {
	if t.Believed == nil {
		return ""
	}
	believed := func(key string) (string, site.Truth) { return believedLabel(t, shape, key) }
	if p.Selects(believed) != site.No {
		return ""
	}
	for _, key := range p.Keys() {
		if _, has := believed(key); has == site.No {
			return key
		}
	}
	return ""
}

func believedLabel(t *site.NodeTemplate, shape *site.Shape, key string) (string, site.Truth) {
	if value, has := t.Believed.Labels[key]; has {
		if isPlaceholder(value) {
			return "", site.Unknown
		}
		return value, site.Yes
	}
	if value, has := shape.Labels[key]; has {
		return value, site.Yes
	}
	// Each provider works out some labels of Kubernetes and of its cloud.
	worksOut := slices.Contains(wellKnownLabels, normalized(key)) || key == site.NameLabel ||
		t.Provider != site.AWS && !isUsersOwn(key) && !isOfGPUStack(key)
	if worksOut {
		return "", site.Unknown
	}
	return "", site.No
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func notIn(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values}
}

func exists(key string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpExists}
}

func absent(key string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
}
