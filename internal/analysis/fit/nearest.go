package fit

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A change is one edit to a pod.
type change struct {
	// text completes "it would fit if you ...".
	text string
	// subject, if set, lets a later change with the same subject replace this one.
	subject string
	cost    float64
	apply   func(*demand)
}

// The relative costs of changes. Asking for less also costs the fraction that is given up.
const (
	costTypo     = 0.1
	costLess     = 0.5
	costTolerate = 1.2
	costOther    = 2
	costDrop     = 2.2
)

// The search only produces a hint, so it is bounded.
const (
	maxChanges = 4
	maxCells   = 32
)

// nearest describes the cheapest changes after which some node accepts the pod, or
// returns "". For each kind of node it fixes one refusal after another until the pod fits.
func (t *trial) nearest() string {
	if t.failure != nil && t.failure.guard != nil {
		guarded := search{demand: t.clone()}
		guarded.add(t.failure.guard)
		if hint := t.describe(guarded); hint != "" {
			return hint
		}
	}
	view := t.podView()
	cells := view.candidates(t.placement)
	if len(cells) < len(view.known)+len(view.uncertain) {
		cells = append(cells, view.known[:min(len(view.known), maxCells)]...)
	}
	cells = slices.DeleteFunc(cells, func(c *cell) bool { return c.launch != nil && c.launch.speculative })
	var starts []start
	for _, cell := range cells[:min(len(cells), 2*maxCells)] {
		for _, s := range cell.largest {
			if edit, _ := t.next(cell, s); edit != nil {
				starts = append(starts, start{cell, s, edit})
			}
		}
	}
	slices.SortStableFunc(starts, func(a, b start) int { return cmp.Compare(a.edit.cost, b.edit.cost) })
	best := search{cost: math.Inf(1)}
	for _, from := range starts[:min(len(starts), maxCells)] {
		if found, ok := t.approach(from, best.cost); ok {
			best = found
		}
	}
	if best.demand == nil {
		return ""
	}
	return t.describe(best)
}

// describe words the changes, or returns "" if the pod does not fit after them. The changed
// pod is evaluated in full, so that the hint is never wrong.
func (t *trial) describe(best search) string {
	v := t.variant(best.demand).run()
	if !v.Fits {
		return ""
	}
	var texts []string
	for _, edit := range best.changes {
		texts = append(texts, edit.text)
	}
	where := "in a pool that has no nodes yet"
	if v.Nodes > 0 {
		where = diag.Count(v.Nodes, "node")
	} else if len(v.Templates) > 0 {
		where = "on a new node of " + v.Templates[0].Of.String()
	}
	return strings.Join(texts, ", and ") + " (" + where + ")"
}

// A search is a demand with the changes that led to it.
type search struct {
	*demand
	changes []*change
	cost    float64
}

// A start is a set of nodes, and the first change that a pod needs to fit on them.
type start struct {
	cell *cell
	size sized
	edit *change
}

// approach changes the pod until it fits on those nodes, at a total cost below limit.
func (t *trial) approach(from start, limit float64) (found search, fits bool) {
	edit := from.edit
	for step := 0; step < maxChanges && edit != nil && found.cost+edit.cost < limit; step++ {
		if step == 0 {
			found.demand = t.clone()
		}
		found.add(edit)
		edit, fits = t.variant(found.demand).next(from.cell, from.size)
	}
	return found, fits
}

// next returns the next change that the pod needs for the cell's nodes of that size, or nil if none helps or none is needed.
func (t *trial) next(cell *cell, s sized) (edit *change, fits bool) {
	if edit := t.reselect(cell); edit != nil {
		return edit, false
	}
	o := t.evaluateCell(cell)
	if !o.unschedulable() {
		o = t.evaluateSize(o, cell.gpus, s, t.catalog.fromAllocatable(t.demand, cell.gpus))
	}
	if o.fix != nil {
		edit = o.fix()
	}
	return edit, !o.refuses()
}

func (s *search) add(edit *change) {
	edit.apply(s.demand)
	s.cost += edit.cost
	earlier := slices.IndexFunc(s.changes, func(c *change) bool { return c.subject != "" && c.subject == edit.subject })
	if earlier < 0 {
		s.changes = append(s.changes, edit)
		return
	}
	const instead = " in place of "
	now, _, _ := strings.Cut(edit.text, instead)
	_, first, _ := strings.Cut(s.changes[earlier].text, instead)
	s.changes[earlier].text = now + instead + first
}

func (d *demand) clone() *demand {
	c := *d
	c.Selector = maps.Clone(d.Selector)
	c.Limits = maps.Clone(d.Limits)
	c.Tolerations = slices.Clone(d.Tolerations)
	c.Requests = slices.Clone(d.Requests)
	c.Claims = slices.Clone(d.Claims)
	for i := range c.Claims {
		c.Claims[i].DeviceClaim = *c.Claims[i].DeepCopy()
	}
	return &c
}

func (d *demand) amountOf(resource string) int64 {
	if i := slices.IndexFunc(d.Requests, func(r request) bool { return r.Name == resource }); i >= 0 {
		return d.Requests[i].Amount
	}
	return 0
}

// set changes the pod's request for a resource. An amount of 0 removes the request.
func (d *demand) set(resource string, amount int64) {
	r := request{Name: resource, Amount: amount, Largest: amount}
	i, has := slices.BinarySearchFunc(d.Requests, r, func(a, b request) int { return cmp.Compare(a.Name, b.Name) })
	if has {
		r.Largest = min(amount, d.Requests[i].Largest)
		d.Requests = slices.Delete(d.Requests, i, i+1)
	}
	if amount > 0 {
		d.Requests = slices.Insert(d.Requests, i, r)
		d.admit(resource)
	}
	if limit, limited := d.Limits[resource]; limited {
		d.Limits[resource] = min(limit, amount)
	}
}
