package accept

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	podresource "k8s.io/component-helpers/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Obstacle says why the probe cannot be tried on the cluster as it is, or returns "". The scheduler's message is no
// help: it is the same for a device that is in use and for one that the scheduler cannot allocate at all.
func (p Probe) Obstacle(s *site.Site) string {
	members := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *site.Node) bool {
		return !selects(p.selector, n) || n.Labels[corev1.LabelArchStable] != p.Arch
	})
	if len(members) == 0 {
		return "the pool has no nodes"
	}
	usable := slices.DeleteFunc(members, p.cannotRunOn)
	if len(usable) == 0 {
		return "every node is cordoned, not Ready, or has a taint that is not the pool's"
	}
	free := p.freeByPlugin
	if p.dra {
		free = p.freeByDRA
	}
	if !slices.ContainsFunc(usable, free(&site.Cluster{})) {
		return "no node that is in service advertises the class"
	}
	if !slices.ContainsFunc(usable, free(&s.Cluster)) {
		return "no device is free"
	}
	return ""
}

func (p Probe) cannotRunOn(n *site.Node) bool {
	placement := site.Placement{Tolerations: site.Fact[[]corev1.Toleration]{Value: p.tolerations, Known: true}}
	return n.Spec.Unschedulable || len(placement.Untolerated(n.Spec.Taints)) > 0 || site.NotReady(n.Node)
}

func (p Probe) freeByPlugin(c *site.Cluster) func(*site.Node) bool {
	name := corev1.ResourceName(p.Resource)
	used := map[string]int64{}
	for _, pod := range c.Pods {
		if !site.Finished(pod) {
			request := podresource.PodRequests(pod, podresource.PodResourcesOptions{})[name]
			used[pod.Spec.NodeName] += request.Value()
		}
	}
	return func(n *site.Node) bool {
		allocatable := n.Status.Allocatable[name]
		return allocatable.Value() > used[n.Name]
	}
}

func (p Probe) freeByDRA(c *site.Cluster) func(*site.Node) bool {
	type device struct{ pool, name string }
	taken := map[device]bool{}
	for _, claim := range c.Claims {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, r := range claim.Status.Allocation.Devices.Results {
			onlyMonitors := r.AdminAccess != nil && *r.AdminAccess
			if r.Driver == site.DRADriverName && !onlyMonitors {
				taken[device{r.Pool, r.Device}] = true
			}
		}
	}
	return func(n *site.Node) bool {
		var rest []*resourcev1.ResourceSlice
		for _, s := range n.ResourceSlices {
			left := &resourcev1.ResourceSlice{Spec: s.Spec}
			left.Spec.Devices = slices.DeleteFunc(slices.Clone(s.Spec.Devices), func(d resourcev1.Device) bool {
				return taken[device{s.Spec.Pool.Name, d.Name}]
			})
			rest = append(rest, left)
		}
		return site.DRADevices(rest)[p.profile] > 0
	}
}
