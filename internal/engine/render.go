package engine

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/check"
	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/site"
)

// A Rendering says which files to make.
type Rendering struct {
	Target render.Target
	// Dir is where an earlier render may be, and may be empty.
	Dir string
	// Narrow forgets the earlier render.
	Narrow bool
}

type rendered struct {
	folder *render.Folder
	err    error
}

// Folders returns what the Request had rendered, in the order of the clusters,
// or the first error in that order.
func (r *Result) Folders() ([]*render.Folder, error) {
	var folders []*render.Folder
	for _, c := range r.Clusters {
		if c.rendered.err != nil {
			return nil, c.rendered.err
		}
		folders = append(folders, c.rendered.folder)
	}
	return folders, nil
}

// Render returns the files of a fleet's cluster, widened by what its nodes use
// and by an earlier render. It checks that widening, so the Findings may have
// grown. The files of a cluster with an error among them are not to be used.
func (c *Cluster) Render(how Rendering) (*render.Folder, error) {
	earlier, err := c.earlierFor(how)
	if err != nil {
		return nil, err
	}
	handover, out := render.Handover{Target: how.Target, Narrow: how.Narrow}, c.subject.Output
	if earlier != nil {
		handover.Earlier = earlier.Site
	}
	if how.Narrow {
		earlier = nil // it still says where the releases are
	}
	if c.Observed != nil {
		handover.Observed = c.Observed.Site
	}
	if earlier != nil || c.Observed != nil { // otherwise there is nothing to keep, and out has been checked
		if out, err = c.widen(earlier); err != nil {
			return nil, err
		}
	}
	if err := handover.Check(out); err != nil {
		return nil, err
	}
	var folder *render.Folder
	switch how.Target {
	case render.TargetArgoCD:
		folder, err = render.ArgoCD(out, c.Fleet.Spec.ArgoCD)
	case render.TargetFlux:
		folder = render.Flux(out)
	case render.TargetACM:
		folder, err = c.renderElements(out)
	default:
		return render.Helm(out, c.Fleet.Context, handover.Observed), nil
	}
	if err != nil {
		return nil, err
	}
	folder.Notes = append(folder.Notes, handover.Notes(out)...)
	return folder, nil
}

// earlierFor returns the earlier render, or nil.
func (c *Cluster) earlierFor(how Rendering) (*allocation.Allocation, error) {
	switch {
	case how.Narrow && (c.Observed == nil || !c.Observed.Site.Holds(site.KindNode)):
		return nil, errors.New("--narrow drops what no node uses, so it needs the nodes: give a dump or --live")
	case how.Narrow:
		if _, err := earlierLabels(c.Observed.Site); err != nil {
			return nil, fmt.Errorf("--narrow cannot tell what is in use: %w", err)
		}
	}
	if how.Dir == "" {
		return nil, nil
	}
	earlier, err := readEarlier(how.Dir, c.Name, how.Target)
	if how.Narrow {
		return earlier, nil // it is the way out of a folder that cannot be read
	}
	return earlier, err
}

// widen compiles the fleet beside what may still be in use, and checks both
// the end state and the way there.
func (c *Cluster) widen(earlier *allocation.Allocation) (*fleet.Output, error) {
	var keep fleet.Keep
	before := earlier
	knowsNodes := c.Observed != nil && len(c.Observed.Site.Nodes) > 0
	if earlier != nil {
		keep.AddRendered(earlier, knowsNodes)
	}
	if knowsNodes {
		formerly, _ := earlierLabels(c.Observed.Site) // only --narrow drops what a journal may name
		keep.AddInUse(c.Fleet, c.Observed, formerly)
		before = c.Observed
	}
	out := c.Fleet.Compile(keep)
	if before != nil {
		in, err := c.with(out)
		if err != nil {
			return nil, err
		}
		_, moved := in.Sites(c.Name)
		c.subject.Passage = &check.Passage{Before: before, Unmoved: allocation.Predict(in.Unmoved(before.Site)), Moved: allocation.Predict(moved)}
	}
	c.Findings = check.Run(&c.subject, c.ignore)
	return out, nil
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
