package acceptance

import (
	"context"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/trust/accept"
	"gpufleet.dev/gpufleet/internal/trust/audit"
	"gpufleet.dev/gpufleet/internal/trust/chart"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// A Review is what the cluster's roles and fences are compared with. Either field may be empty.
type Review struct {
	PinsPath string
	Fences   []*audit.Fence
}

// checks returns what chart verify --live would find.
func (r Review) checks(ctx context.Context, c *engine.Cluster) (checks []evidence.Check, err error) {
	reviewed := audit.Reviewed{Fences: r.Fences}
	if r.PinsPath != "" {
		v, err := chart.Verify(r.PinsPath, chart.Inputs{}, []*analysis.Result{c.Result}, c.Connection.Name())
		if err != nil {
			return nil, err
		}
		reviewed.Pins = v.Pins
		checks = append(checks, accept.PinsCheck(v.Findings))
	}
	access, err := c.Connection.Access(ctx)
	if err != nil {
		return nil, err
	}
	return append(checks, accept.ReviewChecks(audit.Compare(ctx, c.Result, access, reviewed))...), nil
}
