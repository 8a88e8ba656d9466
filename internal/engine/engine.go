// Package engine takes paths, or a live cluster, to Sites, Allocations and
// findings. Every command goes through it, so all give the same verdict.
package engine

import (
	"context"
	"fmt"
	"io"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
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
	// Skipped are the paths that were named, and add nothing.
	Skipped []string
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
	result := &Result{Read: given.read, PassedOver: given.passedOver, Skipped: given.skipped, Warnings: given.warnings}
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
