package view

import (
	"fmt"
	"io"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Plans are the plans of all of a fleet's clusters. Their JSON form is part of the command line's contract.
type Plans struct {
	Clusters []PlanReport `json:"clusters"`
}

// Shown returns the plans that have a change or an error, and the names of the other clusters. A single plan is always shown.
func (p Plans) Shown() (shown []PlanReport, unchanged []string) {
	for _, r := range p.Clusters {
		if r.HasChanges() || r.Findings.HasErrors() || r.Incomplete() || len(p.Clusters) == 1 {
			shown = append(shown, r)
		} else {
			unchanged = append(unchanged, r.Cluster)
		}
	}
	return shown, unchanged
}

// Summary counts the clusters that change.
func (p Plans) Summary() string {
	changed := slices.DeleteFunc(slices.Clone(p.Clusters), func(r PlanReport) bool { return !r.HasChanges() })
	return fmt.Sprintf("changes to %d of %s", len(changed), diag.Count(len(p.Clusters), "cluster"))
}

// Text writes each plan that is Shown.
func (p Plans) Text(w io.Writer, style Style) error {
	shown, unchanged := p.Shown()
	out := &page{Style: style}
	for i, r := range shown {
		if i > 0 {
			out.linef("")
		}
		if err := r.Text(out, style); err != nil {
			return err
		}
	}
	if len(shown) > 0 && len(unchanged) > 0 {
		out.linef("")
	}
	if len(unchanged) > 0 {
		out.linef("Nothing changes on %s.", Safe(diag.List(unchanged)))
	}
	return out.flush(w)
}
