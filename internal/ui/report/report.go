// Package report turns the result of show or plan into a document for other people: an HTML page that needs no
// network, or a pull-request comment. Both are written from one Report, and both escape text from the input.
package report

import (
	"cmp"
	"maps"
	"slices"

	use "gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// A Report is the result of show or plan, with identical nodes grouped. Its text is unescaped: each format escapes it.
type Report struct {
	// Subject is the name of the only cluster, if it has one.
	Subject, Summary string
	Clusters         []*cluster
	Findings         diag.Findings
	// IsPlan is false in a report of show. Plans are those that are shown, and Unchanged names the other clusters.
	IsPlan    bool
	Plans     []*view.PlanReport
	Unchanged []string
	// Several is set if the plans are for more than one cluster.
	Several bool

	legend legend
}

type cluster struct {
	Name     string
	Capacity []capacity
	Rows     []*row
	// Use is nil in a plan, and without pods.
	Use       *use.Summary
	UseTables []view.UseTable
	// marks is keyed by the name under which the devices are totalled.
	marks map[string][]*mark
}

// A capacity is one resource's count. Outside a plan it has only After.
type capacity struct {
	Resource                      string
	Marks                         []*mark
	Before, Lowest, After, Demand int
}

// Dips reports whether the count drops below the demand of the current pods, during or after the rollout.
func (c capacity) Dips() bool { return c.Lowest < min(c.Before, c.Demand) }

// Change returns how much the plan adds to the count, which may be negative.
func (c capacity) Change() int { return c.After - c.Before }

// A row is a group of identical nodes that a plan treats in the same way.
type row struct {
	view.Change
	Pool     string
	UnderWay bool
	// Selected is set if each member stands for the nodes of a selector.
	Selected bool
	// Pictures has one picture of the nodes, or two for before and after.
	Pictures []*picture
	// Members is empty for a pool that has no nodes yet, and Absent then says so.
	Members []member
	Absent  string
}

// Size says how many nodes the row has.
func (r *row) Size() string {
	switch {
	case r.Selected:
		return "all nodes"
	case len(r.Members) == 0:
		return cmp.Or(r.Absent, "no nodes yet")
	}
	return diag.Count(len(r.Members), "node")
}

// A member is one node of a row, with the pods that its drain affects.
type member struct {
	Name string
	// Stranded pods are evicted too, but are not listed in Evicts.
	Stranded, Evicts, Awaits []string
	// ByOperator are the pods that the operator evicts at the install.
	ByOperator []string
}

// Pods counts the pods that the drain affects.
func (m member) Pods() int {
	return len(m.Stranded) + len(m.Evicts) + len(m.Awaits) + len(m.ByOperator)
}

// OfLayout returns the report of show.
func OfLayout(layout view.Layout, findings diag.Findings) *Report {
	r := &Report{Findings: findings}
	nodes := 0
	gpus := 0
	for _, c := range layout.Clusters {
		r.addLayout(c)
		nodes += len(c.Nodes)
		gpus += c.GPUs()
	}
	r.Summary = diag.Count(nodes, "GPU node") + ", " + diag.Count(gpus, "GPU")
	if len(r.Clusters) == 1 {
		r.Subject = r.Clusters[0].Name
	} else {
		r.Summary = diag.Count(len(r.Clusters), "cluster") + ", " + r.Summary
	}
	r.legend.assignStyles()
	return r
}

func (r *Report) addLayout(layout view.ClusterLayout) {
	c := r.addCluster(layout.Name)
	c.Use = layout.Summary
	c.UseTables = layout.UseTables()
	for _, kind := range layout.Kinds() {
		for _, alike := range kind.ByUse {
			row := &row{Pool: kind.Pool, Absent: kind.Absent, Pictures: []*picture{r.draw(c, alike.NodeLayout)}}
			for _, name := range alike.Names {
				row.Members = append(row.Members, member{Name: name})
			}
			c.Rows = append(c.Rows, row)
		}
	}
	slices.SortStableFunc(c.Rows, func(a, b *row) int { return cmp.Compare(len(b.Members), len(a.Members)) })
	totals := layout.Totals()
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		c.Capacity = append(c.Capacity, capacity{Resource: name, Marks: c.marks[name], After: totals[name]})
	}
}

func (r *Report) addCluster(name string) *cluster {
	c := &cluster{Name: name, marks: map[string][]*mark{}}
	r.Clusters = append(r.Clusters, c)
	return c
}

// Title says what kind of report it is.
func (r *Report) Title() string {
	switch {
	case r.Several:
		return "Plan"
	case r.IsPlan:
		return "Plan for"
	case r.Subject != "":
		return "GPUs of"
	}
	return "GPUs"
}

// Named reports whether each entry must say which cluster it is about.
func (r *Report) Named() bool { return r.Several || len(r.Clusters) > 1 }

// ShowsUse reports whether any cluster's pods are known to show.
func (r *Report) ShowsUse() bool {
	return slices.ContainsFunc(r.Clusters, func(c *cluster) bool { return c.Use != nil })
}

// Resources counts the rows of capacity.
func (r *Report) Resources() (count int) {
	for _, c := range r.Clusters {
		count += len(c.Capacity)
	}
	return count
}

// Errors counts the findings that are errors.
func (r *Report) Errors() int { return r.Findings.Count(diag.Error) }

// Warnings counts the findings that are warnings.
func (r *Report) Warnings() int { return r.Findings.Count(diag.Warning) }

// Verdict returns the banner about errors or refusals, or "" if there are none.
func (r *Report) Verdict() string {
	switch errors := diag.Count(r.Errors(), "error"); {
	case r.Errors() > 0 && r.IsPlan:
		return errors + ": apply would refuse this plan."
	case r.Errors() > 0:
		return errors + ": this is the picture of a set-up that does not work."
	case r.KnowsPods() && len(r.Plans[0].Refusals) > 0:
		return diag.Count(len(r.Plans[0].RefusalsByFix()), "thing") + " to do before apply starts a node."
	}
	return ""
}
