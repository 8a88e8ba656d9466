package report

import (
	"fmt"
	"io"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Markdown writes a pull-request comment. Each list has its own size limit, so that
// none crowds out another, and says how many entries it omits.
func (r *Report) Markdown(w io.Writer) error {
	c := &comment{}
	c.WriteString("## " + r.Title())
	if r.Subject != "" {
		c.WriteString(" " + code(r.Subject))
	}
	fmt.Fprintf(&c.Builder, "\n\n%s.\n", strings.ToUpper(r.Summary[:1])+r.Summary[1:])
	if r.KnowsPods() && r.Plans[0].LeftOut > 0 {
		fmt.Fprintf(&c.Builder, "The filters leave out %s that would change.\n", diag.Count(r.Plans[0].LeftOut, "node"))
	}
	if verdict := r.Verdict(); verdict != "" {
		fmt.Fprintf(&c.Builder, "\n**%s**\n", verdict)
	}
	c.clusters(r)
	c.findings(r)
	c.install(r)
	c.capacity(r)
	c.use(r)
	c.nodes(r)
	c.plans(r)
	_, err := io.WriteString(w, c.String())
	return err
}

// inCluster names an entry's cluster, where there are several.
func (r *Report) inCluster(name string) string {
	if !r.Named() {
		return ""
	}
	return " in " + code(name)
}

func (c *comment) findings(r *Report) {
	// Findings arrive sorted by cluster. Errors go first, so that one cluster's warnings
	// cannot crowd out a later cluster's error.
	var sorted diag.Findings
	for _, severity := range []diag.Severity{diag.Error, diag.Warning} {
		for _, f := range r.Findings {
			if f.Severity == severity {
				sorted = append(sorted, f)
			}
		}
	}
	c.list(list{head: "### Findings\n\n", count: len(sorted), most: 20, room: roomForFindings, entry: func(i int) string {
		f := sorted[i]
		entry := fmt.Sprintf("- **%s** %s%s: %s\n", f.Severity, code(f.Rule), r.inCluster(f.Cluster), prose(f.Message))
		if !f.IsDefault() {
			entry += "  - at " + code(f.String()) + "\n"
		}
		return entry + "  - fix: " + prose(f.Fix) + "\n"
	}})
}

func (c *comment) capacity(r *Report) {
	head := "| Resource | Class | Count |"
	rule := "|---|---|--:|"
	if r.IsPlan {
		head = "| Resource | Class | Before | Lowest | After |"
		rule = "|---|---|--:|--:|--:|"
	}
	if r.KnowsPods() {
		head += " Demand |"
		rule += "--:|"
	}
	if r.Named() {
		head = "| Cluster " + head
		rule = "|---" + rule
	}
	var lines []string
	for i, cluster := range r.Clusters {
		if r.IsPlan && !r.Plans[i].ChangesCapacity() {
			continue
		}
		for _, of := range cluster.Capacity {
			line := "| " + cell(of.Resource) + " | " + classCell(of.Marks) + " | " + r.counts(of) + " |\n"
			if r.Named() {
				line = "| " + cell(cluster.Name) + " " + line
			}
			lines = append(lines, line)
		}
	}
	head = "### Capacity\n\n" + head + "\n" + rule + "\n"
	c.list(list{head: head, count: len(lines), most: 40, room: roomForCapacity, entry: func(i int) string { return lines[i] }})
}

func classCell(marks []*mark) string {
	var classes []string
	for _, m := range marks {
		if m.Classed {
			classes = append(classes, m.Name)
		}
	}
	if len(classes) == 0 {
		return ""
	}
	return cell(diag.List(classes))
}

func (r *Report) counts(c capacity) string {
	switch {
	case !r.IsPlan:
		return fmt.Sprint(c.After)
	case !r.KnowsPods():
		return fmt.Sprintf("%d | %d | %d", c.Before, c.Lowest, c.After)
	case c.Dips():
		return fmt.Sprintf("%d | **%d, below demand** | %d | %d", c.Before, c.Lowest, c.After, c.Demand)
	}
	return fmt.Sprintf("%d | %d | %d | %d", c.Before, c.Lowest, c.After, c.Demand)
}
