package repartition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// needs rounds down the devices that a relaxation makes, by shape and row, and leaves out those that no pod needs.
// short lists the variables whose fractions a row cannot do without.
func (m *model) needs(values []float64) (needs []Counts, short []int) {
	for range m.shapes {
		needs = append(needs, Counts{})
	}
	for _, row := range sortedKeys(m.balances) {
		surplus := values[m.balances[row]] + float64(m.start[row])
		var variables []int
		for _, made := range m.made {
			if v, makes := made[row]; makes {
				surplus -= fraction(values[v])
				variables = append(variables, v)
			}
		}
		if surplus < -tolerance {
			short = append(short, variables...)
		}
		spare := max(floor(surplus), 0)
		for s, made := range m.made {
			if v, makes := made[row]; makes {
				unneeded := min(spare, floor(values[v]))
				needs[s][row] = floor(values[v]) - unneeded
				spare -= unneeded
			}
		}
	}
	return needs, short
}

// offer turns a relaxation with whole nodes into drains, and keeps them if they are the best so far.
func (m *model) offer(values []float64, needs []Counts) {
	nodes := make([][]int, len(m.shapes))
	for _, g := range m.groups {
		s := m.shapeOf[m.Nodes[g.nodes[0]].Kind]
		nodes[s] = append(nodes[s], g.nodes[:min(max(floor(values[g.variable]), 0), len(g.nodes))]...)
	}
	var drains []Drain
	for s, shape := range m.shapes {
		slots := 0
		for _, node := range nodes[s] {
			slots += m.Nodes[node].Slots
		}
		var shares []float64
		for _, cut := range m.cuts[s] {
			shares = append(shares, values[cut])
		}
		counts := shape.cover(needs[s], shares, slots)
		if counts == nil {
			return
		}
		drains = append(drains, m.deal(shape, nodes[s], counts)...)
	}
	if score, _, ok := m.Evaluate(drains); ok && score.BetterThan(m.best.Score) {
		m.best.Score = score
		m.best.Drains = drains
	}
}

// cover returns how many slots get each layout so that they have what is needed, or nil if it finds no way.
// It keeps the whole part of the relaxation's shares, and searches for the few slots that remain.
func (s shape) cover(need Counts, shares []float64, slots int) []int {
	c := covering{shape: s, counts: make([]int, len(shares)), most: Counts{}, failed: map[string]bool{}}
	need = maps.Clone(need)
	for i, share := range shares {
		c.counts[i] = max(floor(share), 0)
		c.order = append(c.order, i)
		need.add(s.layouts[i], -c.counts[i])
		for row, n := range s.layouts[i] {
			c.most[row] = max(c.most[row], n)
		}
	}
	slices.SortStableFunc(c.order, func(a, b int) int { return cmp.Compare(fraction(shares[b]), fraction(shares[a])) })
	left := slots - sum(c.counts)
	if left < 0 || !c.search(need, left) {
		return nil
	}
	c.counts[slices.Index(c.counts, slices.Max(c.counts))] += slots - sum(c.counts)
	return c.counts
}

type covering struct {
	shape
	counts, order []int
	// most is the most that one slot gives each row.
	most   Counts
	failed map[string]bool
}

// maxDeadEnds bounds a covering. Where it gives up, the branch and bound goes on to the layouts themselves.
const maxDeadEnds = 300

func (c *covering) search(need Counts, slots int) bool {
	maps.DeleteFunc(need, func(_, n int) bool { return n <= 0 })
	if len(need) == 0 {
		return true
	}
	rows := need.keys()
	key := fmt.Sprint(slots, need)
	tooMany := slices.ContainsFunc(rows, func(row int) bool { return need[row] > slots*c.most[row] })
	if tooMany || c.failed[key] || len(c.failed) > maxDeadEnds {
		return false
	}
	scarcest := slices.MinFunc(rows, func(a, b int) int { return cmp.Compare(c.most[a], c.most[b]) })
	for _, i := range c.order {
		if c.layouts[i][scarcest] == 0 {
			continue
		}
		rest := maps.Clone(need)
		rest.add(c.layouts[i], -1)
		if c.search(rest, slots-1) {
			c.counts[i]++
			return true
		}
	}
	c.failed[key] = true
	return false
}

// deal gives the layouts to the nodes, the largest first. As many as can get a single layout, so that few nodes are unlike all others.
func (p *part) deal(s shape, nodes, counts []int) []Drain {
	slices.SortFunc(nodes, func(a, b int) int {
		return cmp.Or(cmp.Compare(p.Nodes[b].Slots, p.Nodes[a].Slots), cmp.Compare(p.Nodes[a].Kind, p.Nodes[b].Kind), cmp.Compare(a, b))
	})
	var drains []Drain
	current := 0
	for _, node := range nodes {
		n := p.Nodes[node]
		d := Drain{Node: node}
		for len(d.Layouts) < n.Slots {
			if counts[current] < n.Slots-len(d.Layouts) {
				current = slices.Index(counts, slices.Max(counts))
			}
			taken := min(counts[current], n.Slots-len(d.Layouts))
			counts[current] -= taken
			d.Layouts = append(d.Layouts, slices.Repeat([]int{s.index[n.Kind][current]}, taken)...)
		}
		slices.Sort(d.Layouts)
		drains = append(drains, d)
	}
	return drains
}
