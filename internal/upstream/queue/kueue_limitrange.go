package queue

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// defaultable are the resources to which a LimitRange commonly gives defaults. LimitRanges are not read.
var defaultable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// withLeastRequests returns the pod sets with the least that a LimitRange could make of them. Unlike the API
// server, AdjustResources in Kueue's pkg/workload takes a missing request from a LimitRange before it looks at the limit.
func withLeastRequests(sets []PodSet) []PodSet {
	least := slices.Clone(sets)
	for i, set := range sets {
		if set.Kind == site.KindPod {
			continue // The API server has filled in its requests by the time Kueue sees it.
		}
		stated := podresource.PodRequests(&corev1.Pod{Spec: set.Template.Spec}, podresource.PodResourcesOptions{})
		least[i].Requests = maps.Clone(set.Requests)
		for _, name := range defaultable {
			if total := set.Requests[name]; total.Cmp(stated[name]) > 0 {
				some := stated[name]
				some.Add(*resource.NewMilliQuantity(1, resource.DecimalSI))
				least[i].Requests[name] = some
			}
		}
	}
	return least
}

// tolerationsByDefault returns the tolerations that a pod set gets from a group which it does not use, if a LimitRange makes it do so.
func (a *Admission) tolerationsByDefault(set PodSet, g site.ResourceGroup) []corev1.Toleration {
	isCovered := func(name corev1.ResourceName) bool { return slices.Contains(g.Covered, string(name)) }
	if isStored(set.Workload) || !slices.ContainsFunc(defaultable, isCovered) {
		return nil
	}
	var tolerations []corev1.Toleration
	for _, f := range g.Flavors {
		if flavor := a.kueue.Flavors.ByName[f.Flavor]; flavor != nil && len(flavor.Tolerations) > 0 {
			tolerations = append(tolerations, flavor.Tolerations...)
			a.lacksf("whether a LimitRange gives it requests, and so the tolerations of %s", flavor)
		}
	}
	return tolerations
}
