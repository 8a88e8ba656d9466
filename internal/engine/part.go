package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A part is the input that describes one cluster.
type part struct {
	name  string
	input *manifest.Input
	// repo is the fleet that has the cluster, if one does.
	repo     *fleet.Repo
	elements elements
}

func partNames(parts []part) []string {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = p.name
	}
	return names
}

// parts divides the input among its clusters, and keeps the one that was asked for.
func (g *given) parts(req Request) ([]part, error) {
	if err := g.suits(req); err != nil {
		return nil, err
	}
	var parts []part
	if g.repo == nil {
		var err error
		if parts, err = partition(g.files, req.Each); err != nil {
			return nil, err
		}
	} else {
		parts = clustersOf(g.repo, g.files)
	}
	if len(g.nested) > 0 && g.repo == nil {
		parts = slices.DeleteFunc(parts, func(p part) bool { return !p.input.Recognised() })
		for i := range parts {
			parts[i].name = cmp.Or(parts[i].name, "other files")
		}
		for _, repo := range g.nested {
			parts = append(parts, clustersOf(repo, nil)...)
		}
	}
	if req.Cluster == "" {
		return parts, nil
	}
	if len(parts) == 1 && parts[0].repo == nil && parts[0].input.ClusterName() == "" {
		parts[0].name = req.Cluster
	}
	if chosen := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return p.name != req.Cluster }); len(chosen) > 0 {
		return chosen, nil
	}
	return nil, fmt.Errorf("there is no cluster %q; there is %s", req.Cluster, diag.List(partNames(parts)))
}

func clustersOf(repo *fleet.Repo, files []*manifest.File) []part {
	var parts []part
	for _, name := range repo.Clusters() {
		parts = append(parts, part{name: name, input: join(files), repo: repo})
	}
	return parts
}

// suits says why the input is not what the request needs, if it is not.
func (g *given) suits(req Request) error {
	proposal := slices.IndexFunc(g.files, func(f *manifest.File) bool { return f.Proposes() })
	dump := slices.IndexFunc(g.files, func(f *manifest.File) bool { return f.HasDump() })
	switch {
	case g.reads(req.Out):
		return fmt.Errorf("--out: %s is a part of the input", req.Out)
	case req.NeedsFleet && g.repo == nil:
		return fmt.Errorf("%s is not a fleet: it has no fleet/<cluster>.yaml", cmp.Or(append(slices.Clone(req.Paths), "the input")...))
	case len(req.Set) > 0 && g.repo == nil:
		return errors.New("--set is a layer of a fleet, and no fleet is given")
	case req.NeedsFleet && proposal >= 0:
		return diag.Errorf(diag.Pos{File: g.files[proposal].Path}, "this is not a dump of a cluster, and a fleet takes no other values")
	case req.NeedsFleet && len(req.Paths) > 1 && dump < 0:
		return diag.Errorf(diag.Pos{File: req.Paths[len(req.Paths)-1]}, "nothing in it is recognised as a dump of a cluster or a snapshot")
	case req.Live == Live && dump >= 0:
		return diag.Errorf(diag.Pos{File: g.files[dump].Path}, "this is a dump of a cluster, and the live cluster is read in place of one")
	case g.repo == nil && len(g.nested) == 0 && proposal < 0 && dump < 0 && !g.judgesWorkloads(req) && (req.Live == Offline || !g.onlyBlank()):
		return g.nothingRecognised(req.Paths)
	}
	return nil
}

func (g *given) nothingRecognised(paths []string) error {
	if len(paths) == 0 {
		return errors.New("give a fleet, Helm values, a dump or a directory, or --live")
	}
	return fmt.Errorf("nothing in %s is recognised as a fleet, the values or config of NVIDIA's components, or a dump of a cluster", diag.List(paths))
}
