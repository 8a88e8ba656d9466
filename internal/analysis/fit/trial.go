package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A trial evaluates one demand against the cluster.
type trial struct {
	*Cluster
	*demand
	placement site.Placement
	// ruleResult is nil without admission rules. ruleCache is shared with the trials of the pod's variants.
	ruleResult *osmo.Result
	ruleCache  map[string]*osmo.Result
	// served caches the device outcome by node shape, because a pod that selects by name has a cell for each node.
	served map[string]outcome
	// failure is the error of a selector that the last run was sure to meet, or nil.
	failure *failure
}

func (c *Cluster) trial(d *demand) *trial {
	first := trial{Cluster: c, ruleCache: map[string]*osmo.Result{}}
	return first.variant(d)
}

// variant returns the trial of a changed version of the pod.
func (t *trial) variant(d *demand) *trial {
	return &trial{Cluster: t.Cluster, demand: d, placement: d.placement(), ruleResult: t.applyRules(d), ruleCache: t.ruleCache, served: map[string]outcome{}}
}

// podView returns the nodes grouped by the labels that the pod selects on.
func (t *trial) podView() *view {
	keys := t.placement.Keys()
	if slices.ContainsFunc(t.Claims, claim.namesGPUs) {
		keys = append(keys, site.NameLabel)
	}
	if t.queued != nil {
		keys = append(keys, t.queued.flavorKeys()...)
		if t.queued.KAI != nil {
			keys = append(keys, kaiKeys...)
		}
	}
	return t.view(keys)
}

func (t *trial) run() Verdict {
	counted := tally{refused: map[Reason]int{}}
	view := t.podView()
	if t.ruleResult != nil && t.ruleResult.Refusal() != "" {
		return t.refuse(Reason{Cause: ByRule, Message: t.ruleResult.Refusal()})
	}
	if t.leavesQueue() {
		return Verdict{}
	}
	unselected := view.nodes
	for _, cell := range view.candidates(t.placement) {
		if t.abandoned.closed() {
			break
		}
		if cell.launch != nil {
			continue // countTemplates takes these together.
		}
		if selects := t.placement.Selects(cell.label); selects != site.No {
			unselected -= cell.nodes
			t.count(cell, selects, &counted)
		}
	}
	if t.partial && !t.catalog.wantsGPU(t.demand) && !t.sharesGPU() {
		o := t.overQuota(&gpus{})
		if !o.refuses() {
			o = t.catalog.prepare(t.demand, t.catalog.asks(t.demand, nil), anyGPUs(), o)
		}
		o.unknown = "the nodes without GPUs, which were not given"
		counted.add(o, 0)
	}
	t.countTemplates(view, &counted)
	switch {
	case len(t.nodes) == 0 && !counted.Fits:
		counted.add(refusal(Unschedulable, "the cluster has no nodes", nil), 0)
	case unselected > 0 || !counted.Fits && len(counted.refused) == 0:
		counted.add(refusal(Unschedulable, t.mismatch(), nil), unselected)
	}
	counted.stop()
	t.failure = counted.failure
	v := counted.verdict()
	if len(t.Unlisted) > 0 && v.Fits {
		v.Unknown = append(v.Unknown, "what its scheduler makes of "+diag.List(t.Unlisted))
	}
	if t.ruleResult != nil && v.Fits {
		for _, problem := range t.ruleResult.Undecided() {
			v.Unknown = append(v.Unknown, "what a rule says: "+problem)
		}
	}
	return v
}

// count adds the nodes of a cell that the pod selects to the tally.
func (t *trial) count(cell *cell, selects site.Truth, counted *tally) {
	o := t.evaluateCell(cell)
	if o.failure != nil {
		o = t.reaching(o, cell, selects)
	}
	if o.unschedulable() {
		counted.add(o, cell.nodes)
		return
	}
	if selects == site.Unknown && o.unknown == "" {
		o.unknown = "whether the nodes have the labels that it selects"
	}
	needs := t.catalog.fromAllocatable(t.demand, cell.gpus)
	if t.ruleResult == nil && cell.smallest != nil && cell.smallest.lacks(needs) < 0 {
		counted.add(t.evaluateSize(o, cell.gpus, sized{size: cell.smallest}, needs), cell.nodes)
		return
	}
	for _, s := range t.mergeSizes(cell.sizes, needs) {
		counted.add(t.evaluateSize(o, cell.gpus, s, needs), s.nodes)
	}
}

// mergeSizes merges the sizes that would have the same outcome. Nodes of one model differ
// by a few bytes of memory, so there can be as many sizes as nodes.
func (t *trial) mergeSizes(sizes []sized, needs []request) []sized {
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

// evaluateCell evaluates what the nodes of a cell have in common: their taints and devices.
func (t *trial) evaluateCell(cell *cell) outcome {
	tainted := t.barred(cell)
	if tainted.refuses() && !t.mayMisnameGPUs(cell) {
		return tainted
	}
	o, known := t.served[cell.kind]
	if !known || slices.ContainsFunc(t.Claims, claim.namesGPUs) {
		o = t.catalog.serve(t.demand, cell.gpus)
		t.served[cell.kind] = o
	}
	if tainted.refuses() && (!o.unschedulable() || o.failure != nil) {
		return tainted
	}
	o = t.underKAI(cell, o)
	o.unknown = cmp.Or(o.unknown, tainted.unknown)
	if !o.refuses() && cell.gpus.none && t.Runtime != "" {
		o.warning = t.Runtime
	}
	return t.launching(cell, o)
}

// mayMisnameGPUs reports whether the pod asks for another of the plugin's resources, and would tolerate the cell's
// taints if it asked for nvidia.com/gpu. If the nodes lack that resource, its name is the cause and the taint is not.
func (t *trial) mayMisnameGPUs(cell *cell) bool {
	isOther := func(taint corev1.Taint) bool {
		return taint.Key != gpu.Resource || taint.Effect != corev1.TaintEffectNoSchedule
	}
	return t.GetsTolerations && !slices.ContainsFunc(t.placement.Untolerated(cell.taints), isOther) &&
		slices.ContainsFunc(t.Requests, func(r request) bool { return site.IsPluginResource(r.Name) })
}

// evaluateSize refines the outcome of a cell for its nodes of one size. Rules and quotas
// come last, so that they are blamed only on nodes that the scheduler would pick.
func (t *trial) evaluateSize(o outcome, g *gpus, s sized, needs []request) outcome {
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
