package adopt

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

type label struct{ key, value string }

// chooseSelectors gives each pool of a node group a selector, if one matches exactly its nodes and machines. It tries the group's
// label, and then adds one for the machine. The pools of a group use the same key if they can, so that they provably do not overlap.
func (d *draft) chooseSelectors() {
	members := d.nodesByGroup()
	siblings := map[label][]*pool{}
	for _, p := range d.pools {
		siblings[p.nodeGroup] = append(siblings[p.nodeGroup], p)
	}
	narrowers := append([]string{""}, autoscaler.MachineLabels...)
	for _, p := range d.pools {
		if p.nodeGroup.key == "" {
			continue
		}
		fails := func(p *pool, key string) bool { return d.selectorOf(p, key, members[p.nodeGroup]) == nil }
		i := slices.IndexFunc(narrowers, func(key string) bool {
			return !slices.ContainsFunc(siblings[p.nodeGroup], func(sibling *pool) bool { return fails(sibling, key) })
		})
		if i < 0 {
			i = slices.IndexFunc(narrowers, func(key string) bool { return !fails(p, key) })
		}
		if i >= 0 {
			p.selector = d.selectorOf(p, narrowers[i], members[p.nodeGroup])
		}
	}
	for _, p := range d.pools {
		d.takeSelected(p, members[p.nodeGroup])
	}
	d.pools = slices.DeleteFunc(d.pools, func(p *pool) bool { return p.selector == nil && len(p.nodes) == 0 })
}

// takeSelected gives the pool all that its selector matches.
func (d *draft) takeSelected(p *pool, members []*site.Node) {
	switch {
	case p.selector != nil:
		p.nodes = matching(members, p.selector)
		for _, n := range p.nodes {
			delete(d.outside, n.Name)
		}
		d.allowMachines(p)
		if d.conceded.nodesOnly != "" {
			d.notef("The pools allow only the models and GPU counts that run now: %s.", d.conceded.nodesOnly)
		} else if p.template == nil && p.nodeGroup.key == autoscaler.LabelNodePool {
			d.notef("The input lacks NodePool %s, so its pools allow only the models and GPU counts that run now. Import again with it, or --live.", p.nodeGroup.value)
		}
	case len(p.nodes) == 0:
		d.notef("%s gets no pool for its %s nodes, of which it has none yet: no label tells them from its others.", p.template, p.model.ID)
	case p.nodeGroup.key != "":
		d.notef("The nodes of %s=%s differ, so pools name them one by one, and a new one will be in no pool.", p.nodeGroup.key, p.nodeGroup.value)
	}
}

// selectorOf returns the group's label with the narrower one, or nil unless that matches all the pool's nodes, no other, and no machine of another model.
func (d *draft) selectorOf(p *pool, narrower string, members []*site.Node) labels.Set {
	selector := labels.Set{p.nodeGroup.key: p.nodeGroup.value}
	if narrower != "" {
		if len(p.nodes) > 0 {
			selector[narrower] = p.nodes[0].Labels[narrower]
		} else {
			selector[narrower] = p.machines[0].Labels[narrower]
		}
		if selector[narrower] == "" {
			return nil
		}
	}
	if !slices.Equal(slices.DeleteFunc(matching(members, selector), d.isStarting), slices.DeleteFunc(slices.Clone(p.nodes), d.isStarting)) {
		return nil
	}
	if len(p.nodes) == 0 && slices.ContainsFunc(p.machines, func(m *site.Shape) bool { return !p.selectsMachine(selector, m) }) {
		return nil
	}
	// A template that launches none of the pool's model has been changed, and all its nodes are about to be replaced.
	takesOther := func(m *site.Shape) bool {
		return m.Hardware.Model != p.model && cmp.Or(m.InstanceType, m.Hardware.Reported) != "" && p.selectsMachine(selector, m)
	}
	if len(p.machines) > 0 && slices.ContainsFunc(p.template.GPUShapes(), takesOther) {
		return nil
	}
	return selector
}

// selectsMachine reports whether a selector is certain to match a machine of the pool's template.
func (p *pool) selectsMachine(selector labels.Set, machine *site.Shape) bool {
	for key, want := range selector {
		if value, has := autoscaler.Label(p.template, machine, key); has != site.Yes || value != want {
			return false
		}
	}
	return true
}

func matching(nodes []*site.Node, selector labels.Set) []*site.Node {
	matches := labels.SelectorFromValidatedSet(selector)
	return slices.DeleteFunc(slices.Clone(nodes), func(n *site.Node) bool { return !matches.Matches(labels.Set(n.Labels)) })
}

// isStarting reports whether a node is too new to show its GPUs. It will match the other nodes of its template.
func (d *draft) isStarting(n *site.Node) bool {
	group := d.today.Node(n.Name)
	return group.Hardware.Reported == "" && !group.Serving() && d.conceded.outside[n.Name] == ""
}

// nodesByGroup returns the GPU nodes by node group label.
func (d *draft) nodesByGroup() map[label][]*site.Node {
	keys := slices.Clone(autoscaler.NodeGroupLabels)
	for _, l := range d.labelOf {
		if !slices.Contains(keys, l.key) {
			keys = append(keys, l.key)
		}
	}
	members := map[label][]*site.Node{}
	for _, n := range d.today.Site.Nodes {
		for _, key := range keys {
			if l := (label{key, n.Labels[key]}); l.value != "" && n.HasGPU() {
				members[l] = append(members[l], n)
			}
		}
	}
	return members
}
