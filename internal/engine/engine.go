// Package engine reads paths or a live cluster, evaluates each cluster and
// renders it. Every command goes through it, so all give the same result.
package engine

import (
	"context"
	"fmt"
	"io"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A Request says what to read.
type Request struct {
	// Paths are fleets, other directories, files, cm://namespace/name, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Cluster picks one of several clusters. Each is a path pattern, and every match is one cluster.
	Cluster, Each string
	// NeedsFleet refuses input that is not a fleet, alone or with a dump.
	NeedsFleet bool
	// Set contains the arguments of --set, the strongest layer of a fleet.
	Set []string
	// Render has each cluster rendered as soon as it is evaluated. To save memory, the cluster
	// then keeps only its Name, its Findings and what Result.Folders returns.
	Render *Rendering

	// Earlier, if set, is an earlier version of the fleet, which stands for its clusters.
	Earlier *fleet.Repo
	// Target is the render target for which the fleet is compared with Earlier, or "".
	Target string
	// Drift reports how a cluster differs from its fleet. AllContexts lets each cluster of a fleet be read live, by its own context.
	Drift, AllContexts bool

	Live  loader.LiveMode
	Kube  kube.Options
	Cloud cloud.Files

	// Out is the file that the result will go to, which may not be a part of the input.
	Out string

	// Ignore lists the rules whose findings are dropped.
	Ignore []string

	Use Use
}

// Use says how the workloads of the input are evaluated.
type Use struct {
	// Namespace is the default for workloads that have none.
	Namespace string
	// Rules are files of admission rules, which replace any in the input. Pool picks one of their pools.
	Rules []string
	Pool  string
	// Resubmit evaluates a dump that contains only workloads as if they were submitted anew.
	Resubmit bool
}

func (req Request) loaderOptions() loader.Options {
	return loader.Options{
		Paths: req.Paths, Stdin: req.Stdin, Cluster: req.Cluster, Each: req.Each, Live: req.Live, Out: req.Out,
		OpenConfigMap: func(ctx context.Context, path string) (io.ReadCloser, error) { return OpenDump(ctx, path, req.Kube) },
		NeedsFleet:    req.NeedsFleet, HasSets: len(req.Set) > 0, HasRules: len(req.Use.Rules) > 0,
		Namespace: req.Use.Namespace, Resubmit: req.Use.Resubmit,
	}
}

// A Result is the clusters that the input describes.
type Result struct {
	Clusters []*Cluster
	loader.Account

	ignore []string
}

// Findings returns the findings of every cluster. A finding is listed only once if it is in a fleet's
// elements, or in a file that several clusters of a scanned directory share.
func (r *Result) Findings() diag.Findings {
	type problem struct {
		rule, message string
		pos           diag.Pos
	}
	all := append(diag.Findings{}, check.NotJudged(r.NotJudged, r.ignore)...)
	first := map[problem]int{}
	others := map[int][]string{}
	for _, c := range r.Clusters {
		for _, f := range c.Findings {
			key := problem{f.Rule, f.Message, f.Pos}
			i, seen := first[key]
			switch {
			case seen && check.IsAboutElements(f):
				others[i] = append(others[i], c.Name)
			case !seen || c.files > 0:
				first[key] = len(all)
				all = append(all, f)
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

// Evaluations returns the analysis of each cluster.
func (r *Result) Evaluations() []*analysis.Result {
	results := make([]*analysis.Result, len(r.Clusters))
	for i, c := range r.Clusters {
		results[i] = c.Result
	}
	return results
}

func chooseOne(names []string) error {
	return fmt.Errorf("there are %s; choose one with --cluster: %s", diag.Count(len(names), "cluster"), diag.List(names))
}

// A Source is a request's input, read and divided into clusters that are not evaluated yet.
type Source struct {
	request Request
	loaded  *loader.Loaded
	stacks  []*elements
	live    bool
	cloud   snapshot.Measurements
	rules   *osmo.Config
}

// Names returns the clusters' names.
func (s *Source) Names() []string { return loader.Names(s.loaded.Clusters) }

// Live reports whether the clusters are read from their API servers.
func (s *Source) Live() bool { return s.live }

// Open reads the request's files, and connects to no cluster.
func Open(ctx context.Context, req Request) (s *Source, err error) {
	s = &Source{request: req}
	// The clouds' files are explicit input, so a bad one fails before any cluster is touched.
	s.cloud, err = req.Cloud.Read(ctx)
	if err != nil {
		return nil, err
	}
	s.loaded, err = loader.Load(ctx, req.loaderOptions())
	if err != nil {
		return nil, err
	}
	s.live = req.Live == loader.Live || req.Live == loader.LiveWithoutDump && !s.loaded.HasDump()
	oneContext := s.live && (!req.AllContexts || req.Kube.Context != "")
	if len(s.loaded.Clusters) > 1 && (oneContext || len(s.cloud) > 0 || s.loaded.Repo != nil && s.loaded.HasDump()) {
		return nil, chooseOne(s.Names())
	}
	s.stacks, err = openStacks(s.loaded.Clusters, req)
	if err == nil && len(req.Use.Rules) > 0 {
		s.rules, err = osmo.Load(req.Use.Rules...)
	}
	return s, err
}

// Load reads the request's input and checks it. An error means that the input or the request
// is unusable. A problem in usable input is a finding.
func Load(ctx context.Context, req Request) (*Result, error) {
	source, err := Open(ctx, req)
	if err != nil {
		return nil, err
	}
	loaded := source.loaded
	parts := loaded.Clusters
	result := &Result{Account: loaded.Account, ignore: req.Ignore}
	result.Clusters = make([]*Cluster, len(parts))
	warnings := make([][]string, len(parts))
	var task *progress.Task
	if len(parts) > 1 {
		task = progress.BeginCounted(ctx, "checking", progress.Amount{Total: int64(len(parts)), Unit: "clusters"})
		defer task.End()
	}
	// The clusters of a fleet share only immutable data. Those of a scanned directory may share files, so they run in turn.
	err = inParallel(len(parts), len(loaded.Files) == 0, func(i int) (err error) {
		result.Clusters[i], warnings[i], err = source.Cluster(ctx, i)
		task.Add(1)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, c := range result.Clusters {
		result.Warnings = append(result.Warnings, warnings[i]...)
		result.Read += c.files
	}
	return result, nil
}
