package engine

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// Use says how the workloads of the input are judged.
type Use struct {
	// Namespace is for the workloads that state none.
	Namespace string
	// Rules are files of admission rules, which take the place of any in the input, and Pool picks one of their pools.
	Rules []string
	Pool  string
	// Resubmit takes a dump of only workloads for workloads to judge.
	Resubmit bool
}

// settleWorkloads decides what the files submit, once all of them are read.
func (g *given) settleWorkloads(use Use) {
	overlaid := slices.ContainsFunc(g.files, func(f *manifest.File) bool {
		return f.Walked && strings.HasPrefix(strings.ToLower(filepath.Base(f.Path)), "kustomization")
	})
	others := g.submits()
	for _, f := range g.files {
		// Beside other workloads, a List is a part of the cluster.
		if use.Resubmit && (!others || len(f.WholeKinds()) == 0) {
			f.Resubmit()
		}
		f.Settle(use.Namespace, overlaid)
	}
}

func (g *given) submits() bool {
	return slices.ContainsFunc(g.files, func(f *manifest.File) bool { return len(f.Submitted())+len(f.Workflows) > 0 })
}

// judgesWorkloads reports whether input with no part of a cluster is still of use to the request.
func (g *given) judgesWorkloads(req Request) bool {
	return len(req.Use.Rules) > 0 || req.Use.Resubmit && g.submits() || slices.ContainsFunc(g.files, func(f *manifest.File) bool { return f.Submits() })
}

// prepareUse finds the admission rules, and judges the workloads for the check.
func (c *Cluster) prepareUse() error {
	rules, err := c.rules()
	if err != nil {
		return err
	}
	s, use := c.Proposed.Site, &c.subject.Use
	if len(s.Submitted)+len(s.Cluster.Pending)+len(c.given.Workflows) == 0 && !c.use.Resubmit {
		return nil
	}
	plain, gates := fit.New(c.Proposed), map[*osmo.Pool]*osmo.Gate{}
	// Rules that cannot be used are for check to explain, so they stop only fit.
	pool := func(name string) *osmo.Pool {
		if rules == nil {
			return nil
		}
		p, err := rules.Pool(name)
		use.Unruled = cmp.Or(use.Unruled, err)
		return p
	}
	for _, w := range c.given.Workflows {
		p := pool(cmp.Or(c.use.Pool, w.Pool))
		if p != nil && gates[p] == nil {
			gates[p] = plain.Gate(p)
		}
		use.Workflows = append(use.Workflows, plain.JudgeWorkflow(w, gates[p]))
	}
	// The pods of a dump were admitted already.
	if use.Judge, use.Admitted = plain, plain; len(s.Submitted) > 0 || c.use.Resubmit && len(use.Workflows) == 0 {
		if p := pool(c.use.Pool); p != nil {
			use.Judge = plain.Under(p)
		}
	}
	return nil
}

// rules returns those of --rules, or else those among the files, or else the fleet's. It may be nil.
func (c *Cluster) rules() (rules *osmo.Config, err error) {
	switch {
	case len(c.use.Rules) > 0:
		rules, err = osmo.Load(c.use.Rules...)
	case len(c.given.Rules) > 0:
		rules, err = osmo.New(c.given.Rules...)
	}
	if c.subject.Admission = rules; rules == nil && c.Fleet != nil {
		rules = c.Fleet.Spec.Admission.Config()
	}
	switch {
	case err != nil || c.use.Pool == "":
	case rules == nil:
		err = errors.New("--pool picks a pool of the admission rules, and there are none: add --rules, or gpu.admission to the fleet")
	case !slices.Contains(rules.Pools(), c.use.Pool):
		_, err = rules.Pool(c.use.Pool)
	}
	return rules, err
}

// Fit judges the workloads that the input submits, or failing any, the GPU workloads of its dump.
func (c *Cluster) Fit() (fit.Report, error) {
	s, use := c.Proposed.Site, &c.subject.Use
	workloads := s.Submitted
	if len(workloads)+len(use.Workflows) == 0 {
		workloads = c.given.Running()
	}
	hasNodes := len(s.Nodes) > 0 || s.Fleet != nil || s.Holds(site.KindNode) || len(s.Cluster.NodeTemplates) > 0
	switch {
	case use.Unruled != nil:
		return fit.Report{}, use.Unruled
	case len(workloads)+len(use.Workflows) == 0:
		return fit.Report{}, errors.New("no workload is given: add a Pod, an object with a pod template, a ResourceClaim or an OSMO workflow")
	case !hasNodes && c.subject.Admission == nil:
		return fit.Report{}, errors.New("no nodes are given to judge against: add a fleet, a dump that has the nodes, or --live")
	}
	return fit.Report{Workloads: append(use.Judge.JudgeAll(workloads), use.Workflows...)}, nil
}
