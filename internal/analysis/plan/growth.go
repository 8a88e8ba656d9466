package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// reliableTemplates returns the templates that a rollout may evict a pod for: they are the cluster's, have a
// known maximum, make the fleet's nodes as they are, and have a controller if their nodes wait for one.
func reliableTemplates(end, observed *allocation.Allocation) map[*site.NodeTemplate]bool {
	hasController := end.Site.Fleet != nil && len(fleet.InstalledControllers(observed.Site)) > 0
	reliable := map[*site.NodeTemplate]bool{}
	for _, t := range end.Site.Scaling.Templates {
		bounded := t.Max.Known || t.Autoscaler == site.Karpenter
		reliable[t] = !t.FromDirectory && bounded && (hasController || !autoscaler.WaitsForController(t))
	}
	for _, need := range nodetemplate.Of(end, observed) {
		if lacksSomething(need) {
			delete(reliable, need.Template)
		}
	}
	return reliable
}

// A growth is what one template may still add, and the nodes that it has added since the plan was made or is to add.
type growth struct {
	// left has what remains of each limit, with the number of nodes as resourceNodes.
	left  map[corev1.ResourceName]int64
	added []*host
}

// resourceNodes is Karpenter's name for the limit on the number of nodes.
const resourceNodes corev1.ResourceName = "nodes"

// growthOf counts a template's nodes of now against its limits.
func (k *packing) growthOf(t *site.NodeTemplate) *growth {
	if g := k.growths[t]; g != nil {
		return g
	}
	g := &growth{left: map[corev1.ResourceName]int64{}}
	k.growths[t] = g
	for name, limit := range t.Limits {
		g.left[name] = room.Amount(name, limit)
	}
	if t.Max.Known {
		g.left[resourceNodes] = int64(t.Max.Value)
	}
	if len(g.left) == 0 {
		return g
	}
	for _, n := range k.nodesOf(t) {
		shape := shapeOfNode(t, n)
		for name := range g.left {
			capacity := max(room.Amount(name, n.Status.Capacity[name]), room.Amount(name, n.Status.Allocatable[name]))
			// Karpenter takes a resource that a node does not report to be as its instance type says.
			if capacity == 0 {
				capacity = countsFor(shape, name)
			}
			g.left[name] -= capacity
		}
		if _, planned := k.nodes[n.Name]; !planned && !n.Spec.Unschedulable {
			g.added = append(g.added, &host{joined: n, shape: shape})
		}
	}
	return g
}

// nodesOf returns a template's nodes, sorted by name.
func (k *packing) nodesOf(t *site.NodeTemplate) []*corev1.Node {
	names := t.Nodes
	if k.now.Nodes != nil {
		names = nil
		for name, n := range k.now.Nodes {
			if k.templateOf(n) == t {
				names = append(names, name)
			}
		}
		slices.Sort(names)
	}
	var nodes []*corev1.Node
	for _, name := range names {
		if n := k.now.Observe(name).Node; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// shapeOfNode returns the template's shape that a node has, or else an unknown one.
func shapeOfNode(t *site.NodeTemplate, n *corev1.Node) *site.Shape {
	for _, shape := range slices.Concat(t.Shapes, t.OverLimits) {
		if shape.InstanceType == n.Labels[corev1.LabelInstanceTypeStable] {
			return shape
		}
	}
	return &site.Shape{}
}

// countsFor returns how much of a limit a machine takes, or 0 if that is unknown.
func countsFor(shape *site.Shape, name corev1.ResourceName) int64 {
	switch name {
	case resourceNodes:
		return 1
	case corev1.ResourceCPU:
		return shape.CPUs * 1000
	case corev1.ResourceMemory:
		return shape.MemoryMiB << 20
	}
	return shape.Expected[string(name)].Value
}

// costOf returns what a new node takes of each limit, and whether it is sure to be within them all.
func (g *growth) costOf(n fit.NewNode) (cost map[corev1.ResourceName]int64, within bool) {
	cost = maps.Clone(g.left)
	for name, left := range g.left {
		// A node counts with what Karpenter expects at first, and then with what it advertises.
		cost[name] = max(countsFor(n.Shape, name), int64(n.Predicted.Expected().Plugin[string(name)]))
		unknown := cost[name] == 0 && (name == corev1.ResourceCPU || name == corev1.ResourceMemory)
		if unknown || cost[name] > left {
			return nil, false
		}
	}
	return cost, true
}

// add takes a new node out of the limits, and dropLast undoes that.
func (g *growth) add(h *host) {
	for name, amount := range h.cost {
		g.left[name] -= amount
	}
	g.added = append(g.added, h)
}

func (g *growth) dropLast() {
	last := len(g.added) - 1
	for name, amount := range g.added[last].cost {
		g.left[name] += amount
	}
	g.added = g.added[:last]
}

// newHosts yields, for each template, the added nodes that suit a pod and then one more. Autoscalers add the
// cheapest node for the pods that wait, so a larger one is never counted on for the sake of later pods.
func (k *packing) newHosts(m *mover, yield func(*host) bool) {
	for _, kinds := range m.newNodes() {
		g := k.growthOf(kinds[0].Template)
		if len(g.left) == 0 {
			yield(&host{})
			return
		}
		for _, h := range g.added {
			i := slices.IndexFunc(kinds, func(n fit.NewNode) bool { return n.Shape == h.shape })
			// A volume may be in another zone than the node.
			if i < 0 || len(m.volumeAffinity.Selectors) > 0 {
				continue
			}
			if h.room == nil {
				h.room = emptyRoom(kinds[i])
				k.keepPods(h, k.now.Observe(h.joined.Name), nil)
			}
			if !yield(h) {
				return
			}
		}
		for _, n := range kinds {
			cost, within := g.costOf(n)
			if !within {
				continue
			}
			if !yield(&host{room: emptyRoom(n), shape: n.Shape, growth: g, cost: cost}) {
				return
			}
			break
		}
	}
}

func emptyRoom(n fit.NewNode) *room.Node {
	empty := room.NewNode(&corev1.Node{}, n.Allocatable())
	for _, d := range n.Predicted.Devices {
		empty.AddKind(d, d.Units())
	}
	return empty
}

// newNodesFor returns the nodes that the reliable templates create for a pod, in one list for each template.
func (f *Forecast) newNodesFor(e *evictee) [][]fit.NewNode {
	var lists [][]fit.NewNode
	for _, n := range e.cluster.NewNodes(e.pod.Namespace, e.specWithVolumes) {
		if !f.reliable[n.Template] {
			continue
		}
		if len(lists) == 0 || lists[len(lists)-1][0].Template != n.Template {
			lists = append(lists, nil)
		}
		lists[len(lists)-1] = append(lists[len(lists)-1], n)
	}
	return lists
}
