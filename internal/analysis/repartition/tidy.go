package repartition

import (
	"cmp"
	"fmt"
	"slices"
)

// tidy simplifies the best answer without serving fewer pods. It drops the drains that are not
// needed, which only an unfinished search has, and uses spare devices to make more nodes alike.
func (p *part) tidy() {
	b := p.untouched()
	drains := p.best.Drains
	for _, d := range drains {
		b.drain(d, 1)
	}
	// replace exchanges drains for others, unless that serves fewer pods.
	replace := func(old, with []Drain) bool {
		b.exchange(old, with)
		unserved, ok := b.serve()
		if ok && sum(unserved) <= p.best.Unserved {
			return true
		}
		b.exchange(with, old)
		return false
	}
	if !p.best.Optimal() {
		slices.SortStableFunc(drains, func(a, b Drain) int { return cmp.Compare(p.Nodes[b.Node].Evictions, p.Nodes[a.Node].Evictions) })
		drains = slices.DeleteFunc(drains, func(d Drain) bool { return replace([]Drain{d}, nil) })
	}
	for p.mergeOne(drains, replace) {
	}
	p.best.Drains = drains
}

func (b balance) exchange(old, with []Drain) {
	for _, d := range old {
		b.drain(d, -1)
	}
	for _, d := range with {
		b.drain(d, 1)
	}
}

// mergeOne gives one set of identical nodes the layouts of another set, or else fewer different layouts. It reports whether it could.
func (p *part) mergeOne(drains []Drain, replace func(old, with []Drain) bool) bool {
	alike := map[string][]Drain{}
	for _, d := range drains {
		key := fmt.Sprint(p.Nodes[d.Node].Kind, d.Layouts)
		alike[key] = append(alike[key], d)
	}
	var sets [][]Drain
	for _, key := range sortedKeys(alike) {
		sets = append(sets, alike[key])
	}
	slices.SortStableFunc(sets, func(a, b []Drain) int { return cmp.Compare(len(a), len(b)) })
	for i, set := range sets {
		var candidates [][]int
		for j, other := range slices.Backward(sets) {
			if i != j && p.Nodes[other[0].Node].Kind == p.Nodes[set[0].Node].Kind && len(other[0].Layouts) == len(set[0].Layouts) {
				candidates = append(candidates, other[0].Layouts)
			}
		}
		for _, layouts := range append(candidates, plainer(set[0].Layouts)...) {
			with := slices.Clone(set)
			for k := range with {
				with[k].Layouts = layouts
			}
			if replace(set, with) {
				for _, d := range set {
					copy(d.Layouts, layouts)
				}
				return true
			}
		}
	}
	return false
}

// plainer returns each way to replace one of a node's layouts with another that it has.
func plainer(layouts []int) [][]int {
	var ways [][]int
	different := slices.Compact(slices.Clone(layouts))
	for _, gone := range different {
		for _, kept := range different {
			if gone == kept {
				continue
			}
			way := slices.Clone(layouts)
			for i := range way {
				if way[i] == gone {
					way[i] = kept
				}
			}
			slices.Sort(way)
			ways = append(ways, way)
		}
	}
	return ways
}
