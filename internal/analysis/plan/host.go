package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A host is one node once the rollout is over.
type host struct {
	// closed is set on a node that accepts no pods from other nodes.
	closed bool
	// newTaints are the taints that the node has gained since the plan was made.
	newTaints []corev1.Taint
	// room is nil if an autoscaler adds any number of such nodes, or if the node is gone.
	room *room.Node

	// shape is set on a node that a template adds after the plan was made. joined is its Node, if it is there already.
	shape  *site.Shape
	joined *corev1.Node
	// growth is set on a node that is added for its first pod, and takes cost out of the template's limits.
	growth *growth
	cost   map[corev1.ResourceName]int64
}

// roomOn returns the node's devices and resources. A node that is not drained keeps what
// it advertises today, which is less than predicted if a GPU or its advertiser has failed.
func roomOn(seen rollout.Observed, group *allocation.Node, drained, slicesRead bool) *room.Node {
	allocatable := maps.Clone(seen.Node.Status.Allocatable)
	maps.DeleteFunc(allocatable, func(name corev1.ResourceName, q resource.Quantity) bool {
		return q.IsZero() || drained && site.IsPluginResource(string(name))
	})
	n := room.NewNode(seen.Node, allocatable)
	today := seen.Advertised()
	var devices []allocation.Device
	if group != nil {
		devices = group.Devices
	}
	for _, d := range devices {
		if drained {
			n.AddKind(d, d.Units())
			continue
		}
		units := d.Units()
		switch {
		case slices.ContainsFunc(d.Resources, func(name string) bool { return today.Plugin[name] > 0 }):
			continue // They are counted from the allocatable.
		case group.Advertiser == site.DRA && (slicesRead || len(today.DRA) > 0):
			units = today.DRA[d.Profile]
		case group.Advertiser != site.DRA && len(seen.Node.Status.Allocatable) > 0:
			units = 0
		}
		n.AddKind(d, units)
	}
	return n
}

// admit places a pod if there is room for it, and reports whether there was.
func (h *host) admit(f *room.Footprint) bool {
	if h.room == nil {
		return true
	}
	admitted := h.room.Admit(f)
	if admitted && h.growth != nil && len(h.room.Pods()) == 1 {
		h.growth.add(h)
	}
	return admitted
}

// dismissLast undoes the last admit.
func (h *host) dismissLast() {
	if h.room == nil {
		return
	}
	h.room.DismissLast()
	if h.growth != nil && len(h.room.Pods()) == 0 {
		h.growth.dropLast()
	}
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
