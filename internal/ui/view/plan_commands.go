package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
)

func (t *planText) commands() {
	script := t.Script()
	if script == nil {
		return
	}
	t.heading("Commands")
	for _, line := range script {
		t.line("  %s", line)
	}
}

func (t *planText) notes() {
	notes := append(t.NotCompared(), t.Notes...)
	if len(notes) > 0 {
		t.line("")
	}
	abridged(t.page, notes, planRows, "", func(note string) { t.line("%s", note) })
}

// Script returns the commands with their comments. A plan with errors has none, as render and apply both refuse it.
func (r PlanReport) Script() []string {
	if r.Findings.HasErrors() {
		return nil
	}
	var lines []string
	step := func(title string, commands []string) {
		if len(commands) > 0 {
			lines = append(lines, "# "+title)
			lines = append(lines, commands...)
		}
	}
	step("Keep the operator from upgrading drivers by itself.", r.Commands.Hold)
	if len(r.Commands.Narrow) > 0 {
		step("Install the new settings beside those in use.", r.Commands.Widen)
	} else {
		step("Install the new settings.", r.Commands.Widen)
	}
	if len(r.Commands.Install) > 0 {
		lines = append(lines, "# That script runs, in its folder:")
	}
	// The commands for the charts come first. The list is truncated, since the rest grow
	// with the number of quotas and classes.
	shown := min(len(r.Commands.Install), planRows)
	for _, c := range r.Commands.Install[:shown] {
		// Helm's commands are too long for one line.
		if chart, flags, long := strings.Cut(c.Line, " --namespace "); long {
			lines = append(lines, "#   "+chart+` \`, "#     --namespace "+flags)
		} else {
			lines = append(lines, "#   "+cmp.Or(c.Line, c.Comment))
		}
	}
	if more := len(r.Commands.Install) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("#   and %d more", more))
	}
	step("Move the nodes.", r.Commands.Move)
	keepsTemplates := r.Against == nil && !slices.ContainsFunc(r.Replacements, func(r plan.Replacement) bool { return len(r.Old) > 0 && !r.KeepTemplate })
	switch {
	case r.ReplacesNodes() && (!keepsTemplates || len(r.Templates) > 0):
		lines = append(lines, "# Change the node templates as above, and replace the old nodes.")
	case r.ReplacesNodes():
		lines = append(lines, "# Replace the old nodes.")
	case len(r.Templates) > 0:
		lines = append(lines, "# Change the node templates as above.")
	}
	step("Prune what no node uses any more.", r.Commands.Narrow)
	return lines
}
