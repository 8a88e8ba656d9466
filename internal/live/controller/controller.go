// Package controller sets up the nodes that join a cluster with the startup taint, and reports how the other nodes
// differ from the fleet. rollout.Join decides each step. This package adds the watches, the clocks and the reports.
//
// All that must outlast the process is on the Node: the journal and a condition.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/live/daemon"
)

// Options are the flags of controller.
type Options struct {
	// Input names the fleet and the cluster.
	Input engine.Request
	// Listen is the address of the health and metrics endpoints.
	Listen string
	// Timeout bounds each wait of a node that joins. Settle is how long a node may advertise the wrong devices.
	Timeout, Settle time.Duration
	// Identity is this replica's name as the holder of the Lease. It must be unique.
	Identity string
	Log      *slog.Logger
}

// A Controller is one replica. It follows the cluster all the time, and writes to it while it leads.
type Controller struct {
	Options
	cluster  *kube.Cluster
	cache    *kube.FleetCache
	probes   *daemon.Probes
	reloader *daemon.Reloader
	metrics  *metrics

	// updating is held while the fleet or the stack is replaced, since each must be checked against the other.
	updating sync.Mutex
	basis    atomic.Pointer[basis]
	// stackChanged is signalled when the cache has another stack.
	stackChanged chan struct{}
	// term is nil on a replica that stands by.
	term atomic.Pointer[term]
}

// A RefusalError is a fleet that the controller will not start with.
type RefusalError struct{ error }

// New reads the fleet and the kubeconfig. It sends no request.
func New(ctx context.Context, o Options) (*Controller, error) {
	c := &Controller{Options: o, stackChanged: make(chan struct{}, 1)}
	c.basis.Store(&basis{err: errUnread})
	c.probes = daemon.NewProbes(c.unready)
	c.metrics = newMetrics(c)
	c.reloader = daemon.NewReloader(o.Log, c.probes)
	if err := c.reloader.Add("fleet", c.files, func() error { return c.loadFleet(ctx) }); err != nil {
		return nil, err
	}
	connection := o.Input.Kube
	connection.Unthrottled = true // The workers bound the requests.
	var err error
	c.cluster, err = daemon.Connect(connection, c.basis.Load().fleet)
	if err != nil {
		return nil, err
	}
	c.cache = c.cluster.NewFleetCache(c.nodeChanged, func() { signal(c.stackChanged) })
	return c, nil
}

func (c *Controller) unready() error {
	if err := c.basis.Load().err; err != nil {
		return err
	}
	return c.cache.Err()
}

func (c *Controller) nodeChanged(name string) {
	if t := c.term.Load(); t != nil {
		t.nodeChanged(name)
	}
}

// Run works until ctx ends, or until the cluster proves to be another than the fleet's.
func (c *Controller) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	known := make(chan struct{})
	go c.reloader.Poll(ctx)
	group.Go(func() error { return daemon.Listen(ctx, c.Log, "probes", c.Listen, nil, c.probes.Routes()) })
	group.Go(func() error { return c.followStack(ctx, sync.OnceFunc(func() { close(known) })) })
	group.Go(func() error {
		select {
		case <-known: // The Lease is a write too, and only the right cluster gets one.
			c.campaign(ctx)
		case <-ctx.Done():
		}
		return nil
	})
	return group.Wait()
}

// retryEvery is the pause after a failure to read the cluster or to take the Lease.
const retryEvery = 2 * time.Second

func (c *Controller) campaign(ctx context.Context) {
	election := apply.Election{
		Client: c.cluster.ControllerLease(), Name: kube.ControllerLeaseName, Identity: c.Identity,
		Notice: func(format string, args ...any) { c.Log.Info(fmt.Sprintf(format, args...)) },
	}
	for last := error(nil); ; {
		err := election.Lead(ctx, c.lead)
		if ctx.Err() != nil {
			return
		}
		if fmt.Sprint(err) != fmt.Sprint(last) {
			c.Log.Warn("not leading", "reason", err)
		}
		last = err
		select {
		case <-ctx.Done():
		case <-time.After(retryEvery):
		}
	}
}

var errUnread = errors.New("the cluster has not been read yet")

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
