package site

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// Requester returns a workload or a pod of the cluster that asks for a
// resource, as in "Job ml/train", or "" if none does.
func (c Cluster) Requester(resource string) string {
	for _, w := range c.Workloads {
		if requests(&w.Template.Spec, resource) {
			return w.String()
		}
	}
	for _, p := range c.Pods {
		if !Finished(p) && requests(&p.Spec, resource) {
			return KindPod + " " + p.Namespace + "/" + p.Name
		}
	}
	return ""
}

// MayUse reports whether a namespace's workloads ask for a DeviceClass, or have claims that the input does not show.
func (s *Site) MayUse(namespace string, class DeviceClass) bool {
	c := &s.Cluster
	asks := func(spec *corev1.PodSpec) bool {
		hidden := slices.ContainsFunc(spec.ResourceClaims, func(ref corev1.PodResourceClaim) bool {
			return ref.ResourceClaimTemplateName != nil && !s.HasAll(KindResourceClaimTemplate) || ref.ResourceClaimName != nil && !s.HasAll(KindResourceClaim)
		})
		return hidden || requests(spec, class.Resource.Value) || requests(spec, resourcev1.ResourceDeviceClassPrefix+class.Name)
	}
	return slices.ContainsFunc(c.Workloads, func(w Workload) bool { return w.Namespace == namespace && asks(&w.Template.Spec) }) ||
		slices.ContainsFunc(c.Pods, func(p *corev1.Pod) bool { return p.Namespace == namespace && !Finished(p) && asks(&p.Spec) }) ||
		slices.ContainsFunc(c.Claims, func(k *resourcev1.ResourceClaim) bool {
			return k.Namespace == namespace && NamesClass(&k.Spec, class.Name)
		}) ||
		slices.ContainsFunc(c.ClaimTemplates, func(t *resourcev1.ResourceClaimTemplate) bool {
			return t.Namespace == namespace && NamesClass(&t.Spec.Spec, class.Name)
		})
}

// NamesClass reports whether any request of a claim, or any of its alternatives, is for that DeviceClass.
func NamesClass(claim *resourcev1.ResourceClaimSpec, class string) bool {
	return slices.ContainsFunc(claim.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
		return r.Exactly != nil && r.Exactly.DeviceClassName == class ||
			slices.ContainsFunc(r.FirstAvailable, func(o resourcev1.DeviceSubRequest) bool { return o.DeviceClassName == class })
	})
}

func requests(spec *corev1.PodSpec, resource string) bool {
	names := func(c corev1.Container) bool {
		limit := c.Resources.Limits[corev1.ResourceName(resource)]
		request := c.Resources.Requests[corev1.ResourceName(resource)]
		return !limit.IsZero() || !request.IsZero()
	}
	return slices.ContainsFunc(spec.Containers, names) || slices.ContainsFunc(spec.InitContainers, names)
}
