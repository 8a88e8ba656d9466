package analysis

import (
	"fmt"
	"slices"
	"time"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Plan returns the changes to nodes that bring the observed cluster to its fleet.
func (r *Result) Plan(opts plan.Options) (*plan.Plan, error) {
	opts.FleetInvalid = r.fleetInvalid()
	opts.Restarts = r.restartsOf(r.Diff)
	return plan.New(r.Observed, r.Proposed, r.Findings, opts)
}

func (r *Result) fleetInvalid() bool {
	return r.Fleet != nil && slices.ContainsFunc(r.Findings, check.InvalidatesFleet)
}

// WholePlan is Plan, together with what installing the fleet's render changes and restarts.
func (r *Result) WholePlan(opts plan.Options) (*plan.Plan, error) {
	p, err := r.Plan(opts)
	if err != nil {
		return nil, err
	}
	r.addInstall(p, r.Diff)
	return p, nil
}

func (r *Result) addInstall(p *plan.Plan, diff change.Diff) {
	if r.fleetInvalid() {
		diff = change.NoDiff()
	}
	p.AddInstall(diff, plan.NewRestarts(r.restartsOf(diff), r.Observed, r.Proposed))
}

// restartsOf predicts no restart where there is nothing to install, even if a render into a fresh folder would drop a leftover.
func (r *Result) restartsOf(diff change.Diff) *change.Restarts {
	if len(diff.Differences) == 0 && !diff.Incomplete() {
		return change.Restarted(nil, r.Proposed)
	}
	return r.Restarts()
}

// PlanAgainst returns the whole change from Input.Earlier to the fleet. Without Earlier, the cluster is new.
func (r *Result) PlanAgainst(opts plan.Options) (*plan.Plan, error) {
	opts.FleetInvalid = r.fleetInvalid()
	var earlier *site.Site
	installed := &site.Site{Fleet: &site.Fleet{}}
	if r.Earlier != nil {
		earlier = r.Previous.Site
		var err error
		installed, err = siteOf(r.earlierOutput)
		if err != nil {
			return nil, err
		}
	}
	later := r.Proposed.Site
	if later.Operator == nil && r.Transition != nil {
		later = r.Transition.Moved.Site // The charts stay, for the nodes that leave the last pool.
	}
	diff, err := r.diff(change.Side{Site: installed}, r.Widened)
	if err != nil {
		return nil, err
	}
	p := plan.Between(earlier, later, r.restartsOf(diff), r.Findings, opts)
	r.addInstall(p, diff)
	if r.Earlier != nil && !opts.FleetInvalid && len(r.Widened.Releases) > 0 {
		p.Differences = append(p.Differences, change.Settings(r.Earlier.GitOpsSettings(r.Target), r.Fleet.GitOpsSettings(r.Target))...)
	}
	if r.Earlier != nil && len(r.Earlier.Problems) > 0 {
		problem := r.Earlier.Problems[0]
		p.Gaps = append(p.Gaps, change.Gap{Whole: true, Message: fmt.Sprintf("a part of the earlier fleet that is not valid: %s: %s", problem.Pos, problem.Message)})
	}
	return p, nil
}

// Status says whether the observed cluster is as the fleet says.
func (r *Result) Status(now time.Time) plan.Status {
	if i := slices.IndexFunc(r.Findings, check.InvalidatesFleet); i >= 0 {
		f := r.Findings[i]
		return plan.Unread(r.Name, fmt.Sprintf("%s: %s; %s", f.Rule, f.Message, f.Fix))
	}
	p, err := plan.New(r.Observed, r.Proposed, r.Findings, plan.Options{Now: now, Measurements: r.Documents.Measurements})
	if err != nil {
		return plan.Unread(r.Name, err.Error())
	}
	p.Diff = r.Diff
	return p.Status()
}

// drift returns how the nodes differ from the fleet, apart from those that are under way or that other rules report. It is nil unless that was asked.
func (r *Result) drift() *check.Drift {
	if !r.Drift {
		return nil
	}
	drift := &check.Drift{}
	if !r.adopted() || slices.Contains(r.Ignore, check.RuleFleetDrift) {
		return drift
	}
	p, err := plan.New(r.Observed, r.Proposed, nil, plan.Options{})
	if err != nil {
		return drift // The input has no nodes.
	}
	for _, d := range p.NodeDrift() {
		if d.Kind != plan.KindNode && d.Kind != plan.KindTemplate {
			continue
		}
		at := r.Fleet.Spec.Pos("pools")
		if pool := r.Proposed.Site.Fleet.Pool(d.Name); pool != nil {
			at = pool.Pos
		}
		drift.Nodes = append(drift.Nodes, diag.Notef(at, "%s", d.Message))
		drift.Names = append(drift.Names, d.Nodes...)
	}
	return drift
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
