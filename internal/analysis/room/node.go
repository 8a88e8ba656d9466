// Package room counts what is left on a node beside its pods: resources, devices and pod
// slots. plan asks it where evicted pods could go, and fit why a pod has no node yet.
package room

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Node tracks the free room on one node. A resource that it does not list is unknown, and is treated as unlimited.
type Node struct {
	// devices has an entry for each kind of device, and units has the count of each.
	devices []allocation.Device
	units   []int64
	// taken counts the units in use, keyed by the set of kinds that could have met the request.
	taken map[kindSet]int64
	// free is what is left of the other resources. It is negative where pods have more than the node does now.
	free map[string]int64
	pods []*Footprint
}

// A kindSet has a bit for each of a Node's kinds of device.
type kindSet uint

// maxKinds bounds the sets that are searched. No GPU has that many MIG profiles.
const maxKinds = 10

// NewNode returns the room on a node that has those resources, less what the pods that its input omits request.
func NewNode(object *corev1.Node, allocatable corev1.ResourceList) *Node {
	n := &Node{taken: map[kindSet]int64{}, free: make(map[string]int64, len(allocatable))}
	omitted := site.OmittedRequests(object)
	for name, quantity := range allocatable {
		n.free[string(name)] = Amount(name, quantity) - Amount(name, omitted[name])
	}
	return n
}

// AddKind adds units of one kind of device. It must come before any pod.
func (n *Node) AddKind(d allocation.Device, units int) {
	if len(n.devices) < maxKinds {
		n.devices = append(n.devices, d)
		n.units = append(n.units, int64(units))
	}
}

// Pods returns the pods on the node, in a slice that the caller must not modify.
func (n *Node) Pods() []*Footprint { return n.pods }

// kindsFor returns the kinds of device that meet an ask.
func (n *Node) kindsFor(a Ask) kindSet {
	var kinds kindSet
	for i, d := range n.devices {
		named := slices.ContainsFunc(a.Names, func(name string) bool {
			class, isClass := strings.CutPrefix(name, resourcev1.ResourceDeviceClassPrefix)
			return slices.Contains(d.Resources, name) || isClass && slices.Contains(d.DeviceClasses, class)
		})
		if named && d.Matches(a.selectors) != site.No {
			kinds |= 1 << i
		}
	}
	return kinds
}

// available returns how much is left for an ask. DeviceClasses overlap, so for devices
// it is the minimum left in any set of kinds that includes the ask's kinds, by
// Hall's theorem. Devices are never assigned to particular pods.
func (n *Node) available(a Ask) int64 {
	kinds := n.kindsFor(a)
	if kinds == 0 {
		if free, listed := n.free[a.Names[0]]; listed {
			return free
		}
		return math.MaxInt64
	}
	least := int64(math.MaxInt64)
	for set := kinds; set < 1<<len(n.devices); set = (set + 1) | kinds {
		var left int64
		for i, units := range n.units {
			if set&(1<<i) != 0 {
				left += units
			}
		}
		for within, taken := range n.taken {
			if within&^set == 0 {
				left -= taken
			}
		}
		least = min(least, left)
	}
	return least
}

// charge uses up an amount of what an ask needs. A negative amount frees it.
func (n *Node) charge(a Ask, amount int64) {
	if kinds := n.kindsFor(a); kinds != 0 {
		n.taken[kinds] += amount
	} else if _, listed := n.free[a.Names[0]]; listed {
		n.free[a.Names[0]] -= amount
	}
}

// Keep records a pod that is on the node, whether or not there is room for it.
func (n *Node) Keep(f *Footprint) {
	for _, a := range f.Asks {
		if n.kindsFor(a) == 0 {
			n.charge(a, a.Amount)
		} else {
			// One kind that is overdrawn would take from every set that includes it.
			n.charge(a, min(a.Amount, n.available(a)))
		}
	}
	n.pods = append(n.pods, f)
}

// Release takes a pod off the node.
func (n *Node) Release(f *Footprint) {
	n.pods = slices.DeleteFunc(n.pods, func(other *Footprint) bool { return other == f })
	for _, a := range f.Asks {
		n.charge(a, -a.Amount)
	}
	if len(n.devices) == 0 {
		return
	}
	// Keep may have charged less than the pod asks for, so the devices are counted again.
	clear(n.taken)
	for _, other := range n.pods {
		for _, a := range other.Asks {
			if n.kindsFor(a) != 0 {
				n.charge(a, min(a.Amount, n.available(a)))
			}
		}
	}
}

// A Shortage is an Ask for which only Free is left.
type Shortage struct {
	Ask
	Free int64
}

// Shortages returns the pod's asks for which too little is left.
func (n *Node) Shortages(f *Footprint) []Shortage {
	var short []Shortage
	var charged []Ask
	for _, a := range f.Asks {
		if free := n.available(a); free < a.Amount {
			short = append(short, Shortage{a, free})
		} else if n.kindsFor(a) != 0 {
			// Two asks of the same pod may compete for one kind of device.
			n.charge(a, a.Amount)
			charged = append(charged, a)
		}
	}
	for _, a := range charged {
		n.charge(a, -a.Amount)
	}
	return short
}

// TooFull reports whether one of the pod's asks alone is more than is left. It is much faster than Shortages.
func (n *Node) TooFull(f *Footprint) bool {
	return slices.ContainsFunc(f.Asks, func(a Ask) bool { return n.available(a) < a.Amount })
}

// Share returns the most that an Ask could gain if the pod left the node.
func (n *Node) Share(f *Footprint, wanted Ask) int64 {
	var share int64
	isDevice := n.kindsFor(wanted) != 0
	for _, a := range f.Asks {
		if isDevice && n.kindsFor(a) != 0 || a.Names[0] == wanted.Names[0] {
			share += a.Amount
		}
	}
	return share
}

// Admit places a pod if there is room for it, and reports whether there was.
func (n *Node) Admit(f *Footprint) bool {
	if n.TooFull(f) || len(n.Shortages(f)) > 0 || slices.ContainsFunc(n.pods, f.Repels) {
		return false
	}
	for _, a := range f.Asks {
		n.charge(a, a.Amount)
	}
	n.pods = append(n.pods, f)
	return true
}

// DismissLast undoes the last Admit.
func (n *Node) DismissLast() {
	last := len(n.pods) - 1
	for _, a := range n.pods[last].Asks {
		n.charge(a, -a.Amount)
	}
	n.pods = n.pods[:last]
}
