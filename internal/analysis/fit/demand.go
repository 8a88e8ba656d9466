package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A demand contains every part of a pod that decides where it can run. Pods with
// equal demands get the same verdict.
type demand struct {
	NodeName    string
	Selector    map[string]string
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// GetsTolerations is set if admission adds a toleration for each extended resource.
	GetsTolerations bool
	// Requests are the totals for the whole pod, sorted by name.
	Requests []request
	Claims   []claim
	// Together lists the device plugin resources of each container that requests more than one.
	Together [][]string
	// Runtime is the warning for a node without GPUs, if the pod may get NVIDIA's runtime there.
	Runtime string

	// RuntimeClass names a RuntimeClass that is not in the input and may still add tolerations to the pod.
	RuntimeClass string
	// Unlisted are the resources that no node has, but that the pod's custom scheduler may understand.
	Unlisted []string

	// Podless is set for a claim that is evaluated without a pod.
	Podless bool
	// MoreFilters is set if the scheduler may rule out nodes by something that a demand leaves out.
	MoreFilters bool

	// Quotas are the indices of the quotas that cover the pod. Limits matter only to quotas.
	Quotas []int
	Limits map[string]int64
	// Stored is set if the pod exists, so that a quota can refuse only the claims that are yet to be made for it.
	Stored bool

	// abandoned is closed once the caller no longer waits for the verdict.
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
	d.GetsTolerations = c.addsTolerations
	d.MoreFilters = hasMoreFilters(spec)
	pod := defaulted(spec)
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	total := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(total)) {
		r := request{Name: string(name), Amount: amount(name, total[name])}
		for i := range containers {
			r.Largest = max(r.Largest, amount(name, containers[i].Resources.Requests[name]))
		}
		if r.Amount > 0 {
			if site.HasOwnScheduler(spec) && c.unlisted(r) {
				d.Unlisted = append(d.Unlisted, r.Name)
			} else {
				d.Requests = append(d.Requests, r)
			}
		}
		d.admit(r.Name)
	}
	for i := range containers {
		if names := pluginResources(containers[i].Resources.Requests); len(names) > 1 {
			d.Together = append(d.Together, names)
		}
	}
	if len(d.Quotas) > 0 {
		d.Limits = amounts(podresource.PodLimits(pod, podresource.PodResourcesOptions{}))
	}
	// Admission merges in the RuntimeClass and sets the priority, so a pod with a priority is already merged.
	if spec.RuntimeClassName != nil && spec.Priority == nil && !site.HasNVIDIARuntime(spec) {
		d.RuntimeClass = *spec.RuntimeClassName
	}
	asked, named := total[gpu.Resource]
	if site.HasNVIDIARuntime(spec) {
		d.Runtime = "may land on a node without GPUs, where the runtime " + *spec.RuntimeClassName + " cannot start it"
	} else if named && asked.IsZero() {
		d.Runtime = "may land on a node without GPUs, and fails there if naming " + gpu.Resource + ", even as 0, gets it NVIDIA's runtime"
	}
	return d
}

// admit adds the toleration that a pod gets for requesting a resource, if any.
func (d *demand) admit(resource string) {
	if d.GetsTolerations && isExtended(resource) {
		d.Tolerations = append(d.Tolerations, corev1.Toleration{Key: resource, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
}

func hasMoreFilters(spec *corev1.PodSpec) bool {
	followsPods := spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil)
	hasVolume := slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
	return followsPods || hasVolume || len(spec.TopologySpreadConstraints) > 0 || site.HasOwnScheduler(spec)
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

// defaulted returns a pod with the spec's resources as the API server would store
// them: a missing request defaults to the limit. Pod templates are not defaulted.
func defaulted(spec *corev1.PodSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: withRequests(spec.InitContainers), Containers: withRequests(spec.Containers), Overhead: spec.Overhead,
	}}
	if spec.Resources != nil {
		// A pod-level limit becomes the request only if no container requests the resource.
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

// maxAmount caps every amount, so that none overflows.
const maxAmount = room.MaxAmount

func amount(name corev1.ResourceName, q resource.Quantity) int64 { return room.Amount(name, q) }

func amounts(list corev1.ResourceList) map[string]int64 {
	all := make(map[string]int64, len(list))
	for name, q := range list {
		all[string(name)] = amount(name, q)
	}
	return all
}
