package suggest

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// A problem is a cluster as the solver takes it, with the way back.
type problem struct {
	*cluster
	repartition.Problem
	asked      []string
	considered int
	// drainable has the node of each of Nodes, and geometries the geometry of each layout of Kinds.
	drainable  []*node
	geometries [][]gpu.Geometry
	// pools has the pool of each layout instead, for the kinds of addJoiningNode.
	pools map[int][]*fleet.Pool
	// supplies and kinds map a description of each to its index.
	supplies, kinds map[string]int
}

// A nodeAdder adds a node that may be drained, and reports false if there is nothing that it could become.
type nodeAdder func(p *problem, n *node, free repartition.Counts) bool

func (c *cluster) problem(add nodeAdder) *problem {
	p := &problem{cluster: c, asked: c.offers.asked, considered: len(c.waiting), supplies: map[string]int{}, kinds: map[string]int{}}
	p.pools = map[int][]*fleet.Pool{}
	p.Free = repartition.Counts{}
	p.Pending = make([]int, len(p.asked))
	for _, w := range c.waiting {
		p.Pending[w.want.demand]++
	}
	for _, n := range c.nodes {
		free := repartition.Counts{}
		for i, s := range n.stocks {
			free[p.supply(c.offers.today[n][i])] += s.free
		}
		if n.family != nil && !n.spared && add(p, n, free) {
			continue
		}
		for supply, count := range free {
			p.Free[supply] += count
		}
	}
	p.addDisplaced()
	return p
}

// addDisplaced adds the pods that the fleet already evicts, as far as today's free devices suffice for them.
func (p *problem) addDisplaced() {
	pending := p.Pending
	p.Pending = make([]int, len(pending))
	for _, d := range p.displaced {
		p.Pending[d.want.demand]++
	}
	_, unplaced, _ := p.Evaluate(nil)
	p.Evicted = repartition.Counts{}
	for demand, pods := range p.Pending {
		p.Evicted[demand] = pods - unplaced[demand]
	}
	p.Pending = pending
}

func (p *problem) supply(o *offer) int {
	key := fmt.Sprint(o.demands)
	if _, known := p.supplies[key]; !known {
		p.supplies[key] = len(p.Supplies)
		p.Supplies = append(p.Supplies, o.demands)
	}
	return p.supplies[key]
}

// addNode is the nodeAdder that allows each GPU any geometry.
func (p *problem) addNode(n *node, free repartition.Counts) bool {
	f := n.family
	gpus := n.Allocation.Hardware.GPUs
	slots := len(f.partitionable(gpus))
	supplyOf := map[string]int{}
	for i, v := range f.variants {
		supplyOf[v.profile] = p.supply(p.offers.after[n][i])
	}
	whole, mayBeWhole := supplyOf[""]
	if slots == 0 || slots < gpus && (f.uniform || !mayBeWhole) || len(n.Allocation.GPUs) != gpus {
		return false
	}
	node := repartition.Node{Slots: slots, Free: free, Kept: repartition.Counts{}, Running: n.demands(), Evictions: len(n.evicts)}
	if slots < gpus {
		node.Kept[whole] = gpus - slots
	}
	gpusPerSlot := 1
	if f.uniform {
		node.Slots = 1
		gpusPerSlot = gpus
	}
	node.Kind = p.kind(f, supplyOf, gpusPerSlot)
	if len(p.Kinds[node.Kind]) == 0 {
		return false
	}
	node.Reversible = p.isReversible(n, node.Kind, supplyOf)
	p.Nodes = append(p.Nodes, node)
	p.drainable = append(p.drainable, n)
	return true
}

// demands counts the node's running pods by demand.
func (n *node) demands() repartition.Counts {
	counts := repartition.Counts{}
	for _, r := range n.running {
		counts[r.want.demand]++
	}
	return counts
}

func (p *problem) kind(f *family, supplyOf map[string]int, gpusPerSlot int) int {
	key := fmt.Sprint(f.pool.Name, supplyOf, gpusPerSlot)
	if kind, known := p.kinds[key]; known {
		return kind
	}
	geometries := p.cluster.geometries(f, func(v *variant) bool { return len(p.Supplies[supplyOf[v.profile]]) > 0 })
	var layouts []repartition.Counts
	for _, g := range geometries {
		layout := repartition.Counts{}
		for profile, count := range devicesOf(g) {
			layout[supplyOf[profile]] += count * gpusPerSlot
		}
		layouts = append(layouts, layout)
	}
	p.kinds[key] = len(p.Kinds)
	p.Kinds = append(p.Kinds, layouts)
	p.geometries = append(p.geometries, geometries)
	return p.kinds[key]
}

// devicesOf counts a GPU's devices by profile, with "" for the whole GPU.
func devicesOf(g gpu.Geometry) gpu.Geometry {
	if g == nil {
		return gpu.Geometry{"": 1}
	}
	return g
}

// isReversible reports whether a drained node could get back the devices that it has, for the same pods.
func (p *problem) isReversible(n *node, kind int, supplyOf map[string]int) bool {
	takers := map[string][]int{}
	for i, s := range n.stocks {
		after, allowed := supplyOf[s.device.Profile]
		if !allowed || after != p.supply(p.offers.today[n][i]) {
			return false
		}
		takers[s.device.Profile] = p.Supplies[after]
	}
	for _, r := range n.running {
		if !slices.Contains(takers[r.profile], r.want.demand) {
			return false
		}
	}
	for _, today := range n.Allocation.GPUs {
		covers := func(g gpu.Geometry) bool {
			for profile, count := range devicesOf(today.Geometry) {
				if devicesOf(g)[profile] < count {
					return false
				}
			}
			return true
		}
		if !slices.ContainsFunc(p.geometries[kind], covers) {
			return false
		}
	}
	return true
}

// A move gives a node a geometry for each GPU.
type move struct {
	node *node
	gpus []gpu.Geometry
	// to is the pool that it must join, or nil if any with those geometries will do.
	to *fleet.Pool
}

func (p *problem) moveOf(d repartition.Drain) move {
	n := p.drainable[d.Node]
	if pools := p.pools[p.Nodes[d.Node].Kind]; pools != nil {
		to := pools[d.Layouts[0]]
		return move{node: n, gpus: geometriesOf(to), to: to}
	}
	m := move{node: n, gpus: make([]gpu.Geometry, n.Allocation.Hardware.GPUs)}
	for slot, index := range n.family.partitionable(len(m.gpus)) {
		m.gpus[index] = p.geometries[p.Nodes[d.Node].Kind][d.Layouts[min(slot, len(d.Layouts)-1)]]
	}
	return m
}

func (m move) changesNothing() bool {
	var today []gpu.Geometry
	for _, g := range m.node.Allocation.GPUs {
		today = append(today, g.Geometry)
	}
	return describe(today) == describe(m.gpus)
}

// describe returns a text that is equal for nodes with the same geometries, in any order.
func describe(gpus []gpu.Geometry) string {
	var texts []string
	for _, g := range gpus {
		texts = append(texts, devicesOf(g).String())
	}
	slices.Sort(texts)
	return strings.Join(texts, "; ")
}
