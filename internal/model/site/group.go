package site

import (
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Group is the GPU nodes that are alike in all that allocation depends on,
// so that they are evaluated once.
type Group struct {
	// Names is empty for a pool that has no nodes yet, and for the one group
	// that stands for any GPU node where the input has neither nodes nor pools.
	Names []string
	// Seen is the first of the nodes. It is nil where no Node object was
	// given, and then what Labels does not list is unknown.
	Seen *Node
	// Pool is nil for nodes outside every pool.
	Pool *Pool

	Hardware Hardware
	// Labels are those that the GPU stack selects on or reports through.
	Labels map[string]string
	// Taints leave out those that come and go with a node's condition.
	Taints []corev1.Taint
	// Advertised is what the nodes really advertise, before any change.
	Advertised Advertised
}

// MaxGPUs bounds the number of GPUs that a label or a pool can claim for one node.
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
	// Geometry is the geometry that every GPU has today, if CutKnown.
	Geometry      gpu.Geometry
	GeometryKnown bool
}

// Advertised is what a node advertises.
type Advertised struct {
	// Plugin is by resource name.
	Plugin map[string]int `json:"plugin"`
	// DRA is by MIG profile, with "" for whole GPUs.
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
