package plan

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A host tracks the free room on one node once the rollout is over. A resource that it
// does not list is unknown, and is treated as unlimited.
type host struct {
	// unlimited is set if an autoscaler adds more such nodes.
	unlimited bool
	// closed is set on a node that accepts no pods from other nodes.
	closed bool
	// newTaints are the taints that the node has gained since the plan was made.
	newTaints []corev1.Taint

	// devices has an entry for each kind of device, and units has the count of each.
	devices []allocation.Device
	units   []int64
	// taken counts the units in use, keyed by the set of kinds that could have met the request.
	taken map[kindSet]int64
	// free is what is left of the other resources.
	free       map[string]int64
	footprints []*footprint
}

// A kindSet has a bit for each of a host's kinds of device.
type kindSet uint

// maxKinds bounds the sets that are searched. No GPU has that many MIG profiles.
const maxKinds = 10

// addCapacity fills in the node's devices and resources. A node that is not drained keeps what
// it advertises today, which is less than predicted if a GPU or its advertiser has failed.
func (h *host) addCapacity(seen rollout.Observed, group *allocation.Node, drained, slicesRead bool) {
	today := seen.Advertised()
	var devices []allocation.Device
	if group != nil {
		devices = group.Devices
	}
	for _, d := range devices {
		if drained {
			h.addKind(d, d.Units())
			continue
		}
		units := d.Units()
		switch {
		case slices.ContainsFunc(d.Resources, func(name string) bool { return today.Plugin[name] > 0 }):
			continue // They are counted from the allocatable below.
		case group.Advertiser == site.DRA && (slicesRead || len(today.DRA) > 0):
			units = today.DRA[d.Profile]
		case group.Advertiser != site.DRA && len(seen.Node.Status.Allocatable) > 0:
			units = 0
		}
		h.addKind(d, units)
	}
	for name, quantity := range seen.Node.Status.Allocatable {
		replaced := drained && site.IsPluginResource(string(name))
		if !replaced && !quantity.IsZero() {
			h.free[string(name)] = amountOf(name, quantity)
		}
	}
}

func (h *host) addKind(d allocation.Device, units int) {
	if len(h.devices) < maxKinds {
		h.devices = append(h.devices, d)
		h.units = append(h.units, int64(units))
	}
}

// kindsFor returns the kinds of device that meet an ask.
func (h *host) kindsFor(a ask) kindSet {
	var kinds kindSet
	for i, d := range h.devices {
		named := slices.ContainsFunc(a.names, func(name string) bool {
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
func (h *host) available(a ask) int64 {
	kinds := h.kindsFor(a)
	if kinds == 0 {
		if free, listed := h.free[a.names[0]]; listed {
			return free
		}
		return math.MaxInt64
	}
	least := int64(math.MaxInt64)
	for set := kinds; set < 1<<len(h.devices); set = (set + 1) | kinds {
		var left int64
		for i, units := range h.units {
			if set&(1<<i) != 0 {
				left += units
			}
		}
		for within, taken := range h.taken {
			if within&^set == 0 {
				left -= taken
			}
		}
		least = min(least, left)
	}
	return least
}

// charge uses up an amount of what an ask needs. A negative amount frees it.
func (h *host) charge(a ask, amount int64) {
	if kinds := h.kindsFor(a); kinds != 0 {
		h.taken[kinds] += amount
	} else if _, listed := h.free[a.names[0]]; listed {
		h.free[a.names[0]] -= amount
	}
}

// keep records a pod that stays on the node. It never charges more than is available.
func (h *host) keep(t *footprint) {
	for _, a := range t.asks {
		h.charge(a, min(a.amount, h.available(a)))
	}
	h.footprints = append(h.footprints, t)
}

// admit places a pod if there is room for it, and reports whether there was.
func (h *host) admit(t *footprint) bool {
	if h.unlimited {
		return true
	}
	if slices.ContainsFunc(t.asks, func(a ask) bool { return h.available(a) < a.amount }) ||
		slices.ContainsFunc(h.footprints, func(other *footprint) bool { return t.avoids(other) || other.avoids(t) }) {
		return false
	}
	h.footprints = append(h.footprints, t)
	fits := true
	for _, a := range t.asks {
		// Two asks of the same pod may compete for one kind of device.
		fits = fits && h.available(a) >= a.amount
		h.charge(a, a.amount)
	}
	if !fits {
		h.dismissLast()
	}
	return fits
}

// dismissLast undoes the last admit.
func (h *host) dismissLast() {
	if h.unlimited {
		return
	}
	last := len(h.footprints) - 1
	for _, a := range h.footprints[last].asks {
		h.charge(a, -a.amount)
	}
	h.footprints = h.footprints[:last]
}

// accepts reports whether the scheduler would send a pod from another node here.
func (h *host) accepts(p *corev1.Pod) bool {
	if h.closed {
		return false
	}
	if len(h.newTaints) == 0 {
		return true
	}
	placement := site.Placement{Tolerations: site.Fact[[]corev1.Toleration]{Value: p.Spec.Tolerations, Known: true}}
	return len(placement.Untolerated(h.newTaints)) == 0
}

// outOfService reports whether the node is cordoned or NotReady, unless the rollout cordoned it and will uncordon it.
func outOfService(n *corev1.Node, drained bool) bool {
	journal, _ := rollout.ReadJournal(n) // A node whose journal cannot be read is not uncordoned.
	willUncordon := drained && journal != nil && journal.Cordon == rollout.Ours
	return !willUncordon && (n.Spec.Unschedulable || site.NotReady(n))
}
