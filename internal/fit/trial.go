package fit

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/site"
)

// A trial holds one demand against the cluster.
type trial struct {
	*Cluster
	*demand
	placement site.Placement
}

func (c *Cluster) trial(d *demand) *trial {
	return &trial{Cluster: c, demand: d, placement: d.placement()}
}

// seen returns the cluster as the pod sees it.
func (t *trial) seen() *view {
	keys := t.placement.Keys()
	if slices.ContainsFunc(t.Claims, claim.namesCards) {
		keys = append(keys, site.NameLabel)
	}
	return t.view(keys)
}

func (t *trial) run() Verdict {
	counted, view := tally{refused: map[Reason]int{}}, t.seen()
	unselected := view.nodes
	for _, cell := range view.candidates(t.placement) {
		if selects := t.placement.Selects(cell.label); selects != site.No {
			unselected -= cell.nodes
			t.count(cell, selects, &counted)
		}
	}
	if t.partial && !t.catalog.wantsGPU(t.demand) {
		o := t.overQuota(&gpus{})
		o.unknown = "the nodes without GPUs, which were not given"
		counted.add(o, 0)
	}
	switch {
	case len(t.nodes) == 0 && !counted.Fits:
		counted.add(refusal(Unschedulable, "the cluster has no nodes", nil), 0)
	case unselected > 0 || !counted.Fits && len(counted.refused) == 0:
		counted.add(refusal(Unschedulable, t.mismatch(), nil), unselected)
	}
	return counted.verdict()
}

// count adds the nodes of a cell that the pod selects.
func (t *trial) count(cell *cell, selects site.Truth, counted *tally) {
	o := t.on(cell)
	if o.refuses() {
		counted.add(o, cell.nodes)
		return
	}
	if selects == site.Unknown && o.unknown == "" {
		o.unknown = "whether the nodes have the labels that it selects"
	}
	needs := t.catalog.fromAllocatable(t.demand, cell.gpus)
	if cell.smallest != nil && cell.smallest.lacks(needs) < 0 {
		counted.add(t.within(o, cell.gpus, cell.smallest, needs), cell.nodes)
		return
	}
	// Nodes of one make differ by a few bytes of memory, so there can be as many sizes as nodes.
	type shortage struct {
		request       int
		none, unknown bool
	}
	var kinds []shortage
	var alike []sized
	for _, s := range cell.sizes {
		kind := shortage{request: s.lacks(needs), unknown: s.size == nil}
		kind.none = kind.request >= 0 && s.amounts[needs[kind.request].Name] == 0
		if i := slices.Index(kinds, kind); i >= 0 {
			alike[i].nodes += s.nodes
		} else {
			kinds, alike = append(kinds, kind), append(alike, s)
		}
	}
	for _, s := range alike {
		counted.add(t.within(o, cell.gpus, s.size, needs), s.nodes)
	}
}

// on judges what the nodes of a cell have in common.
func (t *trial) on(cell *cell) outcome {
	if o := t.untolerated(cell.taints); o.refuses() {
		return o
	}
	o := t.catalog.serve(t.demand, cell.gpus)
	if !o.refuses() && cell.gpus.none && t.Runtime != "" {
		o.warning = t.Runtime
	}
	return o
}

// within goes on from the outcome of a cell to that of its nodes of one size.
// The quota comes last, so that it is blamed only where nothing else is wrong.
func (t *trial) within(o outcome, g *gpus, s *size, needs []request) outcome {
	if i := s.lacks(needs); i >= 0 {
		return s.shortOf(needs[i], g)
	}
	if over := t.overQuota(g); over.refuses() {
		return over
	}
	if s == nil && len(needs) > 0 && o.unknown == "" {
		o.unknown = "the " + needs[0].Name + " of nodes that were not given"
	}
	return o
}
