package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/check"
	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/input"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/site"
)

// Render returns the files of a fleet's cluster, widened by what its nodes use
// and, unless narrow, by what an earlier render left in dir, which may be
// empty. It checks that widening, so the Findings may have grown.
func (c *Cluster) Render(dir string, narrow bool) (*render.Folder, error) {
	if narrow && (c.Observed == nil || !c.Observed.Site.Holds(site.KindNode)) {
		return nil, errors.New("--narrow drops what no node uses, so it needs the nodes: give a dump or --live")
	}
	if narrow {
		if _, err := earlierLabels(c.Observed.Site); err != nil {
			return nil, fmt.Errorf("--narrow cannot tell what is in use: %w", err)
		}
	}
	var earlier *allocation.Allocation
	if dir != "" && !narrow {
		var err error
		if earlier, err = readEarlier(dir, c.Name); err != nil {
			return nil, err
		}
	}
	out, err := c.widen(earlier)
	if err != nil {
		return nil, err
	}
	var observed *site.Site
	if c.Observed != nil {
		observed = c.Observed.Site
	}
	return render.Helm(out, c.Fleet.Context, observed), nil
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

// readEarlier predicts what an earlier render of the cluster describes, or returns nil.
func readEarlier(dir, cluster string) (*allocation.Allocation, error) {
	paths, err := render.Earlier(dir, cluster)
	if delete(paths, render.InstallFile); err != nil || len(paths) == 0 {
		return nil, err
	}
	in := &manifest.Input{}
	charts := map[string]site.Chart{render.OperatorFile: site.OperatorChart, render.DRAFile: site.DRAChart}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		if err := readRendered(in, paths[name], charts[name]); err != nil {
			return nil, err
		}
	}
	_, s := in.Sites(cluster)
	return allocation.Predict(s), nil
}

func readRendered(in *manifest.Input, path string, chart site.Chart) error {
	if chart != "" {
		tree, err := readValues(path)
		in.AddValues(chart, site.Install{}, tree)
		return err
	}
	r, err := input.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	return readDocuments(in, path, r)
}
