package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A node is a node at rest, or one that is yet to be made, which has no name.
type node struct {
	name string
	// seen is nil where no Node object was given, and group for a node without GPUs.
	seen  *site.Node
	group *group
	// created are the labels that an autoscaler gives a node that it makes.
	created map[string]string
	// changing is set on a node between two states, of which the input shows neither.
	changing bool

	// shape is the same for nodes with like devices and taints.
	shape  string
	gpus   *gpus
	taints []corev1.Taint
	size   *size
}

// A group is what the Allocation predicts for like nodes.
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
		g := &group{Node: n, labels: a.AllocationLabels(n), asFound: c.AsFound, paused: len(n.Paused()) > 0}
		for _, name := range n.Names {
			groups[name] = g
		}
		unseen = append(unseen, c.unseenNodes(g)...)
	}
	sizes := sizes{}
	exact := classesNameGPUs(c.DeviceClasses)
	for _, seen := range c.Nodes {
		n := &node{name: seen.Name, seen: seen, group: groups[seen.Name], size: sizes.of(&seen.Status)}
		n.changing = c.Fleet == nil && changing(seen, n.group)
		n.taints = lasting(seen.Spec.Taints)
		switch {
		case n.changing:
			ofPool := strings.Split(seen.Annotations[site.AnnotationTaints], ",")
			n.taints = slices.DeleteFunc(n.taints, func(t corev1.Taint) bool { return slices.Contains(ofPool, site.TaintKey(t)) })
			n.gpus = anyGPUs()
			n.shape = "changing"
		case n.group == nil && ailing(seen) != "":
			// Without labels, only its capacity shows that it has GPUs.
			n.gpus = c.published(&allocation.Node{Group: &site.Group{}}, seen)
			n.shape = ailing(seen)
		case n.group == nil:
			n.gpus = &gpus{none: true}
		default:
			n.gpus = c.gpusOf(n.group.Node, seen)
			n.shape = fmt.Sprintf("%p %s%s", n.group, fingerprint(newest(seen.Slices), exact), ailing(seen))
		}
		nodes = append(nodes, n)
	}
	nodes = slices.Concat(nodes, unseen, c.autoscaledNodes())
	for _, n := range nodes {
		for _, t := range n.taints {
			n.shape += fmt.Sprintf(" %q", t.ToString())
		}
	}
	return nodes
}

// unseenNodes returns those of a group that have no Node object.
func (c *catalog) unseenNodes(g *group) []*node {
	// The group that stands for any GPU node stands for none where the nodes are known.
	if g.Seen != nil || g.Pool == nil && (len(c.Nodes) > 0 || c.HasAll(site.KindNode)) {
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
		nodes[i] = &node{name: name, group: g, shape: fmt.Sprintf("%p", g), gpus: devices, taints: lasting(g.Taints)}
	}
	return nodes
}

// autoscaledNodes returns one for each template and empty pool. Under a fleet only its pools bring GPUs.
func (c *catalog) autoscaledNodes() []*node {
	var nodes []*node
	for _, t := range slices.Concat(c.Cluster.NodeTemplates, c.EmptyPools) {
		n := &node{created: t.Labels, shape: "template " + t.Name, gpus: anyGPUs(), taints: lasting(t.Taints)}
		n.gpus.most = int64(t.GPUs) * c.mostReplicas()
		if c.Fleet != nil {
			n.gpus = &gpus{complete: true}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// mostReplicas returns how often a device plugin may advertise one GPU as nvidia.com/gpu, or 0 where its config is hidden.
func (c *catalog) mostReplicas() int64 {
	configs := slices.Clone(c.PluginConfigs)
	for _, p := range c.Plugins {
		if p.ConfigMap.Open || p.ConfigMap.Name.Value != "" && p.ConfigMap.Found == site.Unknown {
			return 0
		}
		configs = slices.AppendSeq(configs, maps.Values(p.Configs))
	}
	most := 1
	for _, config := range configs {
		if config.Opaque {
			return 0
		}
		if config.Sharing == nil || config.Sharing.Rename {
			continue
		}
		for _, r := range config.Sharing.Resources {
			most = max(most, r.Replicas.Value)
		}
	}
	return int64(most)
}

func lasting(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), autoscaler.IsTransient)
}

// changing reports whether a rollout, the MIG manager or a driver upgrade is at work on a node.
func changing(n *site.Node, g *group) bool {
	state := n.Labels[site.LabelMIGState]
	return n.Annotations[site.AnnotationJournal] != "" || state == "pending" || state == "rebooting" || g != nil && g.paused
}
