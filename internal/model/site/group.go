package site

import (
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Group is a set of GPU nodes that are identical in everything that affects allocation, so that they are evaluated once.
type Group struct {
	// Names is empty for a number of GPUs that a pool allows and none of its nodes has yet. It is also empty for the single group
	// that represents any GPU node when the input has neither nodes nor pools.
	Names []string
	// Seen is the first of the nodes. It is nil if the input has no Node object, and a label that is not in Labels is then unknown.
	Seen *Node
	// Pool is nil for nodes outside every pool.
	Pool *Pool

	Hardware Hardware
	// Labels are the node labels that the GPU stack selects on or reports through.
	Labels map[string]string
	// Taints are the nodes' taints, without those that come and go with a node's condition.
	Taints []corev1.Taint
	// Advertised is what the nodes really advertise, before any change.
	Advertised Advertised
}

// MaxGPUs limits the number of GPUs that a label or a pool can declare for one node.
const MaxGPUs = 256

// Hardware is the GPUs of one node.
type Hardware struct {
	// Model is nil for a GPU that is unknown, or not in the catalogue.
	Model   *gpu.Model
	Product gpu.Product
	// Reported is the product as the node names it, or "" where it does not.
	Reported string
	// GPUs is 0 where it is unknown.
	GPUs int
	// Geometry is the current geometry of every GPU. It is valid only if GeometryKnown is set.
	Geometry      gpu.Geometry
	GeometryKnown bool
	// MIGDevices are the MIG devices that the node shows today, on all its GPUs together.
	MIGDevices gpu.Geometry
	Platform   PlatformGPUs
}

// Contradicts reports whether the GPUs are known to be others than the pool declares.
func (hw Hardware) Contradicts(p *Pool) bool {
	return hw.Model != nil && hw.Model != p.Model && !p.Product.Is(hw.Reported)
}

// Advertised counts the devices that a node offers.
type Advertised struct {
	// Plugin counts the device plugin's devices by resource name.
	Plugin map[string]int `json:"plugin"`
	// DRA counts the DRA driver's devices by MIG profile, with "" for whole GPUs.
	DRA map[string]int `json:"dra"`
}

// Pos returns where the group is declared, or else where its first node is.
func (g *Group) Pos() diag.Pos {
	switch {
	case g.Pool != nil:
		return g.Pool.Pos
	case g.Seen != nil:
		return g.Seen.Pos
	}
	return diag.Pos{}
}

// LabelNote quotes one of the group's labels.
func (g *Group) LabelNote(key string) diag.Note {
	pos := g.Pos()
	if g.Seen != nil {
		pos = g.Seen.LabelPos(key)
	}
	return diag.Notef(pos, "label %s=%s", key, g.Labels[key])
}

// Label returns the value of a label, and whether the nodes have it.
func (g *Group) Label(key string) (string, Truth) {
	if value, has := g.Labels[key]; has {
		return value, Yes
	}
	if g.Seen != nil || g.Pool != nil && (key == LabelDRA || key == LabelPluginConfig) {
		return "", No
	}
	return "", Unknown
}
