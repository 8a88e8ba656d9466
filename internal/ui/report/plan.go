package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// The actions that no step of a rollout names.
const (
	replace   = "replace"
	untouched = "untouched"
)

// A move is one node's way through a plan.
type move struct {
	member
	view.Change
	pool     string
	underWay bool
	// ends are the node today and, unless it is untouched, afterwards.
	ends []view.NodeLayout
}

func (m move) look() string {
	look := fmt.Sprintf("%q %q %t", m.Change, m.pool, m.underWay)
	for _, end := range m.ends {
		look += end.Look()
	}
	return look
}

// OfPlan returns the report of a plan that leads from observed to proposed.
func OfPlan(plan view.PlanReport, observed, proposed *allocation.Allocation) *Report {
	r := &Report{Subject: plan.Cluster, Summary: plan.Summary(), Findings: plan.Findings, Plan: &plan}
	c := r.addCluster(plan.Cluster)
	ends := view.NewLayout(observed, proposed).Clusters
	nameClasses(ends[0].Nodes, ends[1].Nodes)
	for _, alike := range view.FoldBy(moves(plan.Plan, ends[0].Nodes, ends[1].Nodes), move.look) {
		row := &row{Change: alike[0].Change, Pool: alike[0].pool, UnderWay: alike[0].underWay}
		for _, end := range alike[0].ends {
			row.Pictures = append(row.Pictures, r.draw(c, end))
		}
		for _, m := range alike {
			row.Members = append(row.Members, m.member)
		}
		slices.SortFunc(row.Members, mostHurtFirst)
		c.Rows = append(c.Rows, row)
	}
	for _, of := range plan.Capacity {
		marks := c.marks[of.Resource]
		for _, class := range of.Classes {
			marks = appendNew(marks, r.legend.mark(view.DeviceLayout{Class: class}))
		}
		c.Capacity = append(c.Capacity, capacity{of.Resource, marks, of.Before, of.Lowest, of.After, of.Demand})
	}
	r.legend.settle()
	return r
}

// mostHurtFirst keeps a stranded pod in view, however many nodes its row has.
func mostHurtFirst(a, b member) int {
	return cmp.Or(cmp.Compare(len(b.Stranded), len(a.Stranded)), cmp.Compare(min(b.Pods(), 1), min(a.Pods(), 1)), cmp.Compare(a.Name, b.Name))
}

// moves has the planned nodes in their order, then those to replace, then all the others.
func moves(plan *plan.Plan, before, after []view.NodeLayout) []move {
	var all []move
	moved := map[string]bool{}
	add := func(m move) {
		m.ends = []view.NodeLayout{nodeNamed(before, m.Name), nodeNamed(after, m.Name)}
		all = append(all, m)
		moved[m.Name] = true
	}
	for _, n := range plan.Nodes {
		m := move{member: member{Name: n.Name, Awaits: n.Awaits}, Change: view.ChangeOf(n), pool: n.Pool, underWay: n.UnderWay}
		for _, pod := range n.Evicts {
			if _, stranded := slices.BinarySearch(plan.Stranded, pod); stranded {
				m.Stranded = append(m.Stranded, pod)
			} else {
				m.Evicts = append(m.Evicts, pod)
			}
		}
		m.Remarks = append(m.Remarks, shortfalls(nodeNamed(before, n.Name), n.Before)...)
		add(m)
	}
	for _, r := range plan.Replacements {
		for _, name := range r.Old {
			add(move{member: member{Name: name}, Change: view.Change{Action: replace}, pool: r.Pool})
		}
	}
	for _, n := range before {
		if !moved[n.Name] {
			all = append(all, move{member: member{Name: n.Name}, Change: view.Change{Action: untouched}, pool: n.Pool, ends: []view.NodeLayout{n}})
		}
	}
	return all
}

// nodeNamed returns a node without GPUs for one that shows no GPU.
func nodeNamed(sorted []view.NodeLayout, name string) view.NodeLayout {
	if i, found := slices.BinarySearchFunc(sorted, name, func(n view.NodeLayout, name string) int { return strings.Compare(n.Name, name) }); found {
		return sorted[i]
	}
	return view.NodeLayout{Name: name, Advertiser: site.NoAdvertiser, Predicted: true}
}

// shortfalls say where a node does not publish what its picture shows, which is what its settings predict.
func shortfalls(drawn view.NodeLayout, today plan.NodeState) []string {
	var remarks []string
	for _, name := range slices.Sorted(maps.Keys(drawn.Resources)) {
		has := today.Resources[name]
		should := drawn.Resources[name]
		if has != should {
			remarks = append(remarks, fmt.Sprintf("today it advertises %d of %s, where its settings give %d", has, name, should))
		}
	}
	return remarks
}

// nameClasses gives today's devices the class that the fleet has for their like,
// so that what stays the same keeps its colour. A dump knows of no classes.
func nameClasses(before, after []view.NodeLayout) {
	like := func(n view.NodeLayout, d view.DeviceLayout) string {
		return fmt.Sprintf("%q %q %q %q", n.Model, d.Profile, d.Sharing, d.Resources)
	}
	classes := map[string]string{}
	for _, n := range after {
		for _, d := range n.Devices {
			classes[like(n, d)] = cmp.Or(classes[like(n, d)], d.Class)
		}
	}
	for i, n := range before {
		before[i].Devices = slices.Clone(n.Devices)
		own := nodeNamed(after, n.Name)
		for j, d := range n.Devices {
			before[i].Devices[j].Class = classes[like(n, d)]
			if k := slices.IndexFunc(own.Devices, func(o view.DeviceLayout) bool { return like(own, o) == like(n, d) }); k >= 0 {
				before[i].Devices[j].Class = own.Devices[k].Class
			}
		}
	}
}
