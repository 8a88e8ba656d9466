package analysis

import (
	"cmp"
	"errors"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// evaluateWorkloads finds the admission rules, and prepares what check needs to evaluate the workloads.
func (r *Result) evaluateWorkloads() error {
	rules, err := r.rules()
	if err != nil {
		return err
	}
	s := r.Proposed.Site
	use := &r.use
	if len(s.Submitted)+len(s.Cluster.Pending)+len(r.Documents.Workflows) == 0 && !r.Resubmit {
		return nil
	}
	plain := fit.New(r.Proposed)
	gates := map[*osmo.Pool]*osmo.Gate{}
	// Unusable rules are recorded and not returned: check explains them, and only fit fails on them.
	pool := func(name string) *osmo.Pool {
		if rules == nil {
			return nil
		}
		p, err := rules.Pool(name)
		use.RulesErr = cmp.Or(use.RulesErr, err)
		return p
	}
	for _, w := range r.Documents.Workflows {
		p := pool(cmp.Or(r.Pool, w.Pool))
		if p != nil && gates[p] == nil {
			gates[p] = plain.Gate(p)
		}
		use.Workflows = append(use.Workflows, plain.EvaluateWorkflow(w, gates[p]))
	}
	// The pods of a dump were admitted already.
	use.Fit = plain
	use.Admitted = plain
	if len(s.Submitted) > 0 || r.Resubmit && len(use.Workflows) == 0 {
		if p := pool(r.Pool); p != nil {
			use.Fit = plain.WithRules(p)
		}
	}
	return nil
}

// rules returns the admission rules from --rules, or else from the files, or else from the fleet. The result may be nil.
func (r *Result) rules() (rules *osmo.Config, err error) {
	rules = r.Rules
	if rules == nil && len(r.Documents.Rules) > 0 {
		rules, err = osmo.New(r.Documents.Rules...)
	}
	r.admission = rules
	if rules == nil && r.Fleet != nil {
		rules = r.Fleet.Spec.Admission.Config()
	}
	if err != nil || r.Pool == "" {
		return rules, err
	}
	if rules == nil {
		return nil, errors.New("--pool picks a pool of the admission rules, and there are none: add --rules, or gpu.admission to the fleet")
	}
	if !slices.Contains(rules.Pools(), r.Pool) {
		_, err = rules.Pool(r.Pool)
	}
	return rules, err
}

// Fit evaluates the workloads that the input submits or, if there are none, the GPU workloads in its dump.
func (r *Result) Fit() (fit.Report, error) {
	s := r.Proposed.Site
	use := &r.use
	workloads := s.Submitted
	if len(workloads)+len(use.Workflows) == 0 {
		workloads = r.Documents.Running()
	}
	hasNodes := len(s.Nodes) > 0 || s.Fleet != nil || s.HasAll(site.KindNode) || len(s.Scaling.Templates) > 0
	switch {
	case use.RulesErr != nil:
		return fit.Report{}, use.RulesErr
	case len(workloads)+len(use.Workflows) == 0:
		return fit.Report{}, errors.New("no workload is given: add a Pod, an object with a pod template, a ResourceClaim or an OSMO workflow")
	case !hasNodes && r.admission == nil && !s.Queues.Any():
		return fit.Report{}, errors.New("no nodes are given to evaluate against: add a fleet, a dump that has the nodes, or --live")
	}
	if use.Fit == nil {
		return fit.Report{}, errors.New("the workloads of a dump are evaluated only under Options.Resubmit")
	}
	return fit.Report{Workloads: append(use.Fit.EvaluateAll(workloads), use.Workflows...)}, nil
}
