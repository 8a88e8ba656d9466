package adopt

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A node that has lost a GPU belongs in the pool that it will match after the
// repair. If it had a pool of its own, the repair would make the fleet wrong.

// formerGPUs returns how many GPUs a node had before it lost some, or 0. In a node group the instance type shows that too.
func (d *draft) formerGPUs(n *site.Node, group *allocation.Node) int {
	if built := autoscaler.GPUsOfNode(n); built > group.Hardware.GPUs && d.nodeGroupOf(n).key != "" {
		return built
	}
	return group.FormerGPUs(n)
}

// gatherShortNodes moves each node that reports too few GPUs into the pool of its peers.
func (d *draft) gatherShortNodes() {
	place := d.places()
	// Pools with the most GPUs go first, because a smaller pool may consist of their broken nodes.
	homes := slices.SortedStableFunc(slices.Values(d.pools), func(a, b *pool) int {
		return cmp.Or(cmp.Compare(b.gpus, a.gpus), cmp.Compare(len(b.taints), len(a.taints)))
	})
	taken := map[*site.Node]bool{}
	for _, p := range homes {
		p.nodes = slices.DeleteFunc(p.nodes, func(n *site.Node) bool { return taken[n] })
		if len(p.nodes) == 0 {
			continue
		}
		for _, n := range p.nodes {
			taken[n] = true
		}
		var short []*site.Node
		for _, n := range d.today.Site.Nodes {
			if !taken[n] && d.conceded.outside[n.Name] == "" && nodeProblem(n) == "" && d.nodeGroupOf(n) == p.nodeGroup && p.isHomeOf(n, d.today.Node(n.Name)) {
				short = append(short, n)
				taken[n] = true
				delete(d.outside, n.Name)
			}
		}
		p.nodes = append(p.nodes, short...)
		slices.SortFunc(p.nodes, func(a, b *site.Node) int { return cmp.Compare(place[a], place[b]) })
	}
	d.pools = slices.DeleteFunc(d.pools, func(p *pool) bool { return len(p.nodes) == 0 })
}

// isHomeOf reports whether a node is a member of the pool that has lost a GPU,
// and not a smaller machine. group is nil for a node that shows no GPU.
func (p *pool) isHomeOf(n *site.Node, group *allocation.Node) bool {
	peer := p.nodes[0]
	pooled := peer.Labels[site.LabelPool] != ""
	if n.Labels[site.LabelPool] != peer.Labels[site.LabelPool] {
		return false
	}
	if group == nil {
		// In a node group, the pool's selector picks the node up again after the repair.
		return pooled && p.nodeGroup.key == ""
	}
	has := group.Hardware.GPUs
	if has == 0 || !allocation.PlausibleLoss(has, p.gpus) || !p.hasModelOf(group) || !p.hasSameSettings(n, group) {
		return false
	}
	ofOneTemplate := p.nodeGroup.key != "" && peer.Labels[corev1.LabelInstanceTypeStable] != ""
	if pooled || ofOneTemplate {
		return true
	}
	// Only the GPU count is left as evidence. Machines are built with one GPU or three, but rarely with five or seven.
	oddOneOut := has == p.gpus-1 && p.gpus%2 == 0
	return oddOneOut && (has > 3 || has == 3 && len(group.Names) == 1)
}

func (p *pool) hasModelOf(n *allocation.Node) bool {
	return n.Hardware.Model == p.model || n.Hardware.Model == nil && p.model.Products[0].Is(n.Hardware.Reported)
}

// hasSameSettings reports whether a node has the same machine type and settings as
// the pool's nodes. It may have extra taints, as a broken node often does.
func (p *pool) hasSameSettings(n *site.Node, group *allocation.Node) bool {
	peer := p.nodes[0]
	for _, key := range []string{corev1.LabelInstanceTypeStable, site.LabelGPUMachine, site.LabelMIGConfig, site.LabelPluginConfig} {
		if n.Labels[key] != peer.Labels[key] {
			return false
		}
	}
	for _, t := range p.taints {
		if !slices.ContainsFunc(group.Taints, func(own corev1.Taint) bool { return own.ToString() == t.ToString() }) {
			return false
		}
	}
	// Without a MIG config, only the GPUs show how they are partitioned.
	sameGeometry := p.group.MIGConfig != "" || maps.Equal(group.Hardware.Geometry, p.group.Hardware.Geometry)
	return group.Advertiser == p.advertiser && group.Hardware.Platform == p.group.Hardware.Platform && sameGeometry
}

// noteLostGPUs records and notes the nodes that have lost a GPU, which apply will skip.
func (d *draft) noteLostGPUs() {
	unhealthy := d.today.Unhealthy()
	for _, p := range d.pools {
		p.lost = map[string]bool{}
		byEvidence := map[string][]string{}
		for _, n := range p.nodes {
			group := d.today.Node(n.Name)
			expected := p.gpus
			if group != nil {
				expected = p.counts.AtLeast(max(group.Hardware.GPUs, d.formerGPUs(n, group)))
			}
			if evidence := cmp.Or(allocation.Shortfall(group, expected), unhealthy[n.Name].Evidence.Message); evidence != "" {
				p.lost[n.Name] = true
				byEvidence[evidence] = append(byEvidence[evidence], n.Name)
			}
		}
		for _, evidence := range slices.Sorted(maps.Keys(byEvidence)) {
			d.notef("A node has lost a GPU, and stays in pool %s, where apply skips it until the repair: %s (%s).", p.name, diag.List(byEvidence[evidence]), evidence)
		}
		if p.gpus > 3 && p.gpus%2 == 1 {
			d.notef("Pool %s has gpus: %d, which few machines are built with. If a GPU has failed, set it to %d after the repair.", p.name, p.gpus, p.gpus+1)
		}
	}
}
