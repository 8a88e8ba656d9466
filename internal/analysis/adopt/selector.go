package adopt

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

type label struct{ key, value string }

func nodeGroupOf(n *site.Node) label {
	key, name := autoscaler.NodeGroup(n.Labels)
	return label{key, name}
}

// chooseSelector gives the pool a selector if one matches exactly its nodes. It tries the
// node group's label, and then adds the instance type for a group with several kinds of node.
func (d *draft) chooseSelector(p *pool, members []*site.Node) {
	selector := labels.Set{p.nodeGroup.key: p.nodeGroup.value}
	for _, narrower := range []string{"", corev1.LabelInstanceTypeStable} {
		if value := p.nodes[0].Labels[narrower]; value != "" {
			selector[narrower] = value
		}
		matches := labels.SelectorFromValidatedSet(selector)
		picked := slices.DeleteFunc(slices.Clone(members), func(n *site.Node) bool { return !matches.Matches(labels.Set(n.Labels)) })
		if slices.Equal(slices.DeleteFunc(slices.Clone(picked), d.isStarting), p.nodes) {
			p.selector = selector
			p.nodes = picked
			for _, n := range picked {
				delete(d.outside, n.Name)
			}
			return
		}
	}
	d.notef("The nodes of %s=%s differ, so pools name them one by one, and a new one will be in no pool.", p.nodeGroup.key, p.nodeGroup.value)
}

// isStarting reports whether a node is too new to show its GPUs. It will match the other nodes of its template.
func (d *draft) isStarting(n *site.Node) bool {
	group := d.today.Node(n.Name)
	return group.Hardware.Reported == "" && !group.Serving() && d.conceded.outside[n.Name] == ""
}

// nodesByGroup returns the GPU nodes by node group label.
func (d *draft) nodesByGroup() map[label][]*site.Node {
	members := map[label][]*site.Node{}
	for _, n := range d.today.Site.Nodes {
		for _, key := range autoscaler.NodeGroupLabels {
			if l := (label{key, n.Labels[key]}); l.value != "" && n.HasGPU() {
				members[l] = append(members[l], n)
			}
		}
	}
	return members
}
