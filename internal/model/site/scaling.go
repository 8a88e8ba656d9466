package site

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Scaling is what the input shows of the cluster's autoscalers, and of the nodes that do not exist yet.
type Scaling struct {
	Templates []*NodeTemplate
	// Overlays are in the order in which they win.
	Overlays []*NodeOverlay
	// AllOverlays is set if the input lists the cluster's NodeOverlays, so that there are no others.
	AllOverlays bool
	// Evidence has an entry for each autoscaler that the input shows to run in the cluster.
	Evidence map[Autoscaler]diag.Note
	// Unlisted has an entry for each autoscaler that may have templates besides Templates.
	Unlisted []UnlistedTemplates
}

// An Autoscaler adds nodes for the pods that wait.
type Autoscaler string

// The autoscalers, as a message names them.
const (
	Karpenter         Autoscaler = "Karpenter"
	ClusterAutoscaler Autoscaler = "the cluster autoscaler"
)

// UnlistedTemplates stands for the templates of an autoscaler that the input may lack.
type UnlistedTemplates struct {
	Autoscaler Autoscaler
	// Input names what would list them, and completes "add ...". It is "" if the autoscaler makes groups of its own.
	Input string
	// WithoutGPUs is set if the input lists all those that have GPUs.
	WithoutGPUs bool
}

// MayAddGPUs reports whether an autoscaler may add a node with GPUs.
func (s Scaling) MayAddGPUs() bool {
	return slices.ContainsFunc(s.Templates, (*NodeTemplate).MayHaveGPUs) ||
		slices.ContainsFunc(s.Unlisted, func(u UnlistedTemplates) bool { return !u.WithoutGPUs })
}

// DescribesGPUNodes reports whether the user gave a template whose nodes may have GPUs. Like a Node, it says what the cluster's GPU nodes are.
func (s Scaling) DescribesGPUNodes() bool {
	return slices.ContainsFunc(s.Templates, func(t *NodeTemplate) bool { return !t.FromDirectory && t.MayHaveGPUs() })
}

// TemplateOf returns the template that a node was created from, or nil.
func (s Scaling) TemplateOf(n *Node) *NodeTemplate {
	for _, t := range s.Templates {
		if t.Made(n) {
			return t
		}
	}
	return nil
}

// A Provider is the part of an autoscaler that knows one platform. It decides the labels, tags and annotations that are read.
type Provider string

// The providers. AWS and Azure are Karpenter's too.
const (
	// AWS is, to the cluster autoscaler, a self-managed group. AWSManaged is a managed node group of EKS.
	AWS         Provider = "aws"
	AWSManaged  Provider = "aws-managed"
	EKSAutoMode Provider = "eks-auto-mode"
	Azure       Provider = "azure"
	GCE         Provider = "gce"
	ClusterAPI  Provider = "clusterapi"
	OpenShift   Provider = "openshift"
	// OtherProvider is one of Karpenter's whose labels and instance types are not known.
	OtherProvider Provider = ""
)

// A NodeTemplate describes the nodes that a Karpenter NodePool or a group of the cluster autoscaler creates.
// It has no placeholder: what the input leaves to be filled in is unknown.
type NodeTemplate struct {
	Autoscaler Autoscaler
	Provider   Provider
	// Kind is the object's, or "node group" or "node pool" where a file describes it.
	Kind, Namespace, Name string
	Pos                   diag.Pos
	// FromDirectory is set for a manifest that was found by searching a directory, which may be for any cluster.
	FromDirectory bool
	// Nodes are the sorted names of those of its nodes that are in the input.
	Nodes []string

	// Labels are on every new node. They include the one that names the NodePool or group.
	Labels map[string]string
	// Requirements limit the labels whose value is chosen at launch. A label with an unknown value is one with Exists.
	Requirements []corev1.NodeSelectorRequirement
	// Taints stay, and StartupTaints are for somebody to remove.
	Taints, StartupTaints []corev1.Taint
	// Complete is set if a new node gets no label, taint or MIG device from something that was not read, such as user data.
	Complete bool
	// FullyRead is what Complete would be without Nodes. They may have labels that somebody gave them later.
	FullyRead bool
	// DividedBy names the setting by which the platform partitions or shares the GPUs, or is "". Where the result is known, the Shapes have it.
	DividedBy string
	// Unread names a thing that may label or taint a new node and was not read, as in "its user data". It may be "".
	Unread string
	// MissingClass names the NodeClass that a NodePool refers to, if the input shows that there is none.
	MissingClass string
	// AnyLabel is set if not even the keys of Labels and Requirements are all known.
	AnyLabel bool
	// HostPlugin is whether the node's image or platform runs a device plugin of its own.
	HostPlugin Truth
	// Image is the family of the node's image in lower case, such as al2023 or bottlerocket, or "".
	Image string

	// Shapes are the machines that it can launch. OverLimits are those that only its limits rule out.
	Shapes, OverLimits []*Shape

	// Autoscaled is whether a waiting pod adds a node. If it is No, Min and Max are the fixed size.
	Autoscaled Truth
	Min, Max   Fact[int]
	// Limits cap the sum of each resource over a NodePool's nodes. Those with unknown values are left out.
	Limits corev1.ResourceList
	// Budgets limit how many of a NodePool's nodes Karpenter replaces at once.
	Budgets []Budget
	// Believed is what the cluster autoscaler is told of an empty group. It is nil if that is unknown, and for
	// Karpenter, which goes by Labels, Requirements and Taints. Shape.Expected has the resources for both.
	Believed *Belief
}

