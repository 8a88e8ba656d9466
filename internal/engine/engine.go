// Package engine takes paths, or a live cluster, to Sites, Allocations and
// findings. Every command goes through it, so all give the same verdict.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpufleet.dev/gpufleet/internal/check"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/progress"
	"gpufleet.dev/gpufleet/internal/snapshot"
)

// A Request says what to read.
type Request struct {
	// Paths are fleets, other directories, files, cm://namespace/name, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Cluster picks one of several, and Each is a pattern whose matches are one cluster each.
	Cluster, Each string
	// NeedsFleet refuses input that is not a fleet, alone or with a dump.
	NeedsFleet bool
	// Set holds the arguments of --set, the strongest layer of a fleet.
	Set []string
	// Render has each cluster rendered as soon as it is checked. It then keeps only its Name,
	// its Findings and what Result.Folders returns, since a prediction weighs more than the files.
	Render *Rendering

	Live  Liveness
	Kube  kube.Options
	Cloud snapshot.CloudFiles

	// Out is the file that the result will go to, which may not be a part of the input.
	Out string

	// Ignore holds rules whose findings are dropped.
	Ignore []string

	Use Use
}

// Liveness says when the kubeconfig's cluster is read.
type Liveness uint8

// Only the first never opens a connection.
const (
	Offline Liveness = iota
	Live
	LiveWithoutDump
)

// A Result is the clusters that the input describes.
type Result struct {
	Clusters []*Cluster
	// Read counts the files that were used, and PassedOver the others in the directories given.
	Read, PassedOver int
	// Warnings say what could not be read, of a directory or a live cluster.
	Warnings []string
}

// Findings returns those of every cluster. A fault in a file that the clusters
// of a walk share is given once, and so is one in a fleet's elements.
func (r *Result) Findings() diag.Findings {
	type fault struct {
		rule, message string
		pos           diag.Pos
	}
	all, first, others := diag.Findings{}, map[fault]int{}, map[int][]string{}
	for _, c := range r.Clusters {
		for _, f := range c.Findings {
			key := fault{f.Rule, f.Message, f.Pos}
			switch i, seen := first[key]; {
			case seen && check.IsOfElements(f):
				others[i] = append(others[i], c.Name)
			case !seen || c.files > 0:
				first[key], all = len(all), append(all, f)
			}
		}
	}
	for i, names := range others {
		all[i].Message += "; also on " + diag.List(names)
	}
	return all
}

// One returns the only cluster, or an error that lists the choices.
func (r *Result) One() (*Cluster, error) {
	if len(r.Clusters) == 1 {
		return r.Clusters[0], nil
	}
	names := make([]string, len(r.Clusters))
	for i, c := range r.Clusters {
		names[i] = c.Name
	}
	return nil, chooseOne(names)
}

func chooseOne(names []string) error {
	return fmt.Errorf("there are %s; choose one with --cluster: %s", diag.Count(len(names), "cluster"), diag.List(names))
}

// Load reads the request's input and checks it. Any error means that the input
// or the request is unusable: what is wrong in usable input is a finding.
func Load(ctx context.Context, req Request) (*Result, error) {
	// The clouds' files are explicit input, so a bad one fails before any cluster is touched.
	cloud, err := req.Cloud.Read(ctx)
	if err != nil {
		return nil, err
	}
	given, err := readPaths(ctx, req)
	if err != nil {
		return nil, err
	}
	parts, err := given.parts(req)
	if err != nil {
		return nil, err
	}
	result := &Result{Read: given.read, PassedOver: given.passedOver, Warnings: given.warnings}
	live := req.Live == Live || req.Live == LiveWithoutDump && !given.hasDump()
	if len(parts) > 1 && (live || len(cloud) > 0 || given.repo != nil && given.hasDump()) {
		return nil, chooseOne(partNames(parts))
	}
	if err := openStacks(parts, req); err != nil {
		return nil, err
	}
	result.Clusters = make([]*Cluster, len(parts))
	warnings := make([][]string, len(parts))
	var task *progress.Task
	if len(parts) > 1 {
		task = progress.BeginCounted(ctx, "checking", progress.Amount{Total: int64(len(parts)), Unit: "clusters"})
		defer task.End()
	}
	// The clusters of a fleet share only what is immutable. Those of a walk may share files.
	err = inParallel(len(parts), len(given.files) == 0, func(i int) (err error) {
		result.Clusters[i], warnings[i], err = parts[i].load(ctx, req, live, cloud)
		task.Add(1)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, c := range result.Clusters {
		result.Warnings, result.Read = append(result.Warnings, warnings[i]...), result.Read+c.files
	}
	return result, nil
}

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
	case g.repo == nil && len(g.nested) == 0 && proposal < 0 && dump < 0 && !g.judgesWorkloads(req) && (req.Live == Offline || len(req.Paths) > 0):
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
