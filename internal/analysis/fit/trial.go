package fit

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A trial holds one demand against the cluster.
type trial struct {
	*Cluster
	*demand
	placement site.Placement
	// ruling is nil without admission rules. rulings are shared with the trials of the pod's variants.
	ruling  *osmo.Result
	results map[string]*osmo.Result
	// served keeps what each shape's devices make of the pod. A pod that selects by name has a cell for each node.
	served map[string]outcome
}

func (c *Cluster) trial(d *demand) *trial {
	first := trial{Cluster: c, results: map[string]*osmo.Result{}}
	return first.of(d)
}

// of returns the trial of a variant of the pod.
func (t *trial) of(d *demand) *trial {
	return &trial{Cluster: t.Cluster, demand: d, placement: d.placement(), ruling: t.rule(d), results: t.results, served: map[string]outcome{}}
}

// seen returns the cluster as the pod sees it.
func (t *trial) seen() *view {
	keys := t.placement.Keys()
	if slices.ContainsFunc(t.Claims, claim.namesGPUs) {
		keys = append(keys, site.NameLabel)
	}
	return t.view(keys)
}

func (t *trial) run() Verdict {
	counted := tally{refused: map[Reason]int{}}
	view := t.seen()
	if t.ruling != nil && t.ruling.Refusal() != "" {
		return t.refuse(Reason{Cause: ByRule, Message: t.ruling.Refusal()})
	}
	unselected := view.nodes
	for _, cell := range view.candidates(t.placement) {
		if t.abandoned.given() {
			break
		}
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
	v := counted.verdict()
	if len(t.Unlisted) > 0 && v.Fits {
		v.Unknown = append(v.Unknown, "what its scheduler makes of "+diag.List(t.Unlisted))
	}
	if t.ruling != nil && v.Fits {
		for _, problem := range t.ruling.Undecided() {
			v.Unknown = append(v.Unknown, "what a rule says: "+problem)
		}
	}
	return v
}

// count adds the nodes of a cell that the pod selects.
func (t *trial) count(cell *cell, selects site.Truth, counted *tally) {
	o := t.on(cell)
	if o.unschedulable() {
		counted.add(o, cell.nodes)
		return
	}
	if selects == site.Unknown && o.unknown == "" {
		o.unknown = "whether the nodes have the labels that it selects"
	}
	needs := t.catalog.fromAllocatable(t.demand, cell.gpus)
	if t.ruling == nil && cell.smallest != nil && cell.smallest.lacks(needs) < 0 {
		counted.add(t.within(o, cell.gpus, sized{size: cell.smallest}, needs), cell.nodes)
		return
	}
	for _, s := range t.folded(cell.sizes, needs) {
		counted.add(t.within(o, cell.gpus, s, needs), s.nodes)
	}
}

// folded joins the sizes that would have one outcome. Nodes of one make differ
// by a few bytes of memory, so there can be as many sizes as nodes.
func (t *trial) folded(sizes []sized, needs []request) []sized {
	type fate struct {
		lacks, shape  int
		none, unknown bool
	}
	var alike []sized
	index := map[fate]int{}
	for _, s := range sizes {
		f := fate{lacks: s.lacks(needs), unknown: s.size == nil}
		if f.lacks >= 0 {
			f.none = s.amounts[needs[f.lacks].Name] == 0
		} else {
			f.shape = s.shape
		}
		if i, seen := index[f]; seen {
			alike[i].nodes += s.nodes
		} else {
			index[f] = len(alike)
			alike = append(alike, s)
		}
	}
	return alike
}

// on judges what the nodes of a cell have in common.
func (t *trial) on(cell *cell) outcome {
	tainted := t.untolerated(cell.taints)
	if tainted.refuses() {
		return tainted
	}
	o, known := t.served[cell.kind]
	if !known || slices.ContainsFunc(t.Claims, claim.namesGPUs) {
		o = t.catalog.serve(t.demand, cell.gpus)
		t.served[cell.kind] = o
	}
	o.unknown = cmp.Or(o.unknown, tainted.unknown)
	if !o.refuses() && cell.gpus.none && t.Runtime != "" {
		o.warning = t.Runtime
	}
	return o
}

// within goes on from the outcome of a cell to that of its nodes of one size.
// Rules and quotas come late, so that they are blamed only on nodes that the scheduler would pick.
func (t *trial) within(o outcome, g *gpus, s sized, needs []request) outcome {
	if i := s.lacks(needs); i >= 0 {
		return s.shortOf(needs[i], g)
	}
	if ruled := t.ruledOut(s.shape); ruled.refuses() {
		return ruled
	}
	if over := t.overQuota(g); over.refuses() {
		return over
	}
	if s.size == nil && len(needs) > 0 && o.unknown == "" {
		o.unknown = "the " + needs[0].Name + " of nodes that were not given"
	}
	return o
}
