package analysis

import (
	"errors"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// compileTransition compiles the fleet together with the old configs of the cluster
// and of the last render, and predicts the effect of installing the result.
func (r *Result) compileTransition() error {
	r.Widened = r.Output
	if r.Narrow {
		r.Pruning = r.pruning()
	}
	if r.Previous == nil && r.Observed == nil {
		return nil
	}
	keep := r.keep()
	before := r.Previous
	if r.knowsNodes() {
		running, err := r.running()
		if err != nil {
			return err
		}
		formerly, _ := earlierLabels(r.Observed.Site) // An unreadable journal matters only to --narrow, and canPrune reports it.
		keep.AddInUse(r.Fleet, running, formerly)
		before = running
	}
	r.Widened = r.Fleet.Compile(keep)
	if before == nil {
		return nil
	}
	in, err := r.documentsOver(r.Widened)
	if err != nil {
		return err
	}
	_, moved := in.Sites(r.Name)
	r.Transition = &check.Transition{Before: before, Unmoved: allocation.Predict(in.BeforeRelabelling(before.Site)), Moved: allocation.Predict(moved)}
	return nil
}

// keep returns the old configs that stay in the render whether or not a node uses them.
func (r *Result) keep() fleet.Keep {
	var keep fleet.Keep
	keep.AddNames(r.Previous)
	keep.AddNames(r.Observed)
	if r.Previous != nil {
		keep.AddQuotas(r.Previous.Site)
		keep.AddPluginLimits(r.Previous.Site, r.mayAdvertise)
	}
	if r.Observed != nil {
		keep.AddQuotas(r.Observed.Site)
		keep.AddPluginLimits(r.Observed.Site, r.mayAdvertise)
	}
	seesAll := r.knowsNodes() && r.unseenNodes() == ""
	if seesAll {
		keep.OnlyForUsers(r.Observed.Site)
	}
	if r.Pruning.Done {
		keep.OnlyRequested(r.Observed.Site)
		return keep
	}
	if r.Previous != nil {
		keep.AddRendered(r.Previous, seesAll)
	}
	if r.Observed != nil {
		keep.AddInstalled(r.Observed.Site)
	}
	if r.Pruning.Unseen != "" {
		keep.AddUnseen(r.Observed)
	}
	return keep
}

// mayAdvertise reports whether a render must allow for nodes that have a resource. Only pruning looks at the nodes.
func (r *Result) mayAdvertise(resource string) bool {
	return !r.Pruning.Done || slices.ContainsFunc(r.Observed.Nodes, func(n *allocation.Node) bool { return n.Resources()[resource] > 0 })
}

// transitionOfRender predicts what installing a rendered folder does to the nodes of a dump. It returns nil for other input.
func (r *Result) transitionOfRender() *check.Transition {
	if r.Proposed.Site.Fleet == nil || !r.knowsNodes() {
		return nil
	}
	before := withConfigsOf(r.Observed, r.Proposed.Site)
	return &check.Transition{Before: before, Unmoved: allocation.Predict(r.documents.BeforeRelabelling(r.Observed.Site)), Moved: r.Proposed}
}

// earlierLabels returns, by node, the labels that an unfinished rollout may have
// to restore. A node whose journal cannot be read is left out and named in the error.
func earlierLabels(s *site.Site) (map[string]map[string]string, error) {
	labels := map[string]map[string]string{}
	var unreadable error
	for _, n := range s.Nodes {
		if journal, err := rollout.ReadJournal(n.Node); err != nil {
			unreadable = errors.Join(unreadable, fmt.Errorf("node %s: %w", n.Name, err))
		} else if journal != nil {
			labels[n.Name] = journal.Before.Labels
		}
	}
	return labels, unreadable
}
