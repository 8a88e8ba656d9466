package view

import (
	"io"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A StatusReport is what status reports. Its JSON form is part of the command line's contract.
type StatusReport struct {
	Clusters []plan.Status `json:"clusters"`
}

var clusterTones = map[plan.State]Tone{plan.Matches: Green, plan.RollingOut: Cyan, plan.Differs: Yellow, plan.Unknown: Red}

// Text writes a line for each cluster, and below it, indented, how it differs.
func (r StatusReport) Text(w io.Writer, style Style) error {
	p := &page{Style: style}
	width := 0
	for _, s := range r.Clusters {
		width = max(width, len(Safe(s.Name)))
	}
	for _, s := range r.Clusters {
		word := string(s.State)
		if s.State == plan.RollingOut {
			word = "in mid-rollout"
		}
		if how := statusSummary(s); how != "" {
			word += ":"
			p.linef("%-*s  %s %s", width, Safe(s.Name), p.Paint(clusterTones[s.State], word), Safe(how))
		} else {
			p.linef("%-*s  %s", width, Safe(s.Name), p.Paint(clusterTones[s.State], word))
		}
		p.statusDetails(s)
	}
	return p.flush(w)
}

func statusSummary(s plan.Status) string {
	if s.Error != "" {
		return strings.Join(strings.Fields(s.Error), " ")
	}
	var parts counts
	nodes := map[change.Kind]int{}
	var installed []change.Difference
	for _, d := range s.Differences {
		nodes[d.Kind] += len(d.Nodes)
		if len(d.Nodes) == 0 {
			installed = append(installed, d.Difference)
		}
	}
	parts.add(nodes[plan.KindUnderWay], "node", "under way")
	rest := ""
	if s.State == plan.RollingOut {
		rest = "to go"
	}
	parts.add(nodes[plan.KindNode]+nodes[plan.KindUnhealthy]+nodes[plan.KindMembership], "node", rest)
	parts.add(len(change.Diff{Differences: installed}.Of(plan.KindTemplate)), "node template", "")
	parts = append(parts, thingCounts(change.Diff{Differences: installed})...)
	if s.State == plan.Unknown {
		return "nothing is seen to differ, and too little could be compared"
	}
	return strings.Join(parts, ", ")
}

func (p *page) statusDetails(s plan.Status) {
	const indent = "  "
	newChart := slices.ContainsFunc(s.Differences, func(d plan.Drift) bool { return d.Kind == change.KindChart })
	shown := slices.DeleteFunc(slices.Clone(s.Differences), func(d plan.Drift) bool { return d.ByDefault && newChart && d.Key != "driver.version" })
	for _, group := range GroupBy(shown, func(d plan.Drift) string { return string(d.Kind) }) {
		abridged(p, group, planRows, indent, func(d plan.Drift) { p.linef("%s%s", indent, Safe(d.Message)) })
	}
	if len(s.Pruned) > 0 && s.Matches {
		var subjects []string
		for _, d := range s.Pruned {
			subjects = append(subjects, d.Subject())
		}
		p.linef("%s%s", indent, p.Paint(Faint, Safe("left for render --narrow to prune: "+diag.List(subjects))))
	}
	for _, gap := range s.Gaps {
		p.linef("%s%s", indent, p.Paint(Faint, Safe("not compared: "+gap.Message)))
	}
}
