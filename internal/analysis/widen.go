package analysis

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// widen compiles the fleet beside what the cluster and the last render have, and predicts the way there.
func (r *Result) widen() error {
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
		formerly, _ := earlierLabels(r.Observed.Site) // Only --narrow drops what a journal may name.
		keep.AddInUse(r.Fleet, r.Observed, formerly)
		before = r.Observed
	}
	r.Widened = r.Fleet.Compile(keep)
	if before == nil {
		return nil
	}
	in, err := r.over(r.Widened)
	if err != nil {
		return err
	}
	_, moved := in.Sites(r.Name)
	r.Transition = &check.Transition{Before: before, Unmoved: allocation.Predict(in.Unmoved(before.Site)), Moved: allocation.Predict(moved)}
	return nil
}

// keep returns what stays beside the fleet, whether or not a node uses it.
func (r *Result) keep() fleet.Keep {
	var keep fleet.Keep
	if r.Pruning.Done {
		keep.OnlyRequested(r.Observed.Site)
		return keep
	}
	if r.Previous != nil {
		keep.AddRendered(r.Previous, r.knowsNodes() && r.unseenNodes() == "")
	}
	if r.Observed != nil {
		keep.AddInstalled(r.Observed.Site)
	}
	if r.Pruning.Unseen != "" {
		keep.AddUnseen(r.Observed)
	}
	return keep
}

// transitionOfRender returns what installing a rendered folder does to the nodes of a dump. It is nil for other input.
func (r *Result) transitionOfRender() *check.Transition {
	if r.Proposed.Site.Fleet == nil || !r.knowsNodes() {
		return nil
	}
	return &check.Transition{Before: r.Observed, Unmoved: allocation.Predict(r.documents.Unmoved(r.Observed.Site)), Moved: r.Proposed}
}

// earlierLabels returns, by node, the labels that a rollout under way may have
// to put back, as far as the journals can be read.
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
