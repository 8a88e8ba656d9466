package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// The actions that are not steps of a rollout.
const (
	replace   = "replace"
	untouched = "untouched"
	// byOperator is for a node whose driver the install alone changes.
	byOperator = "operator"
)

// A move is what a plan does to one node.
type move struct {
	member
	view.Change
	pool     string
	underWay bool
	selected bool
	// states has the node as it is now and, unless it is untouched, as it will be.
	states []view.NodeLayout
}

func (m move) look() string {
	look := fmt.Sprintf("%q %q %t %t", m.Change, m.pool, m.underWay, m.selected)
	for _, state := range m.states {
		look += state.Look()
	}
	return look
}

// OfPlan returns the report of a plan that leads from observed to proposed.
func OfPlan(plan view.PlanReport, observed, proposed *allocation.Allocation) *Report {
	r := &Report{Subject: plan.Cluster, Summary: plan.Summary(), IsPlan: true}
	r.addPlan(plan, observed, proposed)
	r.legend.assignStyles()
	return r
}

// OfPlans returns the report of plans against an earlier fleet.
func OfPlans(plans view.Plans) *Report {
	if len(plans.Clusters) == 1 {
		only := plans.Clusters[0]
		return OfPlan(only, only.Against.Before, only.Against.After)
	}
	shown, unchanged := plans.Shown()
	r := &Report{Summary: plans.Summary(), IsPlan: true, Several: true, Unchanged: unchanged}
	for _, p := range shown {
		r.addPlan(p, p.Against.Before, p.Against.After)
	}
	r.legend.assignStyles()
	return r
}

func (r *Report) addPlan(plan view.PlanReport, observed, proposed *allocation.Allocation) {
	r.Plans = append(r.Plans, &plan)
	r.Findings = append(r.Findings, plan.Findings...)
	c := r.addCluster(plan.Cluster)
	layouts := view.NewLayout(observed, proposed).Clusters
	before := layouts[0].Nodes
	after := layouts[1].Nodes
	nameClasses(before, after)
	for _, group := range view.GroupBy(moves(plan.Plan, before, after), move.look) {
		row := &row{Change: group[0].Change, Pool: group[0].pool, UnderWay: group[0].underWay, Selected: group[0].selected}
		for _, state := range group[0].states {
			row.Pictures = append(row.Pictures, r.draw(c, state))
		}
		for _, m := range group {
			row.Members = append(row.Members, m.member)
		}
		slices.SortFunc(row.Members, mostDisruptedFirst)
		c.Rows = append(c.Rows, row)
	}
	for _, of := range plan.Capacity {
		marks := c.marks[of.Resource]
		for _, class := range of.Classes {
			marks = appendNew(marks, r.legend.mark(view.DeviceLayout{Class: class}))
		}
		c.Capacity = append(c.Capacity, capacity{of.Resource, marks, of.Before, of.Lowest, of.After, of.Demand})
	}
}

// mostDisruptedFirst sorts first the nodes with stranded pods, then those with any
// affected pod, so that they stay visible in a long row.
func mostDisruptedFirst(a, b member) int {
	return cmp.Or(cmp.Compare(len(b.Stranded), len(a.Stranded)), cmp.Compare(min(b.Pods(), 1), min(a.Pods(), 1)), cmp.Compare(a.Name, b.Name))
}

// moves returns the planned nodes in the plan's order, then the nodes to replace, then all the others.
func moves(plan *plan.Plan, before, after []view.NodeLayout) []move {
	var all []move
	moved := map[string]bool{}
	add := func(m move) {
		m.states = []view.NodeLayout{nodeNamed(before, m.Name), nodeNamed(after, m.Name)}
		all = append(all, m)
		moved[m.Name] = true
	}
	for _, n := range plan.WithPools() {
		m := move{member: member{Name: n.Name, Awaits: n.Awaits}, Change: view.PoolChange(n), pool: n.Pool, underWay: n.UnderWay}
		for _, pod := range n.Evicts {
			if _, stranded := slices.BinarySearch(plan.Stranded, pod); stranded {
				m.Stranded = append(m.Stranded, pod)
			} else {
				m.Evicts = append(m.Evicts, pod)
			}
		}
		m.Remarks = append(m.Remarks, mismatches(nodeNamed(before, n.Name), n.Before)...)
		add(m)
	}
	for _, r := range plan.Replacements {
		for _, name := range r.Old {
			add(move{member: member{Name: name}, Change: view.Change{Action: replace}, pool: r.Pool})
		}
	}
	for _, n := range before {
		if !moved[n.Name] {
			all = append(all, move{member: member{Name: n.Name}, Change: view.Change{Action: untouched}, pool: n.Pool, states: []view.NodeLayout{n}})
		}
	}
	for i := range all {
		all[i].selected = plan.IsSelector(all[i].Name)
	}
	if plan.Restarts != nil {
		addOperatorsPart(all, plan.Restarts)
	}
	rank := map[string]int{byOperator: 1, untouched: 2}
	slices.SortStableFunc(all, func(a, b move) int { return rank[a.Action] - rank[b.Action] })
	return all
}

