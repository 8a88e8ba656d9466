package engine

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/check"
	"gpufleet.dev/gpufleet/internal/diag"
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

// Render returns the folder of each cluster, in their order.
func (r *Result) Render(how Rendering) ([]*render.Folder, error) {
	folders := make([]*render.Folder, len(r.Clusters))
	return folders, Each(r.Clusters, func(i int, c *Cluster) (err error) {
		folders[i], err = c.Render(how)
		return err
	})
}

// Render returns the files of a fleet's cluster, widened by what its nodes use
// and by an earlier render. It checks that widening, so the Findings may have
// grown. The files of a cluster with an error among them are not to be used.
func (c *Cluster) Render(how Rendering) (*render.Folder, error) {
	if c.rendered != nil {
		return c.rendered.folder, c.rendered.err
	}
	out, err := c.widenFor(how)
	if err != nil {
		return nil, err
	}
	// Helm leaves alone a release that is not named. A controller may uninstall it, and --narrow would say that it can go.
	if len(out.Undeclared) > 0 && (how.Target != render.TargetHelm || how.Narrow) {
		return nil, fmt.Errorf("cluster %s: nodes may still use %s, which the fleet no longer declares; keep it under gpu.components until they have moved and --narrow has dropped it",
			c.Name, diag.List(out.Undeclared))
	}
	switch how.Target {
	case render.TargetArgoCD:
		return render.ArgoCD(out, c.Fleet.Spec.ArgoCD)
	case render.TargetFlux:
		return render.Flux(out), nil
	case render.TargetACM:
		return c.renderElements(out)
	}
	var observed *site.Site
	if c.Observed != nil {
		observed = c.Observed.Site
	}
	return render.Helm(out, c.Fleet.Context, observed), nil
}

func (c *Cluster) widenFor(how Rendering) (*fleet.Output, error) {
	var earlier *allocation.Allocation
	var err error
	switch {
	case how.Narrow && (c.Observed == nil || !c.Observed.Site.Holds(site.KindNode)):
		return nil, errors.New("--narrow drops what no node uses, so it needs the nodes: give a dump or --live")
	case how.Narrow:
		if _, err := earlierLabels(c.Observed.Site); err != nil {
			return nil, fmt.Errorf("--narrow cannot tell what is in use: %w", err)
		}
	case how.Dir != "":
		if earlier, err = readEarlier(how.Dir, c.Name, how.Target); err != nil {
			return nil, err
		}
	}
	if earlier == nil && c.Observed == nil {
		return c.subject.Output, nil // there is nothing to keep, and this has been checked
	}
	return c.widen(earlier)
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
