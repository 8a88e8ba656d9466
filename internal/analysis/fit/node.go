package fit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// A node is an existing node with no pods on it, or one that has not been created yet and has no name.
type node struct {
	name string
	// seen is nil if no Node object was given. group is nil for a node without GPUs.
	seen  *site.Node
	group *group
	// launch is set on a node that an autoscaler can create. group is then nil unless its devices are predicted.
	launch *launch
	// changing is set on a node that is between two configurations, neither of which the input shows.
	changing bool
	// undiscovered is set on a node that feature discovery is yet to label.
	undiscovered bool

	// shape is the same for nodes with identical devices and taints.
	shape  string
	gpus   *gpus
	taints []corev1.Taint
	size   *size
}

// A group is the prediction for a set of identical nodes.
type group struct {
	*allocation.Node
	labels  map[string]string
	asFound bool
	paused  bool
}

func nodesOf(a *allocation.Allocation, c *catalog) []*node {
	var nodes, unseen []*node
	groups := map[string]*group{}
	for _, n := range a.Nodes {
		g := &group{Node: n, labels: a.AllocationLabels(n), asFound: c.Unchanged, paused: len(n.Paused()) > 0}
		for _, name := range n.Names {
			groups[name] = g
		}
		unseen = append(unseen, c.unseenNodes(g)...)
	}
	sizes := sizes{}
	exact := classesNameGPUs(c.DeviceClasses)
	undiscovered := allocation.BeforeFirstInstall(c.Site)
	for _, seen := range c.Nodes {
		n := &node{name: seen.Name, seen: seen, group: groups[seen.Name], size: sizes.of(&seen.Status), undiscovered: undiscovered}
		n.changing = c.Fleet == nil && changing(seen, n.group)
		n.taints = permanentTaints(seen.Spec.Taints)
		switch {
		case n.changing:
			ofPool := strings.Split(seen.Annotations[site.AnnotationTaints], ",")
			n.taints = slices.DeleteFunc(n.taints, func(t corev1.Taint) bool { return slices.Contains(ofPool, site.TaintKey(t)) })
			n.gpus = anyGPUs()
			n.shape = "changing"
		case n.group == nil && unhealthyResources(seen) != "":
			// Without labels, only its capacity shows that it has GPUs.
			n.gpus = c.advertised(&allocation.Node{Group: &site.Group{}}, seen)
			n.shape = unhealthyResources(seen)
		case n.group == nil && undiscovered && c.Fleet == nil && !cloudLabelsGPUs(seen):
			n.gpus = anyGPUs()
			n.shape = "undiscovered"
		case n.group == nil:
			n.gpus = &gpus{none: true}
		default:
			n.gpus = c.gpusOf(n.group.Node, seen)
			n.shape = fmt.Sprintf("%p %s%s", n.group, fingerprint(newest(seen.ResourceSlices), exact), unhealthyResources(seen))
		}
		nodes = append(nodes, n)
	}
	nodes = slices.Concat(nodes, unseen, c.launchedNodes(a, nodes))
	for _, n := range nodes {
		for _, t := range n.taints {
			n.shape += fmt.Sprintf(" %q", t.ToString())
		}
	}
	return nodes
}

// cloudLabelsGPUs reports whether the node's cloud would have labelled it if it had a GPU.
func cloudLabelsGPUs(n *site.Node) bool {
	return slices.ContainsFunc(cloud.Providers, func(p cloud.Provider) bool { return p.GPULabel != "" && p.Runs(n) })
}

// unseenNodes returns the nodes of a group that have no Node object.
func (c *catalog) unseenNodes(g *group) []*node {
	// A group with neither nodes nor a pool is a placeholder for any GPU node, and is not needed if the nodes are known.
	if g.Seen != nil || g.Pool == nil && (len(c.Nodes) > 0 || c.HasAll(site.KindNode) || c.Scaling.DescribesGPUNodes()) {
		return nil
	}
	names := g.Names
	devices := c.gpusOf(g.Node, nil)
	if len(names) == 0 {
		names = []string{""}
	}
	if g.Pool == nil {
		devices = anyGPUs()
	}
	nodes := make([]*node, len(names))
	for i, name := range names {
		nodes[i] = &node{name: name, group: g, shape: fmt.Sprintf("%p", g), gpus: devices, taints: permanentTaints(g.Taints)}
	}
	return nodes
}

func permanentTaints(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), autoscaler.IsTransient)
}

// changing reports whether a rollout, the MIG manager or a driver upgrade is at work on a node.
func changing(n *site.Node, g *group) bool {
	state := n.Labels[site.LabelMIGState]
	return n.Annotations[site.AnnotationJournal] != "" || state == "pending" || state == "rebooting" || g != nil && g.paused
}
