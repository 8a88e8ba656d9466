package view

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Fit writes the verdict on each workload. It says why nodes refuse a workload only if
// the workload fits nowhere, or if verbose is set.
func Fit(w io.Writer, style Style, report fit.Report, verbose bool) error {
	p := &page{Style: style}
	refused := 0
	for _, r := range report.Workloads {
		if r.NotJudged != "" {
			p.linef("%s %s: %s", p.Paint(Bold, Safe(r.String())), p.Paint(Yellow, "is not judged"), Safe(r.NotJudged))
			continue
		}
		p.linef("%s %s", p.Paint(Bold, Safe(r.String())), p.verdict(r.Verdict))
		if !r.Fits {
			refused++
		}
		if !r.Fits || verbose {
			p.reasons(r.Reasons)
		}
		if r.Nearest != "" {
			p.linef("  %s %s", p.Paint(Green, "nearest:"), Safe(r.Nearest))
		}
		for _, warning := range r.Warnings {
			p.linef("  %s it %s", p.Paint(Yellow, "warning:"), Safe(warning))
		}
		for _, unknown := range r.Unknown {
			p.linef("  %s %s", p.Paint(Faint, "unknown:"), Safe(unknown))
		}
		if r.Now != nil {
			p.now(r)
		}
	}
	if total := len(report.Workloads); total > 1 && refused > 0 {
		p.linef("\n%d of %s can never run.", refused, diag.Count(total, "workload"))
	}
	return p.flush(w)
}

func (p *page) verdict(v fit.Verdict) string {
	switch {
	case !v.Fits:
		return p.Paint(Red, Safe(v.Refusal()))
	case v.Unproven:
		return p.Paint(Yellow, "may never run")
	case v.Nodes == 0 && len(v.Templates) > 0:
		return p.Paint(Green, "fits") + " on " + newNodes(v.Templates)
	case len(v.Templates) > 0:
		return p.Paint(Green, "fits") + " on " + diag.Count(v.Nodes, "node") + ", and on " + newNodes(v.Templates)
	case v.Nodes == 0:
		return p.Paint(Green, "fits") + ", though on no node that is known yet"
	}
	return p.Paint(Green, "fits") + " on " + diag.Count(v.Nodes, "node")
}

func newNodes(templates []fit.Template) string {
	names := make([]string, len(templates))
	for i, t := range templates {
		names[i] = t.String()
	}
	return "a new node of " + Safe(diag.List(names))
}

func (p *page) reasons(reasons []fit.Reason) {
	counts := make([]string, len(reasons))
	width := 0
	for i, r := range reasons {
		if r.Nodes > 0 && r.Cause != fit.Invalid {
			counts[i] = diag.Count(r.Nodes, "node") + "  "
		}
		width = max(width, len(counts[i]))
	}
	for i, r := range reasons {
		at := ""
		if !r.Pos.IsDefault() {
			at = p.Paint(Cyan, Safe(r.Pos.String()))
		}
		p.linef("  %s%s  %s", pad(counts[i], width), Safe(r.Message), at)
	}
}

// now writes where a workload stands, why it waits, and what would let it start.
func (p *page) now(r fit.Result) {
	now := r.Now
	p.linef("  %s %s", p.Paint(Yellow, "now:"), Safe(standing(r)))
	// A verdict has already said why no node suits.
	reasons := slices.DeleteFunc(slices.Clone(now.Reasons), func(o fit.Obstacle) bool { return o.Cause == fit.NoNode && !r.Fits })
	for _, o := range reasons {
		nodes := ""
		if o.Nodes > 0 {
			nodes = diag.Count(o.Nodes, "node") + " (" + strings.Join(o.Names, ", ")
			if o.Nodes > len(o.Names) {
				nodes += ", ..."
			}
			nodes += "): "
		}
		p.linef("    %s%s", Safe(nodes), Safe(o.Message))
	}
	for i, step := range now.Remedy {
		label := "to start:"
		if i > 0 {
			label = "     and:"
		}
		p.linef("  %s %s", p.Paint(Green, label), Safe(step.Message))
	}
	for _, unknown := range now.Unknown {
		if r.Fits && !slices.Contains(r.Unknown, unknown) {
			p.linef("  %s %s", p.Paint(Faint, "unknown:"), Safe(unknown))
		}
	}
	if now.SchedulerMessage != "" {
		p.linef("  %s %s", p.Paint(Faint, "the scheduler last said:"), Safe(now.SchedulerMessage))
	}
}

// standing says which pods are in what state.
func standing(r fit.Result) string {
	now := r.Now
	subject := "it"
	if now.Pod != path.Join(r.Namespace, r.Name) {
		subject = "pod " + now.Pod
	}
	switch now.State {
	case fit.NotCreated:
		if r.Kind == site.KindPod {
			return "it cannot start"
		}
		return "it lacks " + diag.Count(now.Pods, "pod")
	case fit.Bound:
		return subject + " is bound to " + now.Node + ", and has not started"
	case fit.Running:
		return subject + " is running on " + now.Node
	case fit.Terminating:
		return subject + " is being deleted"
	case fit.Succeeded, fit.Failed:
		return subject + " has " + string(now.State)
	}
	text := subject + " is Pending"
	if now.Pods > 1 {
		text += fmt.Sprintf(", with %d more of its controller", now.Pods-1)
	}
	if len(now.Reasons) == 0 {
		text += ", and nothing in the input keeps it waiting"
	}
	return text
}
