// Package repartition chooses the nodes to drain, and their new layouts, so that the fewest pods
// are left without a device, then the fewest nodes are drained, and then the fewest pods are evicted.
//
// It is an integer program, solved by branch and bound. Floating point only guides the search: each
// answer is counted again in integers, and each bound is recomputed from its multipliers.
package repartition

import (
	"maps"
	"slices"
)

// A Problem is a cluster in which each pod takes one device. Supplies, demands and kinds are referred to by their index.
type Problem struct {
	// Supplies are the sorts of device. Each lists the demands that can use it.
	Supplies [][]int
	// Pending has, for each demand, the number of pods that wait. A demand is a set of pods that accept the same devices.
	Pending []int
	// Evicted are the pods, by demand, that lose their device in any case. The devices that are free today must suffice for them.
	Evicted Counts
	// Free are the free devices, by supply, of the nodes that may not be drained.
	Free Counts
	// Kinds has, for each kind of slot, the layouts that one slot can be given. Earlier ones are preferred.
	Kinds [][]Counts
	// Nodes are those that may be drained. Among equals, earlier ones are drained first.
	Nodes []Node
}

// Counts are numbers of devices by supply, or of pods by demand.
type Counts map[int]int

func (c Counts) add(other Counts, times int) {
	for key, n := range other {
		c[key] += n * times
	}
}

func (c Counts) total() int { return sum(slices.Collect(maps.Values(c))) }

// A Node is a node that may be drained.
type Node struct {
	// Slots is how many parts of the node get a layout of Kind. A slot is a GPU, or all of them where they must be alike.
	Kind, Slots int
	// Free are the devices that no pod has today. Kept are those that it has after a drain, whatever its layouts.
	Free, Kept Counts
	// Running are the pods, by demand, that need another device after a drain. Evictions also counts those that need none.
	Running   Counts
	Evictions int
	// Reversible is set if some layouts give the node back all that it has today, so that draining it never serves fewer pods.
	Reversible bool
}

// A Drain gives a node a layout for each slot.
type Drain struct {
	Node    int
	Layouts []int
}

// A Score is the three aims, in the order of their importance.
type Score struct {
	Unserved int `json:"unserved"`
	Drained  int `json:"drained"`
	Evicted  int `json:"evicted"`
}

// An Answer is the best change that was found.
type Answer struct {
	Score
	// Drains are in the order of the nodes.
	Drains []Drain
	// Bound has the proven least of each aim, among the changes that are as good as the Answer in the earlier aims.
	Bound Score
}

// Optimal reports whether the unserved pods and the drained nodes are both proven least.
func (a Answer) Optimal() bool { return a.Unserved == a.Bound.Unserved && a.Drained == a.Bound.Drained }

// An aim is one field of a Score.
type aim int

const (
	leastUnserved aim = iota
	leastDrained
	leastEvicted
)

func (s *Score) of(a aim) *int { return [...]*int{&s.Unserved, &s.Drained, &s.Evicted}[a] }

// BetterThan compares two scores by the first aim in which they differ.
func (s Score) BetterThan(other Score) bool {
	for a := range leastEvicted + 1 {
		if *s.of(a) != *other.of(a) {
			return *s.of(a) < *other.of(a)
		}
	}
	return false
}
