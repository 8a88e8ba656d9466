package repartition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A part is a piece of a Problem that shares no pod or node with the rest, in the terms of
// its program: rows that must not fall below zero, and what each choice adds to them.
//
// Each demand has a row, which also counts the devices that only it can use. Devices
// that the same several demands can use have one row together, from which flows lead to theirs.
type part struct {
	// Problem has only the part's nodes and pending pods. origin has the index of each node in the whole.
	*Problem
	origin []int

	// rowOf has the row of each supply, or -1. The rows of the demands come first.
	rowOf []int
	// start is each row's value if nothing is drained.
	start   Counts
	flows   []flow
	shapes  []shape
	shapeOf map[int]int
	// effects has what draining each node adds to the rows, before its layouts.
	effects []Counts

	best Answer
}

// A flow gives devices of a shared row to a demand.
type flow struct{ from, to int }

// A shape is what the kinds with the same effect on the rows have in common. Treating them as one spares the search their symmetry.
type shape struct {
	// layouts are by row. None is contained in another.
	layouts []Counts
	// index has, by kind, the kind's own index of each of the layouts.
	index map[int][]int
}

// split divides the problem into its independent parts.
func (p *Problem) split() []*part {
	rowOf, flows := p.rows()
	whole := part{Problem: p, rowOf: rowOf}
	// The sets are of rows, followed by kinds.
	kinds := len(p.Pending) + len(p.Supplies)
	sets := newDisjointSets(kinds + len(p.Kinds))
	for _, f := range flows {
		sets.join(f.from, f.to)
	}
	for kind, layouts := range p.Kinds {
		for _, layout := range layouts {
			sets.joinAll(kinds+kind, whole.byRow(layout))
		}
	}
	for _, n := range p.Nodes {
		sets.joinAll(kinds+n.Kind, whole.effect(n))
		sets.joinAll(kinds+n.Kind, n.Running)
		sets.joinAll(kinds+n.Kind, whole.byRow(n.Free))
	}
	var parts []*part
	seen := map[int]bool{}
	for demand, pods := range p.Pending {
		set := sets.find(demand)
		if pods == 0 || seen[set] {
			continue
		}
		seen[set] = true
		hasRow := func(row int) bool { return sets.find(row) == set }
		parts = append(parts, whole.restricted(flows, hasRow, func(kind int) bool { return hasRow(kinds + kind) }))
	}
	return parts
}

// rows gives each supply its row.
func (p *Problem) rows() (rowOf []int, flows []flow) {
	shared := map[string]int{}
	for _, demands := range p.Supplies {
		switch len(demands) {
		case 0:
			rowOf = append(rowOf, -1)
		case 1:
			rowOf = append(rowOf, demands[0])
		default:
			key := fmt.Sprint(slices.Sorted(slices.Values(demands)))
			if _, known := shared[key]; !known {
				row := len(p.Pending) + len(shared)
				shared[key] = row
				for _, d := range demands {
					flows = append(flows, flow{from: row, to: d})
				}
			}
			rowOf = append(rowOf, shared[key])
		}
	}
	return rowOf, flows
}

func (p *part) restricted(flows []flow, hasRow, hasKind func(int) bool) *part {
	own := &Problem{Supplies: p.Supplies, Kinds: p.Kinds, Pending: make([]int, len(p.Pending)), Evicted: Counts{}, Free: p.Free}
	r := &part{Problem: own, rowOf: p.rowOf, start: Counts{}, shapeOf: map[int]int{}}
	r.flows = slices.DeleteFunc(slices.Clone(flows), func(f flow) bool { return !hasRow(f.to) })
	for i, n := range p.Nodes {
		if hasKind(n.Kind) {
			own.Nodes = append(own.Nodes, n)
			r.origin = append(r.origin, i)
			r.effects = append(r.effects, p.effect(n))
			r.addShape(n.Kind)
		}
	}
	r.start.add(p.byRow(own.untouched().devices), 1)
	maps.DeleteFunc(r.start, func(row, _ int) bool { return !hasRow(row) })
	for demand, pods := range p.Pending {
		if hasRow(demand) {
			own.Pending[demand] = pods
			own.Evicted[demand] = p.Evicted[demand]
			r.start[demand] -= pods + p.Evicted[demand]
		}
	}
	r.best.Score, _, _ = own.Evaluate(nil)
	return r
}

func (p *part) byRow(devices Counts) Counts {
	rows := Counts{}
	for supply, n := range devices {
		if row := p.rowOf[supply]; row >= 0 && n != 0 {
			rows[row] += n
		}
	}
	return rows
}

func (p *part) effect(n Node) Counts {
	effect := p.byRow(n.Kept)
	effect.add(p.byRow(n.Free), -1)
	effect.add(n.Running, -1)
	maps.DeleteFunc(effect, func(_, n int) bool { return n == 0 })
	return effect
}

func (p *part) addShape(kind int) {
	if _, known := p.shapeOf[kind]; known {
		return
	}
	var all []Counts
	for _, layout := range p.Kinds[kind] {
		all = append(all, p.byRow(layout))
	}
	var index []int
	for i, layout := range all {
		repeated := slices.ContainsFunc(all[:i], func(other Counts) bool { return maps.Equal(other, layout) })
		surpassed := slices.ContainsFunc(all, func(other Counts) bool { return other.covers(layout) && !maps.Equal(other, layout) })
		if !repeated && !surpassed {
			index = append(index, i)
		}
	}
	slices.SortFunc(index, func(a, b int) int { return cmp.Compare(fmt.Sprint(all[a]), fmt.Sprint(all[b])) })
	var layouts []Counts
	for _, i := range index {
		layouts = append(layouts, all[i])
	}
	at := slices.IndexFunc(p.shapes, func(s shape) bool { return slices.EqualFunc(s.layouts, layouts, maps.Equal) })
	if at < 0 {
		at = len(p.shapes)
		p.shapes = append(p.shapes, shape{layouts: layouts, index: map[int][]int{}})
	}
	p.shapes[at].index[kind] = index
	p.shapeOf[kind] = at
}

func (c Counts) covers(other Counts) bool {
	for key, n := range other {
		if c[key] < n {
			return false
		}
	}
	return true
}

func (c Counts) keys() []int { return slices.Sorted(maps.Keys(c)) }

// disjointSets has the parent of each element.
type disjointSets []int

func newDisjointSets(size int) disjointSets {
	sets := make(disjointSets, size)
	for i := range sets {
		sets[i] = i
	}
	return sets
}

func (s disjointSets) find(i int) int {
	for s[i] != i {
		s[i] = s[s[i]]
		i = s[i]
	}
	return i
}

func (s disjointSets) join(a, b int) { s[s.find(a)] = s.find(b) }

func (s disjointSets) joinAll(a int, others Counts) {
	for b := range others {
		s.join(a, b)
	}
}
