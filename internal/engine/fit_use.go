package engine

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/fit"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/site"
)

// Use says how the workloads of the input are judged.
type Use struct {
	// Namespace is for the workloads that state none.
	Namespace string
	// Resubmit takes a dump of only workloads for workloads to judge, where no others are given.
	Resubmit bool
}

// settleWorkloads decides what the files submit, once all of them are read.
func (g *given) settleWorkloads(use Use) {
	overlaid := slices.ContainsFunc(g.files, func(f *manifest.File) bool {
		return f.Walked && strings.HasPrefix(strings.ToLower(filepath.Base(f.Path)), "kustomization")
	})
	resubmit := use.Resubmit && !g.submits()
	for _, f := range g.files {
		if resubmit {
			f.Resubmit()
		}
		f.Settle(use.Namespace, overlaid)
	}
}

func (g *given) submits() bool {
	return slices.ContainsFunc(g.files, func(f *manifest.File) bool { return len(f.Submitted()) > 0 })
}

// judgesWorkloads reports whether input with no part of a cluster is still of use to the request.
func (g *given) judgesWorkloads(req Request) bool {
	return req.Use.Resubmit && g.submits() || slices.ContainsFunc(g.files, func(f *manifest.File) bool { return f.Submits() })
}

// prepareUse gives the check its judge, which is built only if there is something to judge.
func (c *Cluster) prepareUse() error {
	if s := c.Proposed.Site; len(s.Submitted)+len(s.Cluster.Pending) > 0 || c.use.Resubmit {
		c.subject.Use.Judge = fit.New(c.Proposed)
	}
	return nil
}

// Fit judges the workloads that the input submits, or failing any, the GPU workloads of its dump.
func (c *Cluster) Fit() (fit.Report, error) {
	s := c.Proposed.Site
	if len(s.Nodes) == 0 && s.Fleet == nil && !s.Holds(site.KindNode) && len(s.Cluster.NodeTemplates) == 0 {
		return fit.Report{}, errors.New("no nodes are given to judge against: add a fleet, a dump that has the nodes, or --live")
	}
	workloads := s.Submitted
	if len(workloads) == 0 {
		workloads = c.given.Running()
	}
	if len(workloads) == 0 {
		return fit.Report{}, errors.New("no workload is given: add a Pod, an object with a pod template, a ResourceClaim or an OSMO workflow")
	}
	return fit.Report{Workloads: c.subject.Use.Judge.JudgeAll(workloads)}, nil
}
