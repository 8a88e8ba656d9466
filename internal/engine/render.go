package engine

import (
	"cmp"
	"context"
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
)

// A Rendering says which files to make.
type Rendering struct {
	Target *render.Target
	// Dir is the directory that may contain an earlier render. It may be "".
	Dir string
	// Narrow prunes: it ignores the earlier render, and drops the old config that no node uses.
	Narrow bool
	// AllowDriverReload renders although installing the files would make the operator evict pods.
	AllowDriverReload bool
	// KeepEvaluation keeps each cluster's whole Result.
	KeepEvaluation bool
}

// Folders returns the rendered folders in the order of the clusters, or the first error in that
// order. The files of a cluster with an error finding must not be used.
func (r *Result) Folders() ([]*render.Folder, error) {
	var folders []*render.Folder
	for _, c := range r.Clusters {
		if c.renderErr != nil {
			return nil, c.renderErr
		}
		folders = append(folders, c.folder)
	}
	return folders, nil
}

// render evaluates a cluster for a target. An error in making the files is kept
// for Folders, since the findings may explain it.
func (c *Cluster) render(ctx context.Context, in analysis.Input, how Rendering) error {
	var unreadable error
	if how.Target.Installs {
		in.Rendering = &check.Rendering{
			Target: how.Target.Name, ThroughGit: how.Target.Controller != "", ReadsSecrets: how.Target.ReadsSecrets, AllowDriverReload: how.AllowDriverReload,
		}
		in.Narrow = how.Narrow
		in.Previous, unreadable = readPrevious(how.Dir, in.Name, how.Target)
		if in.Previous != nil && in.Fleet.Spec.Fence != nil {
			in.CommittedFence = render.CommittedFence(ctx, how.Dir, in.Name)
		}
	}
	r, err := analysis.Evaluate(in)
	if err != nil {
		return err
	}
	if r.Pruning.Done {
		unreadable = nil // --narrow does not need the earlier render, so it can replace an unreadable one.
	}
	c.renderErr = cmp.Or(r.Pruning.Refusal, unreadable)
	if c.renderErr == nil {
		c.folder, c.renderErr = how.Target.Render(render.Input{Result: r, Elements: c.elements.renderer(r)})
	}
	c.Result = r
	if !how.KeepEvaluation {
		c.Result = &analysis.Result{Input: analysis.Input{Name: r.Name}, Findings: r.Findings}
	}
	c.elements.rendered = nil // The folder has its own copy.
	return nil
}

// readPrevious predicts what an earlier render of the cluster describes, or returns nil.
func readPrevious(dir, cluster string, target *render.Target) (*allocation.Allocation, error) {
	if dir == "" {
		return nil, nil
	}
	files, err := target.Earlier(dir, cluster)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	in := &manifest.Input{}
	for _, file := range files {
		if err := loader.ReadFile(in, filepath.Join(dir, cluster, file.Name), file.Chart); err != nil {
			return nil, err
		}
	}
	_, s := in.Sites(cluster)
	return allocation.Predict(s), nil
}
