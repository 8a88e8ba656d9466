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

// A host is the room on one node once the rollout is over. What it does not
// list is unknown, and never runs out.
type host struct {
	// endless is set where an autoscaler adds such nodes.
	endless bool
	// closed is set on a node that takes no pod from another.
	closed bool
	// newTaints are those that it has got since the plan.
	newTaints []corev1.Taint

	// devices has an entry for each kind, and units how many of each there are.
	devices []allocation.Device
	units   []int64
	// taken counts the units in use, by the kinds that would have done as well.
	taken map[kindSet]int64
	// free is what is left of the other resources.
	free    map[string]int64
	tenants []*tenant
}

// A kindSet has a bit for each of a host's kinds of device.
type kindSet uint

// mostKinds bounds the sets that are searched. No GPU has as many MIG profiles.
const mostKinds = 10

// stock fills in the node's room. One that is not drained keeps what it advertises
// today, which is less than was predicted if a GPU or its advertiser has failed.
func (h *host) stock(seen rollout.Observed, group *allocation.Node, drained, slicesRead bool) {
	today := seen.Advertised()
	var devices []allocation.Device
	if group != nil {
		devices = group.Devices
	}
	for _, d := range devices {
		units := d.Units()
		switch {
		case drained:
		case slices.ContainsFunc(d.Resources, func(name string) bool { return today.Plugin[name] > 0 }):
			continue // Its allocatable has them.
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
	if len(h.devices) < mostKinds {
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

// available returns how much of an ask is left. DeviceClasses overlap, so for
// devices it is the least that is left of any set of kinds that includes the
// ask's, by Hall's theorem. No device is given to a particular pod.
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

// charge takes an amount of an ask, or gives it back if it is negative.
func (h *host) charge(a ask, amount int64) {
	if kinds := h.kindsFor(a); kinds != 0 {
		h.taken[kinds] += amount
	} else if _, listed := h.free[a.names[0]]; listed {
		h.free[a.names[0]] -= amount
	}
}

// keep records a pod that stays. It takes no more than there is.
func (h *host) keep(t *tenant) {
	for _, a := range t.asks {
		h.charge(a, min(a.amount, h.available(a)))
	}
	h.tenants = append(h.tenants, t)
}

// admit places a pod if there is room for it, and reports whether there was.
func (h *host) admit(t *tenant) bool {
	if h.endless {
		return true
	}
	if slices.ContainsFunc(t.asks, func(a ask) bool { return h.available(a) < a.amount }) ||
		slices.ContainsFunc(h.tenants, func(other *tenant) bool { return t.shuns(other) || other.shuns(t) }) {
		return false
	}
	h.tenants = append(h.tenants, t)
	fits := true
	for _, a := range t.asks {
		// Two of its asks may compete for one kind of device.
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
	if h.endless {
		return
	}
	last := len(h.tenants) - 1
	for _, a := range h.tenants[last].asks {
		h.charge(a, -a.amount)
	}
	h.tenants = h.tenants[:last]
}

// opensTo reports whether the scheduler would send a pod from another node here.
func (h *host) opensTo(p *corev1.Pod) bool {
	if h.closed || len(h.newTaints) == 0 {
		return !h.closed
	}
	placement := site.Placement{Tolerations: site.Fact[[]corev1.Toleration]{Value: p.Spec.Tolerations, Known: true}}
	return len(placement.Untolerated(h.newTaints)) == 0
}

// outOfService reports whether the node takes no new pods, other than for the time of its drain.
func outOfService(n *corev1.Node, drained bool) bool {
	journal, _ := rollout.ReadJournal(n) // A node whose journal cannot be read is not released.
	releases := drained && journal != nil && journal.Cordon == rollout.Ours
	notReady := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
	return !releases && (n.Spec.Unschedulable || notReady)
}
