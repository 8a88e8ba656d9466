package capacity

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A deviceName is a DRA device of NVIDIA's driver, which names each resource pool after its node.
type deviceName struct{ pool, device string }

// countAllocations charges each allocated device to its claim, once even if several claims share it.
func (c *counter) countAllocations() {
	nodeOfPool := map[string]*Node{}
	for _, n := range c.Nodes {
		nodeOfPool[n.Name] = n
		for _, slice := range n.ResourceSlices {
			nodeOfPool[slice.Spec.Pool.Name] = n
		}
	}
	taken := map[deviceName]bool{}
	for _, claim := range c.site.Cluster.Claims {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, r := range claim.Status.Allocation.Devices.Results {
			name := deviceName{r.Pool, r.Device}
			node := nodeOfPool[r.Pool]
			if node == nil || r.Driver != site.DRADriverName || ptr.Deref(r.AdminAccess, false) || taken[name] {
				continue
			}
			taken[name] = true
			c.stockOf(node, claim, r).hold(claim, c.users[claim])
		}
	}
	for _, n := range c.Nodes {
		c.countBlocked(n, taken)
	}
}

func (s *Stock) hold(claim *resourcev1.ResourceClaim, pods []*corev1.Pod) {
	if last := len(s.Holdings) - 1; last >= 0 && s.Holdings[last].Claim == claim {
		s.Holdings[last].Count++
		return
	}
	s.Holdings = append(s.Holdings, Holding{Namespace: claim.Namespace, Pods: pods, Claim: claim, Count: 1})
}

// stockOf finds an allocated device in the node's ResourceSlices. If it is not there, it goes by the request's class.
func (c *counter) stockOf(n *Node, claim *resourcev1.ResourceClaim, r resourcev1.DeviceRequestAllocationResult) *Stock {
	for _, slice := range n.ResourceSlices {
		for _, d := range slice.Spec.Devices {
			if d.Name == r.Device && isGPU(d) {
				return c.draStock(n, site.Attribute(d, "profile"))
			}
		}
	}
	request, _, _ := strings.Cut(r.Request, "/")
	spec := resourcev1.ResourceClaimSpec{}
	spec.Devices.Requests = slices.DeleteFunc(slices.Clone(claim.Spec.Devices.Requests), func(r resourcev1.DeviceRequest) bool { return r.Name != request })
	for _, ask := range c.asksOf(&spec) {
		if i := slices.IndexFunc(n.Stocks, func(s *Stock) bool { return s.Serves(ask) }); i >= 0 {
			return n.Stocks[i]
		}
	}
	for _, request := range spec.Devices.Requests {
		if request.Exactly != nil {
			return c.unpublishedStock(n, request.Exactly.DeviceClassName)
		}
	}
	return c.unpublishedStock(n, site.DRADriverName)
}

// unpublishedStock returns a Stock for the taken devices of a class, on a node that is not known to publish any.
func (c *counter) unpublishedStock(n *Node, class string) *Stock {
	if i := slices.IndexFunc(n.Stocks, func(s *Stock) bool { return s.Serves(Ask{Class: class}) }); i >= 0 {
		return n.Stocks[i]
	}
	name := cmp.Or(c.classes[class].Resource.Value, implicitResource(class))
	s := &Stock{Node: n, DRA: true, Names: []string{name}, Device: allocation.Device{Replicas: 1, DeviceClasses: []string{class}}}
	n.Stocks = append(n.Stocks, s)
	n.hasUnpublished = true
	return s
}

func isGPU(d resourcev1.Device) bool {
	kind := site.Attribute(d, "type")
	return kind == "gpu" || kind == "mig"
}

// A counterName is one counter of a GPU under dynamic MIG. Every partition that the GPU could have is then a device that draws on them.
type counterName struct{ set, counter string }

// countBlocked counts the devices that the allocated ones leave too little for.
func (c *counter) countBlocked(n *Node, taken map[deviceName]bool) {
	left := map[counterName]resource.Quantity{}
	for _, slice := range n.ResourceSlices {
		for _, set := range slice.Spec.SharedCounters {
			for name, counter := range set.Counters {
				left[counterName{set.Name, name}] = counter.Value.DeepCopy()
			}
		}
	}
	if len(left) == 0 {
		return
	}
	var others []resourcev1.Device
	for _, slice := range n.ResourceSlices {
		for _, d := range slice.Spec.Devices {
			if !taken[deviceName{slice.Spec.Pool.Name, d.Name}] {
				others = append(others, d)
				continue
			}
			for name, amount := range draws(d) {
				rest := left[name]
				rest.Sub(amount)
				left[name] = rest
			}
		}
	}
	for _, d := range others {
		for name, amount := range draws(d) {
			if isGPU(d) && amount.Cmp(left[name]) > 0 {
				c.draStock(n, site.Attribute(d, "profile")).Blocked++
				break
			}
		}
	}
}

func draws(d resourcev1.Device) map[counterName]resource.Quantity {
	all := map[counterName]resource.Quantity{}
	for _, set := range d.ConsumesCounters {
		for name, counter := range set.Counters {
			all[counterName{set.CounterSet, name}] = counter.Value
		}
	}
	return all
}

// Overlaps reports whether the node's free devices are alternatives, of which taking one blocks others.
func (n *Node) Overlaps() bool {
	return slices.ContainsFunc(n.ResourceSlices, func(s *resourcev1.ResourceSlice) bool { return len(s.Spec.SharedCounters) > 0 })
}
