package engine

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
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
	unseen := c.unseenNodes()
	narrow := how.Narrow && unseen == ""
	var keep fleet.Keep
	switch {
	case narrow:
		keep.OnlyRequested(c.Observed.Site)
	case how.Narrow:
		keep = c.keepAll(earlier, true)
		keep.AddUnseen(c.Observed)
	default:
		keep = c.keepAll(earlier, unseen != "")
	}
	out, err := c.checkedFor(how.Target, keep, earlier)
	if err != nil {
		return nil, err
	}
	handover := render.Handover{Target: how.Target, Narrow: narrow}
	if earlier != nil {
		handover.Earlier = earlier.Site
	}
	if c.Observed != nil {
		handover.Observed = c.Observed.Site
	}
	folder, err := c.folder(handover, out)
	if err != nil {
		return nil, err
	}
	folder.Prune = narrow
	if how.Narrow && !narrow {
		folder.Notes = append(folder.Notes, "--narrow dropped nothing, since "+unseen+". Use --live, which sees every node.")
	}
	return folder, nil
}

func (c *Cluster) folder(handover render.Handover, out *fleet.Output) (*render.Folder, error) {
	err := handover.Check(out)
	if err != nil {
		return nil, err
	}
	var folder *render.Folder
	switch handover.Target {
	case render.TargetArgoCD:
		folder, err = render.ArgoCD(out, c.Fleet.Spec.ArgoCD)
	case render.TargetFlux:
		folder = render.Flux(out)
	case render.TargetACM:
		folder, err = c.renderElements(out)
	default:
		return render.Helm(c.Fleet, out, handover.Observed), nil
	}
	if err != nil {
		return nil, err
	}
	folder.Notes = append(folder.Notes, handover.Notes(out)...)
	return folder, nil
}

// earlierFor returns the earlier render, or nil.
func (c *Cluster) earlierFor(how Rendering) (*allocation.Allocation, error) {
	if how.Narrow {
		if err := c.canNarrow(); err != nil {
			return nil, err
		}
	}
	if how.Dir == "" {
		return nil, nil
	}
	earlier, err := readEarlier(how.Dir, c.Name, how.Target)
	if how.Narrow && c.unseenNodes() == "" {
		return earlier, nil // It is the way out of a folder that cannot be read.
	}
	return earlier, err
}

func (c *Cluster) knowsNodes() bool { return c.Observed != nil && len(c.Observed.Site.Nodes) > 0 }

// keepAll returns what an earlier render, which may be nil, and the cluster have beside the fleet.
func (c *Cluster) keepAll(earlier *allocation.Allocation, nodesMissing bool) fleet.Keep {
	var keep fleet.Keep
	if earlier != nil {
		keep.AddRendered(earlier, c.knowsNodes() && !nodesMissing)
	}
	if c.Observed != nil {
		keep.AddInstalled(c.Observed.Site)
	}
	return keep
}

// checkedFor returns what is to be rendered for a target, and brings the Findings up to date.
func (c *Cluster) checkedFor(target render.Target, keep fleet.Keep, earlier *allocation.Allocation) (*fleet.Output, error) {
	c.subject.Rendering = &check.Rendering{
		Target:       string(target),
		ThroughGit:   target != render.TargetHelm,
		ReadsSecrets: target == render.TargetHelm || target == render.TargetFlux,
	}
	if earlier != nil || c.Observed != nil {
		return c.widenWith(keep, earlier)
	}
	// There is nothing to keep, and only a secret is judged otherwise than it has been.
	if c.Fleet.HasSecrets(c.subject.Output) {
		c.Findings = check.Run(&c.subject, c.ignore)
	}
	return c.subject.Output, nil
}

// widen checks the way from the cluster, or from an earlier render, to the fleet.
func (c *Cluster) widen(earlier *allocation.Allocation) (*fleet.Output, error) {
	return c.widenWith(c.keepAll(earlier, false), earlier)
}

// widenWith compiles the fleet beside keep and what the nodes use, and checks both
// the end state and the way there.
func (c *Cluster) widenWith(keep fleet.Keep, earlier *allocation.Allocation) (*fleet.Output, error) {
	before := earlier
	if c.knowsNodes() {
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
	c.subject.Widened = out
	c.Findings = check.Run(&c.subject, c.ignore)
	return out, nil
}

// passageOfRender returns what installing a rendered folder does to the nodes of a dump. It is nil for other input.
func (c *Cluster) passageOfRender(in *manifest.Input) *check.Passage {
	if c.Fleet != nil || c.Proposed.Site.Fleet == nil || !c.knowsNodes() {
		return nil
	}
	return &check.Passage{Before: c.Observed, Unmoved: allocation.Predict(in.Unmoved(c.Observed.Site)), Moved: c.Proposed}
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
