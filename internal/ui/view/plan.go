package view

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// planRows is how many entries of one kind the text shows. JSON has them all.
const planRows = 8

// A PlanReport is what plan reports. Its JSON form is part of the command line's contract.
type PlanReport struct {
	*plan.Plan
	Commands PlanCommands `json:"commands"`
}

// PlanCommands are the shell commands that a change needs, in order. Hold keeps the operator from upgrading
// drivers, Widen installs the new config beside the old, Move changes the nodes, and Narrow prunes the old config.
type PlanCommands struct {
	Hold  []string `json:"hold"`
	Widen []string `json:"widen"`
	// Install lists the commands that the install script in Widen runs.
	Install []render.Command `json:"install"`
	Move    []string         `json:"move"`
	Narrow  []string         `json:"narrow"`
}

// NoCommands returns empty PlanCommands, in whose JSON no list is null.
func NoCommands() PlanCommands {
	return PlanCommands{Hold: []string{}, Widen: []string{}, Install: []render.Command{}, Move: []string{}, Narrow: []string{}}
}

// Text writes the plan for a person. Its length does not grow with the cluster.
func (r PlanReport) Text(w io.Writer, style Style) error {
	t := &planText{PlanReport: r, page: &page{Style: style}}
	t.summary()
	t.install()
	t.nodes()
	t.pools()
	t.replacements()
	t.capacity()
	t.renames()
	t.settings("Pruned afterwards", t.PrunedSettings())
	t.findings()
	t.refusals()
	t.commands()
	t.notes()
	return t.page.flush(w)
}

// planText writes a plan. It passes each whole line through Safe, since nearly all of the text comes from the input.
type planText struct {
	PlanReport
	page *page
}

func (t *planText) line(format string, args ...any) {
	t.page.linef("%s", Safe(fmt.Sprintf(format, args...)))
}

func (t *planText) heading(title string) { t.page.linef("\n%s", t.page.Paint(Bold, Safe(title))) }

func (t *planText) summary() {
	t.page.linef("%s %s.", t.page.Paint(Bold, "Plan for "+Safe(t.Cluster)+":"), t.Summary())
	if t.LeftOut > 0 {
		t.line("The filters leave out %s that would change.", diag.Count(t.LeftOut, "node"))
	}
}

// ChangesCapacity reports whether any resource's count moves, during or after the change.
func (r PlanReport) ChangesCapacity() bool {
	return slices.ContainsFunc(r.Capacity, func(c plan.Capacity) bool { return c.Before != c.Lowest || c.Before != c.After })
}

func (t *planText) capacity() {
	if !t.ChangesCapacity() {
		return
	}
	width := len("Capacity")
	for _, c := range t.Capacity {
		width = max(width, len(c.Resource)+2)
	}
	row := func(name, before, lowest, after, demand, classes string) string {
		if t.Against == nil {
			classes = fmt.Sprintf("%6s  %s", demand, classes)
		}
		return strings.TrimRight(fmt.Sprintf("%-*s  %6s  %6s  %6s  %s", width, name, before, lowest, after, classes), " ")
	}
	t.heading(row("Capacity", "before", "lowest", "after", "demand", "class"))
	abridged(t.page, t.Capacity, mostResources, "  ", func(c plan.Capacity) {
		t.line("%s", row("  "+c.Resource, strconv.Itoa(c.Before), strconv.Itoa(c.Lowest), strconv.Itoa(c.After), strconv.Itoa(c.Demand), diag.List(c.Classes)))
	})
}

func (t *planText) renames() {
	if len(t.Renames) > 0 {
		t.heading("Resources that change their name")
	}
	abridged(t.page, t.Renames, planRows, "  ", func(r plan.Rename) {
		t.line("  %s → %s on %s", r.From, r.To, diag.List(r.Nodes))
	})
}

func (t *planText) findings() {
	if len(t.Findings) == 0 {
		return
	}
	shown := foldFindings(t.Findings)
	shown = shown[:min(len(shown), planRows)]
	t.line("")
	t.page.folded(shown, false, "-o json")
	more := len(t.Findings)
	for _, f := range shown {
		more -= 1 + f.more
	}
	if more > 0 {
		t.line("and %s: see -o json", diag.Count(more, "more finding"))
	} else {
		t.page.Truncate(t.page.Len() - len("\n"))
	}
}

func (t *planText) refusals() {
	if len(t.Refusals) > 0 {
		t.heading("Before apply")
	}
	for _, group := range t.RefusalsByFix() {
		t.line("  %s:", group[0].Fix)
		abridged(t.page, group, planRows, "    ", func(r plan.Refusal) { t.line("    %s", r) })
	}
}

// RefusalsByFix groups the refusals that have the same fix.
func (r PlanReport) RefusalsByFix() [][]plan.Refusal {
	return GroupBy(r.Refusals, func(r plan.Refusal) string { return r.Fix })
}
