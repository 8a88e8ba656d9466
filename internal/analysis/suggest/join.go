package suggest

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// A joining is what a node would offer as a member of a pool that pods select. It gets the pool's
// label only if all its GPUs are as the pool has them, so this is a choice for the whole node.
type joining struct {
	pool *fleet.Pool
	// offers are by profile.
	offers map[string]*offer
}

// joinings returns the selected pools that a node could be repartitioned to join. offerIn returns a variant's offer in a pool.
func (c *cluster) joinings(n *node, l *lens, offerIn func(*variant, *fleet.Pool) *offer) []joining {
	var all []joining
	for _, p := range c.result.Fleet.Pools {
		if !l.values[site.LabelPool][p.Name] || !c.isOpenTo(p, n) || (move{node: n, gpus: geometriesOf(p)}).changesNothing() {
			continue
		}
		j := joining{pool: p, offers: map[string]*offer{}}
		devices := totalDevices(p)
		for _, v := range n.family.variants {
			if devices[v.profile] > 0 {
				j.offers[v.profile] = offerIn(v, p)
			}
		}
		if len(j.offers) == len(devices) {
			all = append(all, j)
		}
	}
	return all
}

// isOpenTo reports whether a pool names its nodes, and has the settings and the size of n.
func (c *cluster) isOpenTo(p *fleet.Pool, n *node) bool {
	return c.families[p] == n.family && len(p.Selector) == 0 && p.GPUs.Only() == n.Allocation.Hardware.GPUs
}

func geometriesOf(p *fleet.Pool) []gpu.Geometry {
	gpus := make([]gpu.Geometry, len(p.Partitions))
	for i, partition := range p.Partitions {
		if partition != nil {
			gpus[i] = partition.Slices
		}
	}
	return gpus
}

// totalDevices counts the devices of one of a pool's nodes by profile.
func totalDevices(p *fleet.Pool) map[string]int {
	total := map[string]int{}
	for _, g := range geometriesOf(p) {
		for profile, count := range devicesOf(g) {
			total[profile] += count
		}
	}
	return total
}

// addJoiningNode is the nodeAdder that allows a node only its joinings.
func (p *problem) addJoiningNode(n *node, free repartition.Counts) bool {
	var layouts []repartition.Counts
	var pools []*fleet.Pool
	var key string
	for _, j := range p.offers.joining[n] {
		layout := repartition.Counts{}
		devices := totalDevices(j.pool)
		for _, v := range n.family.variants {
			if o := j.offers[v.profile]; o != nil {
				layout[p.supply(o)] += devices[v.profile]
			}
		}
		layouts = append(layouts, layout)
		pools = append(pools, j.pool)
		key += fmt.Sprint(j.pool.Name, layout)
	}
	if len(layouts) == 0 {
		return false
	}
	if _, known := p.kinds[key]; !known {
		p.kinds[key] = len(p.Kinds)
		p.pools[len(p.Kinds)] = pools
		p.Kinds = append(p.Kinds, layouts)
	}
	p.Nodes = append(p.Nodes, repartition.Node{Kind: p.kinds[key], Slots: 1, Free: free, Running: n.demands(), Evictions: len(n.evicts)})
	p.drainable = append(p.drainable, n)
	return true
}
