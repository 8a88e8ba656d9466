package view

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A UseTable is one way of totalling the use of devices, for any format.
type UseTable struct {
	Title string
	// Names and Figures are the headings of the columns.
	Names, Figures []string
	Rows           []UseRow
}

// A UseRow has a text for each column.
type UseRow struct{ Names, Figures []string }

// UseTables returns the totals by resource, pool, namespace and node, without the tables that have no row.
// Of namespaces the busiest come first, and of nodes those with most free devices.
func (c ClusterLayout) UseTables() []UseTable {
	if c.Summary == nil {
		return nil
	}
	figures := []string{"used", "free", "pending"}
	resources := UseTable{Title: "Use", Names: []string{"resource"}, Figures: figures}
	for _, t := range c.Resources {
		resources.Rows = append(resources.Rows, totalRow(t))
	}
	pools := UseTable{Title: "By pool", Names: []string{"pool", "resource"}, Figures: figures}
	for _, pool := range c.Pools {
		for _, t := range pool.Usage {
			if pool.Name != "" || len(c.Pools) > 1 {
				pools.Rows = append(pools.Rows, totalRow(t, cmp.Or(pool.Name, "(none)")))
			}
		}
	}
	tables := []UseTable{resources, pools, c.namespaceTable(), c.nodeTable(figures)}
	return slices.DeleteFunc(tables, func(t UseTable) bool { return len(t.Rows) == 0 })
}

func totalRow(t capacity.Total, owner ...string) UseRow {
	return UseRow{append(owner, t.Name), []string{strconv.Itoa(t.Used), strconv.Itoa(t.Free), strconv.Itoa(t.Pending)}}
}

func (c ClusterLayout) namespaceTable() UseTable {
	demand := func(n capacity.NamespaceUse) (sum int) {
		for _, s := range n.Usage {
			sum += s.Used + s.Pending
		}
		return sum
	}
	table := UseTable{Title: "By namespace", Names: []string{"namespace", "resource"}, Figures: []string{"used", "pending", "quota"}}
	busiestFirst := func(a, b capacity.NamespaceUse) int { return cmp.Compare(demand(b), demand(a)) }
	for _, n := range slices.SortedStableFunc(slices.Values(c.Namespaces), busiestFirst) {
		for _, s := range n.Usage {
			quota := "-"
			if s.Quota != nil {
				quota = strconv.Itoa(*s.Quota)
			}
			table.Rows = append(table.Rows, UseRow{[]string{n.Name, s.Name}, []string{strconv.Itoa(s.Used), strconv.Itoa(s.Pending), quota}})
		}
	}
	return table
}

func (c ClusterLayout) nodeTable(figures []string) UseTable {
	free := func(n NodeLayout) (sum int) {
		for _, t := range n.Usage {
			sum += t.Free
		}
		return sum
	}
	table := UseTable{Title: "By node", Names: []string{"node", "resource"}, Figures: figures}
	for _, n := range slices.SortedStableFunc(slices.Values(c.Nodes), func(a, b NodeLayout) int { return cmp.Compare(free(b), free(a)) }) {
		name := n.Name
		if n.Closed != "" {
			name += " (" + n.Closed + ")"
		}
		for _, t := range n.Usage {
			table.Rows = append(table.Rows, totalRow(t, name))
		}
	}
	return table
}

// UnusableTitle heads the list of capacity.Unusable.
const UnusableTitle = "Free, but of no use to any waiting pod"

func (p *page) use(c ClusterLayout) {
	if c.Summary == nil {
		return
	}
	for _, t := range c.UseTables() {
		p.useTable(t)
	}
	if len(c.Unusable) > 0 {
		p.linef("\n%s", p.Paint(Bold, UnusableTitle))
	}
	abridged(p, c.Unusable, mostResources, "  ", func(u capacity.Unusable) {
		p.linef("  %d × %s on %s: %s", u.Count, Safe(u.Name), Safe(diag.List(u.Nodes)), Safe(u.Reason))
	})
	for i, note := range c.Unseen {
		if i == 0 {
			p.linef("")
		}
		p.linef("%s %s", p.Paint(Faint, "note:"), Safe(note))
	}
}

func (p *page) useTable(t UseTable) {
	heading := UseRow{t.Names, t.Figures}
	widths := make([]int, len(t.Names)+len(t.Figures))
	for _, row := range append([]UseRow{heading}, t.Rows[:min(len(t.Rows), mostResources)]...) {
		for i, text := range slices.Concat(row.Names, row.Figures) {
			widths[i] = max(widths[i], utf8.RuneCountInString(Safe(text)))
		}
	}
	line := func(row UseRow) string {
		var cells []string
		for i, name := range row.Names {
			cells = append(cells, pad(Safe(name), widths[i]))
		}
		for i, figure := range row.Figures {
			cells = append(cells, pad("", widths[len(row.Names)+i]-len(figure))+figure)
		}
		return strings.Join(cells, "  ")
	}
	p.linef("\n%s\n  %s", p.Paint(Bold, t.Title), p.Paint(Faint, line(heading)))
	abridged(p, t.Rows, mostResources, "  ", func(row UseRow) { p.linef("  %s", line(row)) })
}
