package engine

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// Plan returns what it takes to bring the observed cluster to its fleet.
func (c *Cluster) Plan(opts rollout.PlanOptions) (*rollout.Plan, error) {
	opts.Misread = c.Fleet != nil && slices.ContainsFunc(c.Findings, check.Misreads)
	return rollout.NewPlan(c.Observed, c.Proposed, c.Findings, opts)
}

// GPUNodes counts the observed nodes that have GPUs.
func (c *Cluster) GPUNodes() int {
	count := 0
	if c.Observed != nil {
		for _, n := range c.Observed.Nodes {
			count += len(n.Names)
		}
	}
	return count
}
