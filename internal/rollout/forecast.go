package rollout

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/fit"
	"gpufleet.dev/gpufleet/internal/site"
)

// A Forecast is the nodes as a plan leaves them. It has no pods, so that it can
// say where those of any later moment could go. It is safe for concurrent use.
type Forecast struct {
	cluster *fit.Cluster
	nodes   map[string]futureNode
	// drained are the targets of the nodes that the plan drains.
	drained   map[string]Target
	templates map[types.NamespacedName]*resourcev1.ResourceClaimSpec
	// sharedByDRA is set where the DRA driver may give one device to several claims.
	sharedByDRA bool
	opts        Options
}

type futureNode struct {
	// group is nil for a node without GPUs.
	group  *allocation.Node
	taints []corev1.Taint
}

// newForecast holds evicted pods against the cluster's own quotas, since a rollout writes none.
func newForecast(after *allocation.Allocation, quotas []site.Quota, drained map[string]Target, opts Options) *Forecast {
	s := *after.Site
	s.Quotas = quotas
	s.Cluster = site.Cluster{Kinds: s.Cluster.Kinds, ClaimTemplates: s.Cluster.ClaimTemplates, NodeTemplates: s.Cluster.NodeTemplates}
	podless := *after
	podless.Site = &s
	f := &Forecast{
		cluster:     fit.New(&podless),
		nodes:       map[string]futureNode{},
		drained:     drained,
		templates:   map[types.NamespacedName]*resourcev1.ResourceClaimSpec{},
		sharedByDRA: s.DRA != nil && site.On(s.DRA.Gates["ConsumableShares"]) == site.Yes,
		opts:        opts,
	}
	for _, n := range s.Nodes {
		f.nodes[n.Name] = futureNode{taints: n.Spec.Taints}
	}
	for _, group := range after.Nodes {
		for _, name := range group.Names {
			f.nodes[name] = futureNode{group: group, taints: f.nodes[name].taints}
		}
	}
	for _, t := range s.Cluster.ClaimTemplates {
		f.templates[inNamespace(t, t.Name)] = &t.Spec.Spec
	}
	return f
}

// A Moment is the rest of the cluster, as one node is about to be drained.
type Moment struct {
	// Observe returns any node as it is. Under the name "" it has the pods that wait for one.
	Observe func(node string) Observed
	// Stuck are the nodes that the rollout has given up on, or skipped.
	Stuck sets.Set[string]
	// Evicted counts the pods that the rollout has evicted, by their controller.
	Evicted map[types.UID]int
}

// Stranding says which pods a drain of the node would strand, and why, or returns "".
func (f *Forecast) Stranding(seen Observed, want Target, now Moment) string {
	var stranded []*corev1.Pod
	var why string
	own := f.evictees(seen, want)
	for _, e := range own {
		if reason := e.nowhere(); reason != "" {
			stranded = append(stranded, e.pod)
			why = reason
		}
	}
	if len(stranded) == 0 {
		stranded = f.crowdedOut(own, seen, now)
		why = noRoom
	}
	if len(stranded) == 0 {
		return ""
	}
	return fmt.Sprintf("%s would be stranded: %s. Afterwards: %s. Give them somewhere to go, or pass --allow-stranded",
		diag.Count(len(stranded), "pod"), podList(stranded), why)
}

// crowdedOut returns those of a node's pods for which no room is left.
func (f *Forecast) crowdedOut(own []*evictee, seen Observed, now Moment) []*corev1.Pod {
	own = needingRoom(own)
	if len(own) == 0 {
		return nil
	}
	name := seen.Node.Name
	observe := now.Observe
	now.Observe = func(node string) Observed {
		if node == name {
			return seen
		}
		return observe(node)
	}
	draining := seen.Draining.Clone().Delete(name)
	others := slices.Concat(f.replacements(now), f.evicteesOf(draining, now))
	draining.Insert(name)
	unplaced := f.pack(slices.Concat(others, own), draining, now)
	if len(unplaced) == 0 || len(unplaced) <= len(f.pack(others, draining, now)) {
		return nil
	}
	// The plan may have counted on room that the pods of later nodes will leave.
	later := sets.New[string]()
	for node, target := range f.drained {
		o := now.Observe(node)
		if o.Node != nil && !draining.Has(node) && !now.Stuck.Has(node) && !o.Settled(target) {
			later.Insert(node)
		}
	}
	if len(later) > 0 && len(f.pack(slices.Concat(others, own, f.evicteesOf(later, now)), draining.Union(later), now)) == 0 {
		return nil
	}
	named := slices.DeleteFunc(slices.Clone(own), func(e *evictee) bool { return !slices.Contains(unplaced, e) })
	if len(named) == 0 {
		named = own // They would take the room of pods that were evicted before them.
	}
	var pods []*corev1.Pod
	for _, e := range named {
		pods = append(pods, e.pod)
	}
	return pods
}

// evicteesOf returns the pods of those nodes that will need room.
func (f *Forecast) evicteesOf(nodes sets.Set[string], now Moment) []*evictee {
	var all []*evictee
	for _, name := range sets.List(nodes) {
		target, drained := f.drained[name]
		seen := now.Observe(name)
		if drained && seen.Node != nil {
			all = append(all, f.evictees(seen, target)...)
		}
	}
	return needingRoom(all)
}

// replacements returns the pending pods that stand for evicted ones. They may wait for a node that is yet to move.
func (f *Forecast) replacements(now Moment) []*evictee {
	var all []*evictee
	owed := maps.Clone(now.Evicted)
	waiting := now.Observe("")
	counted := sets.New[types.NamespacedName]()
	for _, p := range waiting.Pods {
		owner := metav1.GetControllerOfNoCopy(p)
		if owner != nil && owed[owner.UID] > 0 && p.DeletionTimestamp == nil && !site.Finished(p) {
			owed[owner.UID]--
			all = append(all, f.evictee(p, waiting, counted))
		}
	}
	return needingRoom(all)
}

// released returns a node without the signs of a change under way, for which fit would let it take any pod.
func released(n *site.Node) *site.Node {
	object := *n.Node
	object.Annotations = maps.Clone(n.Annotations)
	object.Labels = maps.Clone(n.Labels)
	delete(object.Annotations, site.AnnotationJournal)
	delete(object.Labels, site.LabelMIGState)
	changed := *n
	changed.Node = &object
	return &changed
}
