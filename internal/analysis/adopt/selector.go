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

// chooseSelector takes the label of the node pool, with the instance type where
// that makes several kinds of node, if it picks the pool's nodes and no others.
func (d *draft) chooseSelector(p *pool, made []*site.Node) {
	selector := labels.Set{p.nodeGroup.key: p.nodeGroup.value}
	for _, narrower := range []string{"", corev1.LabelInstanceTypeStable} {
		if value := p.nodes[0].Labels[narrower]; value != "" {
			selector[narrower] = value
		}
		matches := labels.SelectorFromValidatedSet(selector)
		picked := slices.DeleteFunc(slices.Clone(made), func(n *site.Node) bool { return !matches.Matches(labels.Set(n.Labels)) })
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

// isStarting reports whether a node is too new to show its GPUs. It will be like the others of its template.
func (d *draft) isStarting(n *site.Node) bool {
	group := d.today.Node(n.Name)
	return group.Hardware.Reported == "" && !group.Serving() && d.conceded.outside[n.Name] == ""
}

// madeBy returns the GPU nodes that have each label of a node pool.
func (d *draft) madeBy() map[label][]*site.Node {
	made := map[label][]*site.Node{}
	for _, n := range d.today.Site.Nodes {
		for _, key := range autoscaler.NodeGroupLabels {
			if l := (label{key, n.Labels[key]}); l.value != "" && n.HasGPU() {
				made[l] = append(made[l], n)
			}
		}
	}
	return made
}
