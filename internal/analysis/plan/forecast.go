package plan

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A Forecast describes the nodes as a plan leaves them. It contains no pods, so it can be used
// at any later moment to find where pods could go. It is safe for concurrent use.
type Forecast struct {
	cluster *fit.Cluster
	nodes   map[string]futureNode
	// drained are the targets of the nodes that the plan drains.
	drained   map[string]rollout.Target
	templates map[types.NamespacedName]*resourcev1.ResourceClaimSpec
	// reliable are the node templates whose new nodes count, and templateOf finds that of a node.
	reliable      map[*site.NodeTemplate]bool
	templateOf    func(*corev1.Node) *site.NodeTemplate
	hasAutoscaler bool
	// sharedByDRA is set if the DRA driver may give one device to several claims.
	sharedByDRA bool
	slicesRead  bool
	opts        rollout.Options
}

type futureNode struct {
	// group is nil for a node without GPUs.
	group  *allocation.Node
	taints []corev1.Taint
	// autoscaled is set if Karpenter creates more such nodes, from a NodePool that the input lacks. A cloud's node group may have a fixed size.
	autoscaled bool
}

// newForecast returns the Forecast for the end state. It uses the cluster's present quotas, since a rollout writes none.
func newForecast(after *allocation.Allocation, quotas []site.Quota, drained map[string]rollout.Target, opts rollout.Options) *Forecast {
	s := *after.Site
	s.Quotas = quotas
	s.Cluster = site.Cluster{Kinds: s.Cluster.Kinds, ClaimTemplates: s.Cluster.ClaimTemplates}
	podless := *after
	podless.Site = &s
	f := &Forecast{
		cluster:       fit.New(&podless).WithoutUnsureGPUs(),
		nodes:         map[string]futureNode{},
		drained:       drained,
		templates:     map[types.NamespacedName]*resourcev1.ResourceClaimSpec{},
		sharedByDRA:   s.DRA != nil && site.On(s.DRA.Gates["ConsumableShares"]) == site.Yes,
		slicesRead:    s.HasAll(site.KindResourceSlice),
		opts:          opts,
		templateOf:    autoscaler.Finder(s.Scaling.Templates),
		hasAutoscaler: s.Scaling.MayAddGPUs(),
	}
	for _, n := range s.Nodes {
		f.nodes[n.Name] = futureNode{taints: n.Spec.Taints, autoscaled: n.Labels[autoscaler.LabelNodePool] != "" && f.templateOf(n.Node) == nil}
	}
	for _, group := range after.Nodes {
		for _, name := range group.Names {
			n := f.nodes[name]
			n.group = group
			n.autoscaled = n.autoscaled && group.Pool != nil && group.Pool.Rollout == site.Replace
			f.nodes[name] = n
		}
	}
	for _, t := range s.Cluster.ClaimTemplates {
		f.templates[rollout.InNamespace(t, t.Name)] = &t.Spec.Spec
	}
	return f
}

// withoutRolloutMarks returns a node without the journal and the MIG state label. With them, fit would let it take any pod.
func withoutRolloutMarks(n *site.Node) *site.Node {
	object := *n.Node
	object.Annotations = maps.Clone(n.Annotations)
	object.Labels = maps.Clone(n.Labels)
	delete(object.Annotations, site.AnnotationJournal)
	delete(object.Labels, site.LabelMIGState)
	changed := *n
	changed.Node = &object
	return &changed
}