// addOperatorsPart marks the nodes whose driver the operator changes at the install, which are not untouched even if apply leaves them alone.
func addOperatorsPart(moves []move, install *plan.Restarts) {
	index := map[string]int{}
	for i, m := range moves {
		index[m.Name] = i
	}
	for _, d := range install.Drivers {
		for _, n := range d.Nodes {
			i, drawn := index[n.Name]
			_, cordoned := slices.BinarySearch(install.Cordons, n.Name)
			_, heldFirst := slices.BinarySearch(install.Hold, n.Name)
			remark := "the operator cordons it at the install, to replace its driver pod"
			switch {
			case !drawn:
				continue
			case d.Effect == change.DriverAdded || d.Effect == change.DriverRemoved:
				remark = "the operator's driver is " + d.Effect.String() + " at the install"
			case !cordoned:
				continue
			case heldFirst:
				remark += ", unless it is held first"
			}
			m := &moves[i]
			m.Remarks = append(m.Remarks, remark)
			m.ByOperator = slices.DeleteFunc(slices.Clone(n.Evicts), func(pod string) bool { return heldFirst && slices.Contains(m.Evicts, pod) })
			if m.Action == untouched {
				m.Action = byOperator
			}
		}
	}
}

// nodeNamed finds a node by name. If the node is not listed, because it shows no GPU,
// it returns a layout without GPUs.
func nodeNamed(sorted []view.NodeLayout, name string) view.NodeLayout {
	if i, found := slices.BinarySearchFunc(sorted, name, func(n view.NodeLayout, name string) int { return strings.Compare(n.Name, name) }); found {
		return sorted[i]
	}
	return view.NodeLayout{Name: name, Advertiser: site.NoAdvertiser, Predicted: true}
}

// mismatches returns a remark for each resource whose advertised count differs from
// the picture, which shows what the node's settings predict.
func mismatches(drawn view.NodeLayout, today plan.NodeState) []string {
	var remarks []string
	for _, name := range slices.Sorted(maps.Keys(drawn.Resources)) {
		advertised := today.Resources[name]
		predicted := drawn.Resources[name]
		if advertised != predicted {
			remarks = append(remarks, fmt.Sprintf("today it advertises %d of %s, where its settings give %d", advertised, name, predicted))
		}
	}
	return remarks
}

// nameClasses gives each current device the class that the fleet has for an identical device, so
// that an unchanged device keeps its colour. A dump has no classes.
func nameClasses(before, after []view.NodeLayout) {
	key := func(n view.NodeLayout, d view.DeviceLayout) string {
		return fmt.Sprintf("%q %q %q %q", n.Model, d.Profile, d.Sharing, d.Resources)
	}
	classes := map[string]string{}
	for _, n := range after {
		for _, d := range n.Devices {
			classes[key(n, d)] = cmp.Or(classes[key(n, d)], d.Class)
		}
	}
	for i, n := range before {
		before[i].Devices = slices.Clone(n.Devices)
		own := nodeNamed(after, n.Name)
		for j, d := range n.Devices {
			before[i].Devices[j].Class = cmp.Or(classes[key(n, d)], d.Class)
			if k := slices.IndexFunc(own.Devices, func(o view.DeviceLayout) bool { return key(own, o) == key(n, d) }); k >= 0 {
				before[i].Devices[j].Class = own.Devices[k].Class
			}
		}
	}
}
