package site

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// APIVersion is the apiVersion of the documents that gpufleet renders beside the chart values, and reads back.
const APIVersion = "gpufleet.dev/v1alpha1"

// The kinds of the documents that have APIVersion.
const (
	KindPools    = "Pools"
	KindOffering = "Offering"
)

// Advertiser is the component that tells Kubernetes about a node's GPUs.
type Advertiser string

// The advertisers. A pool has one of the first three.
const (
	DevicePlugin Advertiser = "device-plugin"
	DRA          Advertiser = "dra"
	External     Advertiser = "external"
	NoAdvertiser Advertiser = "none"
)

// Rollout is how a pool's nodes get a new GPU configuration.
type Rollout string

// The ways to roll out.
const (
	InPlace Rollout = "in-place"
	// Replace is for nodes that are created with their labels and never relabelled.
	Replace Rollout = "replace"
)

// Fleet is the part of a fleet that chart values cannot express.
type Fleet struct {
	Cluster string
	Pools   []*Pool
	Classes []Class

	// Versions are those of the charts, where a rendered folder has bare values, which cannot say them.
	Versions map[Chart]Fact[string]
	// Fence is nil unless the fleet declares one.
	Fence *FenceScope
}

// Pool returns the pool of that name, or nil.
func (f *Fleet) Pool(name string) *Pool {
	for _, p := range f.Pools {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// A Pool is a set of nodes that differ at most in their number of GPUs, and the labels and taints that they get.
type Pool struct {
	Name string
	Pos  diag.Pos
	// A pool has either Nodes or a Selector.
	Nodes      []string
	Selector   map[string]string
	Model      *gpu.Model
	Product    gpu.Product
	GPUs       GPUCounts
	Advertiser Advertiser
	// Platform is what the pool says that its External advertiser does. Nothing that gpufleet writes makes it so.
	Platform PlatformGPUs
	Rollout  Rollout
	Labels   map[string]string
	Taints   []corev1.Taint
	// StartupTaint is set if new nodes join with a taint that the controller removes.
	StartupTaint bool
}

// Selects reports whether the pool names the node or selects it. A selector matches only
// nodes that have a GPU, so that a broad selector cannot cause other nodes to be drained.
func (p *Pool) Selects(n *Node) bool {
	if len(p.Selector) > 0 {
		return n.HasGPU() && labels.SelectorFromValidatedSet(p.Selector).Matches(labels.Set(n.Labels))
	}
	return slices.Contains(p.Nodes, n.Name)
}

// A Class is a kind of device that users can ask for.
type Class struct {
	Name string
	Pos  diag.Pos
	// Resource is empty for a class that can be requested only through a ResourceClaim.
	Resource string
	Profile  string
	Sharing  SharingStrategy
	Pools    []string
}

// InPool returns n with the labels and taints that p gives it.
func (n *Node) InPool(p *Pool) *Node {
	moved := n.withoutPoolLabels()
	maps.Copy(moved.Labels, p.Labels)
	for key := range p.Labels {
		moved.labelPos[key] = p.Pos
	}
	SetPoolTaints(moved.Node, p.Taints)
	return moved
}

// OutOfPools returns n as it should be when no pool selects it. A node that gpufleet has
// managed returns to the device plugin with whole GPUs. A node that is still moving into its
// first pool gets its earlier labels back. Any other node is unchanged.
func (n *Node) OutOfPools() *Node {
	if before := n.labelsBeforeFirstMove(); before != nil {
		return n.restored(before)
	}
	if n.Labels[LabelPool] == "" && n.Labels[LabelDRA] == "" && n.Annotations[AnnotationJournal] == "" {
		return n
	}
	moved := n.withoutPoolLabels()
	SetPoolTaints(moved.Node, nil)
	moved.Labels[LabelDeployPlugin] = "true"
	if moved.Labels[LabelMIGConfig] != "" {
		moved.Labels[LabelMIGConfig] = AllDisabled
	}
	return moved
}

// withoutPoolLabels returns a copy of n without the labels of an earlier pool. LabelDeployPlugin
// and LabelMIGConfig stay, since removing them would not undo their effect.
func (n *Node) withoutPoolLabels() *Node {
	node := *n.Node
	node.Labels = cloneMap(n.Labels)
	node.Annotations = cloneMap(n.Annotations)
	delete(node.Labels, LabelPool)
	delete(node.Labels, LabelDRA)
	delete(node.Labels, LabelPluginConfig)
	return &Node{Node: &node, Pos: n.Pos, ResourceSlices: n.ResourceSlices, labelPos: cloneMap(n.labelPos)}
}

func cloneMap[V any](m map[string]V) map[string]V {
	clone := make(map[string]V, len(m))
	maps.Copy(clone, m)
	return clone
}
