package view

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// commands are left out of a plan with errors, which render and apply both refuse.
func (t *planText) commands() {
	if !t.HasChanges() || t.Findings.HasErrors() {
		return
	}
	t.heading("Commands")
	t.step("Widen: install the new settings beside those in use.", t.Commands.Widen)
	if len(t.Commands.Install) > 0 {
		t.line("  # That script runs, in its folder:")
	}
	// The first steps are the charts'. The rest grow with the number of quotas and classes.
	shown := min(len(t.Commands.Install), planRows)
	for _, c := range t.Commands.Install[:shown] {
		t.line("  #   %s", cmp.Or(c.Line, c.Comment))
	}
	if more := len(t.Commands.Install) - shown; more > 0 {
		t.line("  #   and %d more", more)
	}
	if len(t.Nodes) > 0 {
		t.step("Move the nodes.", t.Commands.Move)
	}
	if slices.ContainsFunc(t.Replacements, func(r rollout.Replacement) bool { return len(r.Old) > 0 }) {
		t.line("  # Change the node templates as above, and replace the old nodes.")
	}
	t.step("Narrow: drop what no node uses any more.", t.Commands.Narrow)
	if len(t.Notes) > 0 {
		t.line("")
	}
	for _, note := range t.Notes {
		t.line("%s", note)
	}
}

func (t *planText) step(title string, commands []string) {
	if len(commands) > 0 {
		t.line("  # %s", title)
	}
	for _, c := range commands {
		t.line("  %s", c)
	}
}