// String names the template as in "NodePool gpu".
func (t *NodeTemplate) String() string { return t.Kind + " " + t.Name }

// Made reports whether a node is one of its Nodes.
func (t *NodeTemplate) Made(n *Node) bool {
	_, found := slices.BinarySearch(t.Nodes, n.Name)
	return found
}

// MayHaveGPUs reports whether it allows a machine that may have GPUs, within its limits or not.
func (t *NodeTemplate) MayHaveGPUs() bool {
	may := func(s *Shape) bool { return s.HasGPUs != No }
	return slices.ContainsFunc(t.Shapes, may) || slices.ContainsFunc(t.OverLimits, may)
}

// GPUShapes returns the Shapes that are known to have GPUs.
func (t *NodeTemplate) GPUShapes() []*Shape {
	return slices.DeleteFunc(slices.Clone(t.Shapes), func(s *Shape) bool { return s.HasGPUs != Yes })
}

// GPUCounts returns the known numbers of GPUs among the Shapes, sorted.
func (t *NodeTemplate) GPUCounts() []int {
	var counts []int
	for _, s := range t.Shapes {
		if s.Hardware.GPUs > 0 {
			counts = append(counts, s.Hardware.GPUs)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// Allows reports whether a machine's GPUs may be of the pool's model and one of its counts.
func (p *Pool) Allows(hw Hardware) bool {
	return (hw.Model == nil || hw.Model == p.Model || p.Product.Is(hw.Product.Name)) && (hw.GPUs == 0 || p.GPUs.Has(hw.GPUs))
}

// A Budget is one of a NodePool's spec.disruption.budgets, as it is written.
type Budget struct {
	Nodes, Schedule, Duration string
	Reasons                   []string
}

// A Belief is what tags, annotations or a cloud's API tell the cluster autoscaler. They put nothing on a node.
type Belief struct {
	// Labels lack those of the Shape, and the zone, region, OS and architecture, which it works out itself.
	// A value that is a placeholder is kept as it is written.
	Labels map[string]string
	Taints []corev1.Taint
	// DRADriver names the driver whose devices it expects, or is "".
	DRADriver string
}

// A Shape is a kind of machine that a template can launch: an instance type, or all those that are not known.
type Shape struct {
	// InstanceType is "" unless the Shape is a single one.
	InstanceType string
	// Labels are those that the provider gives such a machine. Requirements limit the ones whose value is unknown.
	Labels       map[string]string
	Requirements []corev1.NodeSelectorRequirement

	// HasGPUs is whether it has NVIDIA GPUs.
	HasGPUs  Truth
	Hardware Hardware
	// MostDevices is the most GPUs, MIG devices or replicas that a cloud gives one node, or 0 where the cloud does not say.
	MostDevices int
	// CPUs and MemoryMiB are the machine's, of which pods get less. Each is 0 where it is unknown.
	CPUs, MemoryMiB int64

	// Expected are the extended resources that the autoscaler expects of a new node, after overlays, tags and
	// annotations. A resource is missing if it expects none, and not Known if the amount is unknown.
	Expected map[string]Fact[int64]
	// Overlays are those that apply, or may.
	Overlays []*NodeOverlay
}

// A NodeOverlay tells Karpenter of resources that instance types have.
type NodeOverlay struct {
	Name         string
	Pos          diag.Pos
	Weight       int
	Requirements []corev1.NodeSelectorRequirement
	// Vague is set if a placeholder leaves it open what the overlay applies to.
	Vague    bool
	Capacity map[string]Fact[int64]
	// ConflictsWith is an overlay of the same weight that sets one of its resources, for which Karpenter drops this one. It may be nil.
	ConflictsWith *NodeOverlay
}
