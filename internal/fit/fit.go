// Package fit says whether a pod could ever run on the nodes of an Allocation.
// It judges empty, healthy nodes: other pods, cordons and passing taints do not
// count, and what the input leaves unknown never refuses.
package fit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/site"
)

// A Verdict says where a pod could run. Like pods share one, so it is not to be changed.
type Verdict struct {
	// Fits is also set where only a pool that has no nodes yet could take the pod.
	Fits bool `json:"fits"`
	// Nodes is how many nodes could take it.
	Nodes int `json:"nodes"`
	// Reasons are why the others could not, the commonest first.
	Reasons []Reason `json:"reasons"`
}

// A Reason is the first thing that keeps a pod off some nodes.
type Reason struct {
	Message string `json:"message"`
	Nodes   int    `json:"nodes"`
}

// Why joins the reasons into a clause.
func (v Verdict) Why() string {
	parts := make([]string, len(v.Reasons))
	for i, r := range v.Reasons {
		parts[i] = r.Message + " (" + diag.Count(r.Nodes, "node") + ")"
	}
	return strings.Join(parts, "; ")
}

// A Cluster judges pods against one Allocation. It remembers its verdicts, and
// so is not safe for concurrent use.
type Cluster struct {
	nodes    []*node
	catalog  catalog
	views    map[string]*view
	verdicts map[string]Verdict
	// partial is set where there may be nodes without GPUs that the input does not show.
	partial bool
}

// New returns the Cluster that a's nodes make, those without GPUs included.
func New(a *allocation.Allocation) *Cluster {
	return &Cluster{
		nodes: nodesOf(a), catalog: newCatalog(a.Site), partial: !a.Site.Holds(site.KindNode),
		views: map[string]*view{}, verdicts: map[string]Verdict{},
	}
}

// Judge returns the verdict on a pod with that spec in that namespace.
func (c *Cluster) Judge(namespace string, spec *corev1.PodSpec) Verdict {
	d := c.catalog.demandOf(namespace, spec)
	key := d.key()
	v, known := c.verdicts[key]
	if !known {
		v = c.judge(d)
		c.verdicts[key] = v
	}
	return v
}

func (c *Cluster) judge(d *demand) Verdict {
	t := tally{refused: map[string]int{}}
	placement := d.placement()
	view := c.view(placement.Keys())
	unselected := view.nodes
	for _, cell := range view.candidates(placement) {
		if placement.Selects(cell.label) == site.No {
			continue
		}
		unselected -= cell.nodes
		c.judgeCell(d, cell, &t)
	}
	t.add(d.mismatch(), unselected)
	t.fits = t.fits || c.partial && !c.catalog.wantsGPU(d)
	return t.verdict()
}

func (c *Cluster) judgeCell(d *demand, cell *cell, t *tally) {
	if reason := cmp.Or(d.untolerated(cell.taints), c.catalog.lacksGPUs(d, cell.gpus)); reason != "" {
		t.add(reason, cell.nodes)
		return
	}
	needs := c.catalog.fromAllocatable(d, cell.gpus)
	if cell.smallest.lacks(needs) == "" {
		t.add("", cell.nodes)
		return
	}
	for size, nodes := range cell.sizes {
		t.add(size.lacks(needs), nodes)
	}
}

// A tally counts nodes by the reason that they refuse for.
type tally struct {
	fits    bool
	nodes   int
	refused map[string]int
}

// add counts nodes that take the pod if reason is empty.
func (t *tally) add(reason string, nodes int) {
	switch {
	case reason == "":
		t.fits, t.nodes = true, t.nodes+nodes
	case nodes > 0:
		t.refused[reason] += nodes
	}
}

func (t *tally) verdict() Verdict {
	v := Verdict{Fits: t.fits, Nodes: t.nodes, Reasons: []Reason{}}
	for _, message := range slices.Sorted(maps.Keys(t.refused)) {
		v.Reasons = append(v.Reasons, Reason{Message: message, Nodes: t.refused[message]})
	}
	slices.SortStableFunc(v.Reasons, func(a, b Reason) int { return cmp.Compare(b.Nodes, a.Nodes) })
	return v
}
