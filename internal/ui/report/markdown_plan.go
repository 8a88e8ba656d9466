package report

import (
	"fmt"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func (c *comment) plan(plan *view.PlanReport) {
	c.list(list{head: "### Resources that change their name\n\n", count: len(plan.Renames), most: 10, room: roomForRenames, entry: func(i int) string {
		r := plan.Renames[i]
		return fmt.Sprintf("- %s → %s on %s\n", code(r.From), code(r.To), diag.Count(len(r.Nodes), "node"))
	}})
	const replaced = "### Pools that are replaced, not relabelled\n\n"
	c.list(list{head: replaced, count: len(plan.Replacements), most: 10, room: roomForReplacements, entry: func(i int) string {
		r := plan.Replacements[i]
		return fmt.Sprintf("- %s: %s left, %d new. Its node template needs:\n", code(r.Pool), diag.Count(len(r.Old), "old node"), r.Current) +
			subList(view.TemplateNeeds(r))
	}})
	steps := plan.RefusalsByFix()
	c.list(list{head: "### Before apply\n\n", count: len(steps), most: 10, room: roomForRefusals, entry: func(i int) string {
		var reasons []string
		for _, r := range steps[i] {
			reasons = append(reasons, r.String())
		}
		return "- " + code(steps[i][0].Fix) + "\n" + subList(reasons)
	}})
	script := plan.Script()
	if script == nil {
		return
	}
	c.list(list{head: "### Commands\n\n", count: 1, most: 1, room: roomForCommands, entry: func(int) string {
		var lines strings.Builder
		for _, line := range script {
			lines.WriteString(view.Safe(line) + "\n")
		}
		return block("sh", lines.String())
	}})
	c.list(list{count: len(plan.Notes), most: 5, room: roomForNotes, entry: func(i int) string { return "- " + code(plan.Notes[i]) + "\n" }})
}

func subList(items []string) string {
	const most = 8
	var text strings.Builder
	for _, item := range items[:min(len(items), most)] {
		text.WriteString("  - " + code(item) + "\n")
	}
	if len(items) > most {
		fmt.Fprintf(&text, "  - and %d more\n", len(items)-most)
	}
	return text.String()
}
