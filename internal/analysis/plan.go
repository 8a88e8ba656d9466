package analysis

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
)

// Plan returns the changes that bring the observed cluster to its fleet.
func (r *Result) Plan(opts plan.Options) (*plan.Plan, error) {
	opts.FleetInvalid = r.Fleet != nil && slices.ContainsFunc(r.Findings, check.InvalidatesFleet)
	opts.Restarts = r.Restarts()
	return plan.New(r.Observed, r.Proposed, r.Findings, opts)
}

// GPUNodes counts the observed nodes that have GPUs.
func (r *Result) GPUNodes() int {
	count := 0
	if r.Observed != nil {
		for _, n := range r.Observed.Nodes {
			count += len(n.Names)
		}
	}
	return count
}
