package fit

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"gpufleet.dev/gpufleet/internal/site"
)

// A demand is all of a pod that decides where it can run. Pods with equal
// demands are alike.
type demand struct {
	NodeName    string
	Selector    map[string]string
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// Requests are the whole pod's, sorted by name.
	Requests []request
	Claims   []deviceRequest
}

// A request is an amount of one resource, in the scheduler's unit for it.
type request struct {
	Name   string
	Amount int64
	// Largest is the most that one container asks for.
	Largest int64
}

func (c catalog) demandOf(namespace string, spec *corev1.PodSpec) *demand {
	d := &demand{
		NodeName: spec.NodeName, Selector: spec.NodeSelector, Tolerations: spec.Tolerations,
		Claims: c.deviceRequests(namespace, spec),
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		d.Affinity = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	pod := defaulted(spec)
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	total := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(total)) {
		r := request{Name: string(name), Amount: amount(name, total[name])}
		for i := range containers {
			r.Largest = max(r.Largest, amount(name, containers[i].Resources.Requests[name]))
		}
		if r.Amount > 0 {
			d.Requests = append(d.Requests, r)
		}
	}
	return d
}

// Requests returns what the scheduler reserves for a pod with that spec.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	return podresource.PodRequests(defaulted(spec), podresource.PodResourcesOptions{})
}

// defaulted returns a pod with the spec's resources as the API server would
// store them: a limit stands in for a missing request. Templates lack that.
func defaulted(spec *corev1.PodSpec) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: withRequests(spec.InitContainers), Containers: withRequests(spec.Containers),
		Overhead: spec.Overhead, Resources: spec.Resources,
	}}
}

func withRequests(containers []corev1.Container) []corev1.Container {
	filled := make([]corev1.Container, len(containers))
	for i := range containers {
		requests := corev1.ResourceList{}
		maps.Copy(requests, containers[i].Resources.Limits)
		maps.Copy(requests, containers[i].Resources.Requests)
		filled[i].RestartPolicy, filled[i].Resources.Requests = containers[i].RestartPolicy, requests
	}
	return filled
}

func amount(name corev1.ResourceName, q resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return q.MilliValue()
	}
	return q.Value()
}

func (d *demand) key() string {
	key, _ := json.Marshal(d) // strings and numbers always encode
	return string(key)
}

func (d *demand) placement() site.Placement {
	p := site.Placement{
		Selector:    site.Fact[map[string]string]{Value: d.Selector, Known: true},
		Affinity:    site.Fact[*corev1.NodeSelector]{Value: d.Affinity, Known: true},
		Tolerations: site.Fact[[]corev1.Toleration]{Value: d.Tolerations, Known: true},
	}
	if d.NodeName != "" {
		return p.Selecting(site.NameLabel, d.NodeName)
	}
	return p
}

// mismatch is the reason of the nodes that the placement does not select.
func (d *demand) mismatch() string {
	if d.NodeName != "" && len(d.Selector) == 0 && d.Affinity == nil {
		return "not the node that it names"
	}
	return "node selector or affinity does not match"
}

// untolerated names the first taint that keeps the pod off. A pod that names
// its node passes by the scheduler, and so by NoSchedule.
func (d *demand) untolerated(taints []corev1.Taint) string {
	if len(taints) == 0 {
		return ""
	}
	for _, t := range d.placement().Untolerated(taints) {
		if d.NodeName == "" || t.Effect == corev1.TaintEffectNoExecute {
			return "taint " + t.ToString() + " is not tolerated"
		}
	}
	return ""
}
