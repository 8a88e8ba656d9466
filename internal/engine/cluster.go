package engine

import (
	"cmp"
	"context"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/progress"
)

// A Cluster is one cluster of the input, predicted and checked.
type Cluster struct {
	// Name is empty where the input is of one cluster and does not name it.
	Name string
	// Observed is nil without a dump. Proposed is the end state, which with
	// nothing but a dump is the observed one.
	Observed, Proposed *allocation.Allocation
	Findings           diag.Findings

	// Fleet is nil for other input.
	Fleet *fleet.Cluster
	// Connection is nil unless the cluster was read live.
	Connection *kube.Cluster

	// files counts those of its fleet that it was read from.
	files int
	// rendered is set where the Request had it rendered.
	rendered *rendered

	// given is all the input but the fleet.
	given    *manifest.Input
	elements elements
	subject  check.Subject
	ignore   []string
	use      Use
}

func (p part) load(ctx context.Context, req Request, live bool, cloud snapshot.Measurements) (c *Cluster, warnings []string, err error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	c = &Cluster{Name: p.name, given: p.input, elements: p.elements, ignore: req.Ignore, use: req.Use}
	if p.repo != nil {
		if c.Fleet, err = p.repo.Cluster(p.name, req.Set...); err != nil {
			return nil, nil, err
		}
		c.Fleet.Ties = p.repo.Ties
		c.files = c.Fleet.Files
	}
	if live {
		if warnings, err = c.readLive(ctx, req.Kube); err != nil {
			return nil, nil, err
		}
	}
	defer progress.Begin(ctx, "checking").End()
	c.given.AddMeasurements(cloud)
	if err := c.evaluate(); err != nil {
		return nil, nil, err
	}
	if req.Render != nil {
		folder, failure := c.Render(*req.Render)
		c = &Cluster{Name: c.Name, Findings: c.Findings, files: c.files, rendered: &rendered{folder, failure}}
	}
	c.Findings = check.WrongClusterAlone(c.Findings)
	return c, warnings, nil
}

func (c *Cluster) readLive(ctx context.Context, options kube.Options) (warnings []string, err error) {
	if c.Fleet != nil {
		options.Context = cmp.Or(options.Context, c.Fleet.Context)
	}
	if c.Connection, err = kube.Connect(options); err != nil {
		return nil, err
	}
	return c.readInventory(ctx)
}

func (c *Cluster) readInventory(ctx context.Context) (warnings []string, err error) {
	inventory, err := c.Connection.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer progress.Begin(ctx, "checking").End()
	c.given.Walked = false
	c.given.AddMeasurements(snapshot.Server(inventory.Version))
	return inventory.Warnings, c.given.AddLive(inventory.Objects, inventory.Kinds)
}

func (c *Cluster) evaluate() error {
	in := c.given
	if c.Fleet != nil {
		var lasting fleet.Keep
		if observed, _ := in.Dump().Sites(c.Name); observed != nil {
			lasting.AddLasting(c.Fleet, allocation.Predict(observed))
		}
		c.subject.Fleet, c.subject.Output = c.Fleet, c.Fleet.Compile(lasting)
		c.subject.Elements = c.checkElements()
		var err error
		if in, err = c.with(c.subject.Output); err != nil {
			return err
		}
	}
	observed, proposed := in.Sites(c.Name)
	c.Proposed = allocation.Predict(proposed)
	if observed == proposed {
		c.Observed = c.Proposed
	} else if observed != nil {
		c.Observed = allocation.Predict(observed)
	}
	c.subject.Allocation, c.subject.Observed = c.Proposed, c.Observed
	if err := c.prepareUse(); err != nil {
		return err
	}
	if c.Fleet == nil {
		c.subject.Doubt = in.Doubt
	}
	c.subject.Hosts = c.given.Measurements.Hosts()
	if observed != nil {
		c.subject.Readings = readings(c.given.Measurements, observed)
	} else if len(c.given.Measurements) > 0 {
		c.subject.Readings = &constraint.Readings{Measurements: c.given.Measurements}
	}
	if c.Fleet != nil && observed != nil {
		_, err := c.widen(nil)
		return err
	}
	c.subject.Passage = c.passageOfRender(in)
	c.Findings = check.Run(&c.subject, c.ignore)
	return nil
}

// with returns the compiled fleet under the rest of the input.
func (c *Cluster) with(out *fleet.Output) (*manifest.Input, error) {
	in, err := out.Input()
	if err == nil {
		in.Append(c.given)
	}
	return in, err
}

func readings(measurements snapshot.Measurements, s *site.Site) *constraint.Readings {
	r := &constraint.Readings{Measurements: measurements}
	if len(s.Nodes) > 0 {
		r.GPUNodes = map[string]map[string]string{}
	}
	for _, n := range s.Nodes {
		if n.HasGPU() {
			r.GPUNodes[n.Name] = n.Labels
		}
	}
	return r
}
