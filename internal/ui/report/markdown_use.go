package report

import (
	"fmt"
	"strings"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// use writes the first cluster that has pods: a dump is of one cluster. The nodes' pictures stand in for their table.
func (c *comment) use(r *Report) {
	for _, cluster := range r.Clusters {
		if cluster.Use == nil {
			continue
		}
		for _, t := range cluster.UseTables {
			if t.Names[0] != "node" {
				c.useTable(t, r.inCluster(cluster.Name))
			}
		}
		unusable := cluster.Use.Unusable
		c.list(list{head: "### " + view.UnusableTitle + "\n\n", count: len(unusable), most: 10, room: roomForUse, entry: func(i int) string {
			return fmt.Sprintf("- %d × %s: %s\n", unusable[i].Count, code(unusable[i].Name), prose(unusable[i].Reason))
		}})
		unseen := cluster.Use.Unseen
		c.list(list{head: "### Not seen\n\n", count: len(unseen), most: 10, room: roomForUse, entry: func(i int) string { return "- " + prose(unseen[i]) + "\n" }})
		return
	}
}

func (c *comment) useTable(t view.UseTable, where string) {
	head := "### " + t.Title + where + "\n\n| " + strings.Join(t.Names, " | ") + " | " + strings.Join(t.Figures, " | ") + " |\n|"
	head += strings.Repeat("---|", len(t.Names)) + strings.Repeat("--:|", len(t.Figures)) + "\n"
	c.list(list{head: head, count: len(t.Rows), most: 20, room: roomForUse, entry: func(i int) string {
		line := "| "
		for _, name := range t.Rows[i].Names {
			line += cell(name) + " | "
		}
		return line + strings.Join(t.Rows[i].Figures, " | ") + " |\n"
	}})
}
