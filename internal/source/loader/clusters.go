package loader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Cluster is the input that describes one cluster.
type Cluster struct {
	// Name is empty if the input describes a single cluster and does not name it.
	Name      string
	Documents *manifest.Input
	// Repo is the fleet that declares the cluster, or nil.
	Repo *fleet.Repo

	pieces []*piece
}

// Names returns the names of the clusters.
func Names(clusters []Cluster) []string {
	names := make([]string, len(clusters))
	for i, c := range clusters {
		names[i] = c.Name
	}
	return names
}

// clusters divides the input into clusters. If opts.Cluster is set, it returns only those of that name, which several fleets may have.
func (l *Loaded) clusters(opts Options) ([]Cluster, error) {
	if err := l.checkInput(opts); err != nil {
		return nil, err
	}
	var parts []Cluster
	if l.Repo == nil {
		var err error
		parts, err = partition(l.pieces, opts.Each)
		if err != nil {
			return nil, err
		}
	} else {
		parts = clustersOf(l.Repo, l.pieces)
	}
	if len(l.nested) > 0 && l.Repo == nil {
		parts = slices.DeleteFunc(parts, func(p Cluster) bool { return !p.Documents.Recognised() })
		for i := range parts {
			parts[i].Name = cmp.Or(parts[i].Name, "other files")
		}
		for _, repo := range l.nested {
			parts = append(parts, clustersOf(repo, nil)...)
		}
	}
	if opts.Cluster == "" {
		return parts, nil
	}
	if len(parts) == 1 && parts[0].Repo == nil && parts[0].Documents.ClusterName() == "" {
		parts[0].Name = opts.Cluster
	}
	chosen := slices.DeleteFunc(slices.Clone(parts), func(p Cluster) bool { return p.Name != opts.Cluster })
	if len(chosen) == 0 {
		chosen = slices.DeleteFunc(slices.Clone(parts), func(p Cluster) bool { return !strings.HasSuffix(p.Name, separator+opts.Cluster) })
		if len(chosen) > 1 {
			return nil, fmt.Errorf("--cluster %s may mean %s: give the whole name", opts.Cluster, diag.List(Names(chosen)))
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("there is no cluster %q; there is %s", opts.Cluster, diag.List(Names(parts)))
	}
	homes := map[string]bool{"": true}
	for _, c := range chosen {
		for _, p := range c.pieces {
			homes[p.home()] = true
		}
	}
	l.NotJudged = slices.DeleteFunc(l.NotJudged, func(s site.Sighting) bool { return !homes[s.Cluster] })
	return chosen, nil
}

func clustersOf(repo *fleet.Repo, pieces []*piece) []Cluster {
	var parts []Cluster
	for _, name := range repo.Clusters() {
		parts = append(parts, Cluster{Name: name, Documents: joinPieces(pieces), Repo: repo})
	}
	return parts
}

// checkInput returns an error if the input is not the kind that opts requires.
func (l *Loaded) checkInput(opts Options) error {
	proposal := slices.IndexFunc(l.pieces, func(p *piece) bool { return p.Proposes() })
	dump := slices.IndexFunc(l.pieces, func(p *piece) bool { return p.HasDump() })
	describesNoCluster := l.Repo == nil && len(l.nested) == 0 && proposal < 0 && dump < 0
	switch {
	case l.isInput(opts.Out):
		return fmt.Errorf("--out: %s is a part of the input", opts.Out)
	case opts.NeedsFleet && l.Repo == nil:
		return fmt.Errorf("%s is not a fleet: it has no fleet/<cluster>.yaml", cmp.Or(append(slices.Clone(opts.Paths), "the input")...))
	case opts.HasSets && l.Repo == nil:
		return errors.New("--set is a layer of a fleet, and no fleet is given")
	case opts.NeedsFleet && proposal >= 0:
		return diag.Errorf(diag.Pos{File: l.pieces[proposal].Path}, "this is not a dump of a cluster, and a fleet cannot be combined with other values")
	case opts.NeedsFleet && len(opts.Paths) > 1 && dump < 0:
		return diag.Errorf(diag.Pos{File: opts.Paths[len(opts.Paths)-1]}, "nothing in it is recognised as a dump of a cluster or a snapshot")
	case opts.Live == Live && dump >= 0:
		return diag.Errorf(diag.Pos{File: l.pieces[dump].Path}, "this is a dump of a cluster, and the live cluster is read in place of one")
	case describesNoCluster && len(l.NotJudged) > 0 && !l.evaluatesWorkloads(opts):
		return &NothingJudged{Sightings: l.NotJudged}
	case describesNoCluster && slices.ContainsFunc(l.pieces, func(p *piece) bool { return p.HasNodeTemplates() || p.HasQueues() }):
		return nil
	case describesNoCluster && !l.evaluatesWorkloads(opts) && (opts.Live == Offline || !l.onlyBlank()):
		return l.nothingRecognised(opts.Paths)
	}
	return nil
}

func (l *Loaded) nothingRecognised(paths []string) error {
	if l.poolFile != nil {
		return l.poolFile
	}
	if len(paths) == 0 {
		return errors.New("give a fleet, Helm values, a dump or a directory, or --live")
	}
	return fmt.Errorf("nothing in %s is recognised as a fleet, the values or config of NVIDIA's components, or a dump of a cluster", diag.List(paths))
}
