package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/daemon"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A basis is all that a node is evaluated against: the fleet, and what the cluster has installed. It does not change.
type basis struct {
	fleet  *fleet.Cluster
	cloud  snapshot.Measurements
	ignore []string
	// stack is nil until the cluster has been read.
	stack *kube.Inventory
	// err says why no node can be evaluated.
	err error
}

// predict evaluates a cluster that has only these nodes and ResourceSlices.
func (b *basis) predict(nodes []runtime.Object) (*analysis.Result, error) {
	in := analysis.Input{Name: b.fleet.Name, Fleet: b.fleet, Documents: &manifest.Input{}, Options: analysis.Options{Ignore: b.ignore}}
	in.Documents.AddMeasurements(b.cloud)
	if err := in.Documents.AddLive(slices.Concat(b.stack.Objects, nodes), b.stack.Kinds); err != nil {
		return nil, err
	}
	return analysis.Predict(in)
}

// check returns a RefusalError if the fleet is another cluster's.
func (b *basis) check() error {
	if b.stack == nil {
		return errUnread
	}
	result, err := b.predict(nil)
	if err != nil {
		return fmt.Errorf("the cluster cannot be understood: %w", err)
	}
	if err := result.WrongCluster(); err != nil {
		return RefusalError{err}
	}
	return nil
}

func (c *Controller) replaceBasis(next *basis) {
	c.basis.Store(next)
	if t := c.term.Load(); t != nil {
		t.reconsider()
	}
}

func (c *Controller) files() []string {
	return append(daemon.InputFiles(c.Input.Paths, c.basis.Load().fleet), c.Input.Cloud.Paths()...)
}

// loadFleet reads the fleet, and keeps the one in use if the new one has an error or is another cluster's.
func (c *Controller) loadFleet(ctx context.Context) error {
	read, err := c.readSteadyFleet(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(read.Findings, func(f diag.Finding) bool { return f.Severity == diag.Error }); i >= 0 {
		f := read.Findings[i]
		return RefusalError{diag.Errorf(f.Pos, "%s: %s; gpufleet check lists every finding", f.Rule, f.Message)}
	}
	c.updating.Lock()
	defer c.updating.Unlock()
	next := &basis{fleet: read.Fleet, cloud: read.Documents.Measurements, ignore: c.Input.Ignore, stack: c.basis.Load().stack}
	next.err = next.check()
	if next.err != nil && next.stack != nil {
		return next.err
	}
	c.replaceBasis(next)
	return nil
}

// readSteadyFleet reads again if a file changed meanwhile, since parts of two versions may make a third that is valid.
func (c *Controller) readSteadyFleet(ctx context.Context) (*engine.Cluster, error) {
	for {
		stamp := daemon.Stamp(c.files())
		read, err := c.readFleet(ctx)
		if stamp == daemon.Stamp(c.files()) || ctx.Err() != nil {
			return read, err
		}
	}
}

func (c *Controller) readFleet(ctx context.Context) (*engine.Cluster, error) {
	request := c.Input
	request.NeedsFleet = true
	request.Live = loader.Offline
	result, err := engine.Load(ctx, request)
	if err != nil {
		return nil, err
	}
	return result.One()
}

// recheckAccessEvery is how often a ConfigMap that may not be read is asked for again, while a node waits.
const recheckAccessEvery = 10 * time.Second

// followStack keeps the basis up to date with the cluster until ctx ends. It calls known once the cluster has proved to be the fleet's.
func (c *Controller) followStack(ctx context.Context, known func()) error {
	var said []string
	for {
		stack, err := c.cache.Stack(ctx)
		if err == nil {
			err = c.useStack(stack)
		}
		if _, refused := errors.AsType[RefusalError](err); refused {
			return err
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is how the controller is stopped.
		}
		if err != nil {
			c.noteUnread(err)
			said = c.warn(said, err.Error())
			time.AfterFunc(retryEvery, func() { signal(c.stackChanged) })
		} else {
			known()
			said = c.warn(said, stack.Warnings...)
		}
		c.awaitStack(ctx, len(said) > 0)
	}
}

func (c *Controller) awaitStack(ctx context.Context, incomplete bool) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.stackChanged:
			return
		case <-time.After(recheckAccessEvery):
			if t := c.term.Load(); incomplete && t != nil && t.joining() > 0 {
				return
			}
		}
	}
}

func (c *Controller) useStack(stack *kube.Inventory) error {
	c.updating.Lock()
	defer c.updating.Unlock()
	last := c.basis.Load()
	if last.err == nil && slices.Equal(last.stack.Objects, stack.Objects) && slices.Equal(last.stack.Kinds, stack.Kinds) {
		return nil
	}
	next := *last
	next.stack = stack
	next.err = next.check()
	c.replaceBasis(&next)
	if last.err != nil && next.err == nil {
		c.Log.Info("ready", "cluster", next.fleet.Name, "context", c.cluster.Name())
	}
	return next.err
}

// noteUnread stops the work on nodes, since what is installed has changed in a way that is not known.
func (c *Controller) noteUnread(err error) {
	c.updating.Lock()
	defer c.updating.Unlock()
	next := *c.basis.Load()
	next.err = err
	c.basis.Store(&next)
}

// warn logs those of the warnings that are not among the earlier ones, and returns all.
func (c *Controller) warn(earlier []string, warnings ...string) []string {
	for _, warning := range warnings {
		if !slices.Contains(earlier, warning) {
			c.Log.Warn(warning)
		}
	}
	return warnings
}
