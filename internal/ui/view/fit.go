package view

import (
	"io"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Fit writes the verdict on each workload. It says why nodes refuse a workload only if
// the workload fits nowhere, or if verbose is set.
func Fit(w io.Writer, style Style, report fit.Report, verbose bool) error {
	p := &page{Style: style}
	refused := 0
	for _, r := range report.Workloads {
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
	case v.Nodes == 0:
		return p.Paint(Green, "fits") + ", though on no node that is known yet"
	}
	return p.Paint(Green, "fits") + " on " + diag.Count(v.Nodes, "node")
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
