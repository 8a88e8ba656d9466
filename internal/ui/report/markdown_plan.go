package report

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// clusters gives each plan's headline, where there are several.
func (c *comment) clusters(r *Report) {
	if !r.Several {
		return
	}
	headlines := across(r, func(p *view.PlanReport) []string { return []string{p.Summary()} })
	if len(r.Unchanged) > 0 {
		headlines = append(headlines, common[string]{"nothing changes", r.Unchanged})
	}
	c.list(list{count: len(headlines), most: 20, room: roomForClusters, entry: func(i int) string {
		return "- " + code(diag.List(headlines[i].Clusters)) + ": " + headlines[i].Item + "\n"
	}})
}

// on names the clusters that an entry is about, where there are several.
func on(clusters []string) string {
	if len(clusters) == 0 {
		return ""
	}
	return code(diag.List(clusters)) + ": "
}

func (c *comment) sentences(head string, all []common[string], most, room int) {
	c.list(list{head: head, count: len(all), most: most, room: room, entry: func(i int) string {
		return "- " + on(all[i].Clusters) + prose(all[i].Item) + "\n"
	}})
}

func (c *comment) install(r *Report) {
	c.settings(r, "### Install\n\n", r.Settings(), roomForSettings)
	if defaults := r.Defaults(); len(defaults) > 0 {
		fmt.Fprintf(&c.Builder, "\n<details><summary>%s of the new release</summary>\n", diag.Count(len(defaults), "default"))
		c.settings(r, "", defaults, roomForDefaults)
		c.WriteString("\n</details>\n")
	}
	c.sentences("### What the install restarts\n\n", r.Restarts(), 16, roomForRestarts)
}

func (c *comment) settings(r *Report, title string, all []common[view.Setting], room int) {
	head := "| Kind | Name | Before | After |"
	rule := "|---|---|---|---|"
	if r.Several {
		head = "| Cluster " + head
		rule = "|---" + rule
	}
	// Values come last, so that many of them cannot crowd out a quota.
	isValue := func(s common[view.Setting]) bool { return strings.HasSuffix(s.Item.Kind, "value") }
	const most = 40
	if len(all) > most {
		values := slices.DeleteFunc(slices.Clone(all), func(s common[view.Setting]) bool { return !isValue(s) })
		all = append(slices.DeleteFunc(all, isValue), values...)
	}
	c.list(list{head: title + head + "\n" + rule + "\n", count: len(all), most: most, room: room, entry: func(i int) string {
		s := all[i].Item
		after := valueCell(s.After)
		if s.Warns {
			after += " (**" + s.Remark + "**)"
		} else if s.Remark != "" {
			after += " (" + s.Remark + ")"
		}
		line := "| " + s.Kind + " | " + cell(s.Name) + " | " + valueCell(s.Before) + " | " + after + " |\n"
		if r.Several {
			return "| " + cell(diag.List(all[i].Clusters)) + " " + line
		}
		return line
	}})
}

func valueCell(value string) string {
	if value == "" {
		return "*none*"
	}
	return cell(value)
}

func (c *comment) plans(r *Report) {
	renames := across(r, func(p *view.PlanReport) []plan.Rename { return p.Renames })
	c.list(list{head: "### Resources that change their name\n\n", count: len(renames), most: 10, room: roomForRenames, entry: func(i int) string {
		r := renames[i].Item
		return fmt.Sprintf("- %s%s → %s on %s\n", on(renames[i].Clusters), code(r.From), code(r.To), code(diag.List(r.Nodes)))
	}})
	const replaced = "### Pools that are replaced, not relabelled\n\n"
	pools := across(r, func(p *view.PlanReport) []plan.Replacement { return p.Replacements })
	c.list(list{head: replaced, count: len(pools), most: 10, room: roomForReplacements, entry: func(i int) string {
		r := pools[i].Item
		return fmt.Sprintf("- %s: %s left, %d new. Its node template needs:\n", code(r.Pool), diag.Count(len(r.Old), "old node"), r.Current) +
			subList(view.TemplateNeeds(r))
	}})
	c.settings(r, "### Pruned afterwards\n\n", r.Pruned(), roomForPruned)
	steps := across(r, (*view.PlanReport).RefusalsByFix)
	c.list(list{head: "### Before apply\n\n", count: len(steps), most: 10, room: roomForRefusals, entry: func(i int) string {
		var reasons []string
		for _, r := range steps[i].Item {
			reasons = append(reasons, r.String())
		}
		return "- " + on(steps[i].Clusters) + prose(steps[i].Item[0].Fix) + ":\n" + subList(reasons)
	}})
	scripted := slices.DeleteFunc(slices.Clone(r.Plans), func(p *view.PlanReport) bool { return p.Script() == nil })
	c.list(list{head: "### Commands\n\n", count: len(scripted), most: 10, room: roomForCommands, entry: func(i int) string {
		var lines strings.Builder
		for _, line := range scripted[i].Script() {
			lines.WriteString(view.Safe(line) + "\n")
		}
		return block("sh", lines.String())
	}})
	c.sentences("### Notes\n\n", r.Notes(), 10, roomForNotes)
}

func subList(items []string) string {
	const most = 8
	var text strings.Builder
	for _, item := range items[:min(len(items), most)] {
		text.WriteString("  - " + prose(item) + "\n")
	}
	if len(items) > most {
		fmt.Fprintf(&text, "  - and %d more\n", len(items)-most)
	}
	return text.String()
}
