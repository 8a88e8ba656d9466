package site

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// Requester returns a workload or a pod of the cluster that asks for a
// resource, as in "Job ml/train", or "" if none does.
func (c Cluster) Requester(resource string) string {
	return c.first(func(_ string, spec *corev1.PodSpec) bool { return requests(spec, resource) })
}

// first names the first workload or unfinished pod that is wanted, or returns "".
func (c Cluster) first(wanted func(namespace string, spec *corev1.PodSpec) bool) string {
	for _, w := range c.Workloads {
		if wanted(w.Namespace, &w.Template.Spec) {
			return w.String()
		}
	}
	for _, p := range c.Pods {
		if !Finished(p) && wanted(p.Namespace, &p.Spec) {
			return KindPod + " " + p.Namespace + "/" + p.Name
		}
	}
	return ""
}

// UserOf names a workload, a pod, a claim or a claim template of a namespace that asks for a DeviceClass, or returns "".
func (c Cluster) UserOf(namespace string, class DeviceClass) string {
	user := c.first(func(in string, spec *corev1.PodSpec) bool {
		return in == namespace && (requests(spec, class.Resource.Value) || requests(spec, resourcev1.ResourceDeviceClassPrefix+class.Name))
	})
	if user != "" {
		return user
	}
	for _, t := range c.ClaimTemplates {
		if t.Namespace == namespace && NamesClass(&t.Spec.Spec, class.Name) {
			return KindResourceClaimTemplate + " " + namespace + "/" + t.Name
		}
	}
	for _, k := range c.Claims {
		if k.Namespace == namespace && NamesClass(&k.Spec, class.Name) {
			return KindResourceClaim + " " + namespace + "/" + k.Name
		}
	}
	return ""
}

// MayUse reports whether a namespace asks for a DeviceClass, or has claims that the input does not show.
func (s *Site) MayUse(namespace string, class DeviceClass) bool {
	isHidden := func(ref corev1.PodResourceClaim) bool {
		return ref.ResourceClaimTemplateName != nil && !s.HasAll(KindResourceClaimTemplate) || ref.ResourceClaimName != nil && !s.HasAll(KindResourceClaim)
	}
	hides := func(in string, spec *corev1.PodSpec) bool {
		return in == namespace && slices.ContainsFunc(spec.ResourceClaims, isHidden)
	}
	return s.Cluster.UserOf(namespace, class) != "" || s.Cluster.first(hides) != ""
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

// ClosedClasses returns, in order, the DeviceClasses on whose devices a quota has the limit 0.
func ClosedClasses(hard corev1.ResourceList) (classes []string) {
	for key, limit := range hard {
		if class, ofClaims := strings.CutSuffix(string(key), corev1.ResourceClaimsPerClass); ofClaims && limit.IsZero() {
			classes = append(classes, class)
		}
	}
	slices.Sort(classes)
	return classes
}
