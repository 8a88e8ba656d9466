package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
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
	Claims   []claim
	// Together holds the plugin's resources of each container that asks for several.
	Together [][]string
	// Runtime is the warning for a node without GPUs, if the pod may get NVIDIA's runtime there.
	Runtime string

	// RuntimeClass is set where one that the input does not show may yet give the pod tolerations.
	RuntimeClass string
	// Unlisted are the resources that no node has, and that a scheduler of its own may count.
	Unlisted []string

	// Podless is set for a claim that is judged by itself.
	Podless bool

	// Quotas are the indices of those that cover the pod, and Limits count only there.
	Quotas []int
	Limits map[string]int64

	// abandoned is closed once nobody waits for the verdict.
	abandoned signal
}

// A request is an amount of one resource, in the scheduler's unit for it.
type request struct {
	Name   string
	Amount int64
	// Largest is the most that one container asks for.
	Largest int64
}

func (c *catalog) demandOf(namespace string, spec *corev1.PodSpec, claims []claim) *demand {
	d := &demand{
		NodeName: spec.NodeName, Selector: spec.NodeSelector, Tolerations: slices.Clip(spec.Tolerations),
		Podless: len(spec.Containers) == 0 && len(claims) > 0, Claims: claims, Quotas: c.quotasOver(namespace, spec),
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
		switch {
		case r.Amount <= 0:
		case site.HasOwnScheduler(spec) && c.unlisted(r):
			d.Unlisted = append(d.Unlisted, r.Name)
		default:
			d.Requests = append(d.Requests, r)
		}
		if c.addsTolerations && isExtended(r.Name) {
			d.Tolerations = append(d.Tolerations, corev1.Toleration{Key: r.Name, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	for i := range containers {
		if names := pluginResources(containers[i].Resources.Requests); len(names) > 1 {
			d.Together = append(d.Together, names)
		}
	}
	if len(d.Quotas) > 0 {
		d.Limits = amounts(podresource.PodLimits(pod, podresource.PodResourcesOptions{}))
	}
	// Admission merges a RuntimeClass into a pod, and also gives it a priority.
	if spec.RuntimeClassName != nil && spec.Priority == nil && !site.HasNVIDIARuntime(spec) {
		d.RuntimeClass = *spec.RuntimeClassName
	}
	if none, named := total[gpu.Resource]; site.HasNVIDIARuntime(spec) {
		d.Runtime = "may land on a node without GPUs, where the runtime " + *spec.RuntimeClassName + " cannot start it"
	} else if named && none.IsZero() {
		d.Runtime = "may land on a node without GPUs, and fails there if naming " + gpu.Resource + ", even as 0, gets it NVIDIA's runtime"
	}
	return d
}

func pluginResources(list corev1.ResourceList) []string {
	var names []string
	for name, q := range list {
		if site.IsPluginResource(string(name)) && !q.IsZero() {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	return names
}

// Requests returns what the scheduler reserves for a pod with that spec.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	return podresource.PodRequests(defaulted(spec), podresource.PodResourcesOptions{})
}

// defaulted returns a pod with the spec's resources as the API server would
// store them: a limit stands in for a missing request. Templates lack that.
func defaulted(spec *corev1.PodSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: withRequests(spec.InitContainers), Containers: withRequests(spec.Containers), Overhead: spec.Overhead,
	}}
	if spec.Resources != nil {
		// The pod's own limit stands in only where no container asks for the resource.
		requests := overlaid(spec.Resources.Limits, nil)
		for name := range podresource.AggregateContainerRequests(pod, podresource.PodResourcesOptions{}) {
			delete(requests, name)
		}
		pod.Spec.Resources = &corev1.ResourceRequirements{Limits: spec.Resources.Limits, Requests: overlaid(requests, spec.Resources.Requests)}
	}
	return pod
}

func withRequests(containers []corev1.Container) []corev1.Container {
	filled := make([]corev1.Container, len(containers))
	for i := range containers {
		given := &containers[i].Resources
		filled[i].RestartPolicy = containers[i].RestartPolicy
		filled[i].Resources = corev1.ResourceRequirements{Limits: given.Limits, Requests: overlaid(given.Limits, given.Requests)}
	}
	return filled
}

func overlaid(under, over corev1.ResourceList) corev1.ResourceList {
	list := corev1.ResourceList{}
	maps.Copy(list, under)
	maps.Copy(list, over)
	return list
}

// mostAmount stands for any amount beyond it, so that none wraps around.
const mostAmount = 1 << 60

func amount(name corev1.ResourceName, q resource.Quantity) int64 {
	switch rough := q.AsApproximateFloat64(); {
	case rough >= mostAmount, name == corev1.ResourceCPU && rough*1000 >= mostAmount:
		return mostAmount
	case name == corev1.ResourceCPU:
		return q.MilliValue()
	}
	return q.Value()
}

func amounts(list corev1.ResourceList) map[string]int64 {
	all := make(map[string]int64, len(list))
	for name, q := range list {
		all[string(name)] = amount(name, q)
	}
	return all
}
