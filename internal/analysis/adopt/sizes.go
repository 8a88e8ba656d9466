package adopt

import (
	"cmp"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// mergeSizes joins the pools of one node group that differ only in their number of GPUs, since its template cannot tell them apart.
func (d *draft) mergeSizes() {
	place := d.places()
	var homes []*pool
	for _, p := range slices.SortedStableFunc(slices.Values(d.pools), func(a, b *pool) int { return cmp.Compare(b.gpus, a.gpus) }) {
		p.counts = site.GPUCounts{p.gpus}
		i := slices.IndexFunc(homes, func(home *pool) bool {
			// A node that joined since the last apply has no pool's label.
			namedAlike := home.givenName() == "" || p.givenName() == "" || home.givenName() == p.givenName()
			return p.nodeGroup.key != "" && home.nodeGroup == p.nodeGroup && namedAlike && home.extends(p.shape)
		})
		if i < 0 {
			homes = append(homes, p)
			continue
		}
		home := homes[i]
		home.counts = site.NewGPUCounts(append(home.counts, p.gpus)...)
		home.nodes = append(home.nodes, p.nodes...)
		slices.SortFunc(home.nodes, func(a, b *site.Node) int { return cmp.Compare(place[a], place[b]) })
	}
	d.pools = slices.DeleteFunc(d.pools, func(p *pool) bool { return !slices.Contains(homes, p) })
}

// places returns the index of each node.
func (d *draft) places() map[*site.Node]int {
	place := map[*site.Node]int{}
	for i, n := range d.today.Site.Nodes {
		place[n] = i
	}
	return place
}

// extends reports whether a pool of this shape gives a machine of the smaller one's size that very shape.
func (s shape) extends(smaller shape) bool {
	for index := range smaller.gpus {
		if !maps.Equal(s.geometryAt(index), smaller.geometryAt(index)) {
			return false
		}
	}
	smaller.gpus = s.gpus
	smaller.partitions = s.partitions
	return s.key() == smaller.key()
}

func (s shape) geometryAt(index int) gpu.Geometry {
	for _, p := range s.partitions {
		if p.devices == nil || slices.Contains(p.devices, index) {
			return p.geometry
		}
	}
	return nil
}
