package site

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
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

func requests(spec *corev1.PodSpec, resource string) bool {
	names := func(c corev1.Container) bool {
		limit := c.Resources.Limits[corev1.ResourceName(resource)]
		request := c.Resources.Requests[corev1.ResourceName(resource)]
		return !limit.IsZero() || !request.IsZero()
	}
	return slices.ContainsFunc(spec.Containers, names) || slices.ContainsFunc(spec.InitContainers, names)
}
