package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// A Cluster is one cluster of the input, evaluated.
type Cluster struct {
	*analysis.Result
	// Connection is nil unless the cluster was read live.
	Connection *kube.Cluster

	// files counts the fleet's files that the cluster was read from.
	files    int
	elements *elements
	// folder and renderErr are the outcome of Request.Render.
	folder    *render.Folder
	renderErr error
}

// Cluster reads and evaluates the cluster with that index among Names. The warnings say what could not be read.
func (s *Source) Cluster(ctx context.Context, i int) (c *Cluster, warnings []string, err error) {
	req := s.request
	part := s.loaded.Clusters[i]
	stack := s.stacks[i]
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	c = &Cluster{elements: stack}
	in := analysis.Input{
		Name: part.Name, Documents: part.Documents, Rules: s.rules,
		Options: analysis.Options{Ignore: req.Ignore, Pool: req.Use.Pool, Resubmit: req.Use.Resubmit, Drift: req.Drift, Target: req.Target},
	}
	connection := req.Kube
	if part.Repo != nil {
		in.Fleet, err = part.Repo.Cluster(part.Name, req.Set...)
		if err != nil {
			return nil, nil, err
		}
		in.Fleet.Ties = part.Repo.Ties
		in.Lint = func(out *fleet.Output) policystack.Problems { return stack.check(in.Fleet, out) }
		in.Managed = func() []policystack.Managed { return stack.stack.Managed(stack.view(in.Fleet)) }
		c.files = in.Fleet.Files
		connection.Context = cmp.Or(connection.Context, in.Fleet.Context)
	}
	if req.Earlier != nil && slices.Contains(req.Earlier.Clusters(), part.Name) {
		in.Earlier, err = req.Earlier.Cluster(part.Name)
		if err != nil {
			return nil, nil, err
		}
	}
	if s.live && len(s.stacks) > 1 && connection.Context == "" && in.Fleet.UID == "" {
		return nil, nil, fmt.Errorf("%s names no context, and the current one may be another cluster: add one, or pass --cluster", in.Fleet.File)
	}
	if s.live {
		c.Connection, err = kube.Connect(connection)
		if err != nil {
			return nil, nil, err
		}
		warnings, err = ReadLive(ctx, c.Connection, in.Documents)
		if err != nil {
			return nil, nil, err
		}
	}
	if s.live && in.Fleet != nil && in.Fleet.Spec.Rules.ManualSync {
		in.Synced, err = readReleases(ctx, c.Connection)
		if err != nil {
			return nil, nil, err
		}
	}
	defer progress.Begin(ctx, "checking").End()
	in.Documents.AddMeasurements(s.cloud)
	if req.Render == nil {
		c.Result, err = analysis.Evaluate(in)
	} else {
		err = c.render(ctx, in, *req.Render)
	}
	if err != nil {
		return nil, nil, err
	}
	c.Findings = check.OnlyWrongCluster(c.Findings)
	return c, warnings, nil
}

// readReleases reads the cluster's Applications and HelmReleases. They are kept apart from its
// other objects, since one that waits for a person does not say what is installed.
func readReleases(ctx context.Context, connection *kube.Cluster) ([]*site.Release, error) {
	objects, err := connection.ReadReleases(ctx)
	if err != nil {
		return nil, err
	}
	var documents manifest.Input
	if err := documents.AddLive(objects, nil); err != nil {
		return nil, err
	}
	if err := loader.Reconcile(ctx, &documents); err != nil {
		return nil, err
	}
	return documents.DeclaredReleases(), nil
}

// ReadLive adds a cluster's objects to the documents. The warnings say what could not be read.
func ReadLive(ctx context.Context, connection *kube.Cluster, documents *manifest.Input) (warnings []string, err error) {
	inventory, err := connection.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer progress.Begin(ctx, "checking").End()
	documents.Walked = false
	documents.AddMeasurements(snapshot.Server(inventory.Version))
	return inventory.Warnings, cmp.Or(documents.AddLive(inventory.Objects, inventory.Kinds), loader.Reconcile(ctx, documents))
}
