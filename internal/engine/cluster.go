package engine

import (
	"cmp"
	"context"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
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

// shared is what all the clusters of a Request have in common.
type shared struct {
	Request
	live  bool
	cloud snapshot.Measurements
	rules *osmo.Config
}

func (s shared) load(ctx context.Context, part loader.Cluster, stack *elements) (c *Cluster, warnings []string, err error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	c = &Cluster{elements: stack}
	in := analysis.Input{
		Name: part.Name, Documents: part.Documents, Rules: s.rules,
		Options: analysis.Options{Ignore: s.Ignore, Pool: s.Use.Pool, Resubmit: s.Use.Resubmit},
	}
	connection := s.Kube
	if part.Repo != nil {
		in.Fleet, err = part.Repo.Cluster(part.Name, s.Set...)
		if err != nil {
			return nil, nil, err
		}
		in.Fleet.Ties = part.Repo.Ties
		in.Lint = func(out *fleet.Output) policystack.Problems { return stack.check(in.Fleet, out) }
		c.files = in.Fleet.Files
		connection.Context = cmp.Or(connection.Context, in.Fleet.Context)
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
	defer progress.Begin(ctx, "checking").End()
	in.Documents.AddMeasurements(s.cloud)
	if s.Render == nil {
		c.Result, err = analysis.Evaluate(in)
	} else {
		err = c.render(in, *s.Render)
	}
	if err != nil {
		return nil, nil, err
	}
	c.Findings = check.OnlyWrongCluster(c.Findings)
	return c, warnings, nil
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
	return inventory.Warnings, documents.AddLive(inventory.Objects, inventory.Kinds)
}
