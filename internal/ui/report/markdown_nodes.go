package report

import (
	"fmt"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func (c *comment) nodes(r *Report) {
	var rows []*row
	var clusters []string
	for _, cluster := range r.Clusters {
		for _, row := range cluster.Rows {
			if row.Action != untouched {
				rows = append(rows, row)
				clusters = append(clusters, cluster.Name)
			}
		}
	}
	c.list(list{head: "### Nodes\n", count: len(rows), most: 20, room: roomForNodes, entry: func(i int) string {
		return "\n" + rows[i].headline() + r.inCluster(clusters[i]) + "\n\n" + rows[i].bullets() + rows[i].drawing()
	}})
}

func (r *row) headline() string {
	count := r.Size()
	pool := "no pool"
	if r.Pool != "" {
		pool = "pool " + code(r.Pool)
	}
	if r.Action == "" {
		return "**" + strings.ToUpper(count[:1]) + count[1:] + "** of " + pool
	}
	if r.Action == byOperator {
		return "**the operator** changes the driver of " + count + " of " + pool
	}
	action := r.Action
	if r.UnderWay {
		action = "under way: " + action
	}
	return strings.TrimSuffix(fmt.Sprintf("**%s** %s → %s (%s)", action, count, pool, r.Causes), " ()")
}

func (r *row) bullets() string {
	var names, stranded, evicts, awaits, operators []string
	for _, m := range r.Members {
		names = append(names, m.Name)
		stranded = append(stranded, m.Stranded...)
		evicts = append(evicts, m.Evicts...)
		awaits = append(awaits, m.Awaits...)
		operators = append(operators, m.ByOperator...)
	}
	var text string
	bullet := func(lead string, names []string) {
		if len(names) > 0 {
			text += "- " + lead + code(diag.List(names)) + "\n"
		}
	}
	bullet("", names)
	bullet("evicts, and **strands** ", stranded)
	bullet("evicts ", evicts)
	bullet("waits for ", awaits)
	for _, remark := range r.Remarks {
		text += "- " + prose(remark) + "\n"
	}
	bullet("the operator evicts ", operators)
	return text
}

// drawing returns the row's pictures. A plan's before and after are collapsed, since the lines above them matter more.
func (r *row) drawing() string {
	draw := func(lead string, p *picture) string { return lead + view.Safe(p.Caption()) + "\n" + p.Picture() }
	if len(r.Pictures) == 1 {
		return "\n" + block("text", draw("", r.Pictures[0]))
	}
	both := draw("before: ", r.Pictures[0]) + "\n" + draw("after: ", r.Pictures[1])
	return "\n<details><summary>Before and after</summary>\n\n" + block("text", both) + "\n</details>\n"
}
