package fit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/gpu"
	"gpufleet.dev/gpufleet/internal/site"
)

// A node is a node at rest, or one of a pool that has none yet, which has no name.
type node struct {
	name string
	// seen is nil where no Node object was given, and group for a node without GPUs.
	seen  *site.Node
	group *group
	// shape is the same for nodes with the same group and taints.
	shape  string
	taints []corev1.Taint
	size   *size
}

// A group is what the Allocation predicts for like nodes.
type group struct {
	*allocation.Node
	index  int
	labels map[string]string
	gpus   *gpus
}

func nodesOf(a *allocation.Allocation) []*node {
	var nodes []*node
	groups, byName := make([]*group, len(a.Nodes)), map[string]*group{}
	for i, n := range a.Nodes {
		groups[i] = &group{Node: n, index: i, labels: a.AllocationLabels(n), gpus: gpusOf(a.Site, n)}
		for _, name := range n.Names {
			byName[name] = groups[i]
		}
	}
	sizes, seen := sizes{}, map[string]bool{}
	for _, n := range a.Site.Nodes {
		seen[n.Name] = true
		nodes = append(nodes, newNode(n.Name, n, byName[n.Name], n.Spec.Taints, sizes.of(n.Status.Allocatable)))
	}
	for _, g := range groups {
		names := g.Names
		if len(names) == 0 {
			names = []string{""}
		}
		for _, name := range names {
			if !seen[name] {
				nodes = append(nodes, newNode(name, nil, g, g.Taints, nil))
			}
		}
	}
	return nodes
}

func newNode(name string, seen *site.Node, g *group, taints []corev1.Taint, size *size) *node {
	n := &node{name: name, seen: seen, group: g, size: size, taints: slices.DeleteFunc(slices.Clone(taints), site.IsTransient)}
	if g != nil {
		n.shape = strconv.Itoa(g.index)
	}
	for _, t := range n.taints {
		n.shape += fmt.Sprintf(" %q", t.ToString())
	}
	return n
}

// label returns a label as it will be once feature discovery has caught up.
func (n *node) label(key string) (string, site.Truth) {
	switch {
	case key == site.NameLabel, key == corev1.LabelHostname && n.name == "":
		// No pod can know the name of a node that is yet to be made.
		return n.name, site.TruthOf(n.name != "")
	case n.group != nil:
		if value, has, decided := n.group.label(key); decided {
			return value, has
		}
	}
	if n.seen == nil {
		return n.group.Label(key)
	}
	value, has := n.seen.Labels[key]
	return value, site.TruthOf(has)
}

const (
	labelMPSCapable = "nvidia.com/mps.capable"
	labelGPUMemory  = "nvidia.com/gpu.memory"
)

// label answers for the labels that follow from the node's allocation.
func (g *group) label(key string) (value string, has site.Truth, decided bool) {
	if strings.HasPrefix(key, site.LabelDeployPrefix) {
		value, has = g.Label(key)
		return value, has, true
	}
	if value, predicted := g.labels[key]; predicted {
		return value, site.Yes, true
	}
	product, discovered := g.labels[site.LabelGPUProduct]
	switch {
	case !discovered:
		return "", site.Unknown, false
	case key == labelMPSCapable:
		return strconv.FormatBool(slices.ContainsFunc(g.Devices, func(d allocation.Device) bool { return d.Sharing == site.MPS })), site.Yes, true
	case key == labelGPUMemory:
		// Under the strategy single it is that of a slice, which the product then names.
		today := g.Labels[site.LabelGPUProduct]
		return "", site.Unknown, product != today && strings.Contains(product+today, "-MIG-")
	case strings.HasPrefix(key, gpu.MIGResource("")):
		return "", g.describesSlice(key), true
	}
	return "", site.Unknown, false
}

// describesSlice is No for the labels of a profile that the node will not have.
func (g *group) describesSlice(key string) site.Truth {
	for predicted := range g.labels {
		if resource, ok := strings.CutSuffix(predicted, "count"); ok && strings.HasPrefix(key, resource) {
			return site.Unknown
		}
	}
	return site.No
}
