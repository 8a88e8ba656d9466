// Package survey reads the clusters of a fleet side by side, and says of each whether it matches.
package survey

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/progress"
)

// Options bound a survey.
type Options struct {
	// Parallel is how many clusters are read at once. Only that many are in memory.
	Parallel int
	// Timeout is the time that each live cluster gets, from its own start.
	Timeout time.Duration
}

// An outcome is a cluster's Status, with what could not be read of it.
type outcome struct {
	status   plan.Status
	warnings []string
}

// Run returns the Status of every cluster, in the order of their names. One that fails does not stop the others.
func Run(ctx context.Context, source *engine.Source, opts Options) (statuses []plan.Status, warnings []string) {
	names := source.Names()
	outcomes := make([]outcome, len(names))
	task := progress.BeginCounted(ctx, "reading", progress.Amount{Total: int64(len(names)), Unit: "clusters"})
	defer task.End()
	var group errgroup.Group
	group.SetLimit(opts.Parallel)
	for i, name := range names {
		group.Go(func() error {
			defer task.Add(1)
			if source.Live() {
				outcomes[i] = readWithin(ctx, source, i, name, opts.Timeout)
			} else {
				outcomes[i] = read(ctx, source, i, name)
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its cluster's Status.
	for _, o := range outcomes {
		statuses = append(statuses, o.status)
		for _, warning := range o.warnings {
			warnings = append(warnings, o.status.Name+": "+warning)
		}
	}
	return statuses, warnings
}

// readWithin stops waiting at the limit, because a kubeconfig's credential plugin heeds no context.
func readWithin(ctx context.Context, source *engine.Source, i int, name string, limit time.Duration) outcome {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan outcome, 1)
	go func() { done <- read(ctx, source, i, name) }()
	select {
	case o := <-done:
		if o.status.Error == "" || ctx.Err() == nil {
			return o
		}
	case <-ctx.Done():
	}
	return outcome{status: plan.Unread(name, fmt.Sprintf("it was not read within %s; --timeout allows more", limit))}
}

func read(ctx context.Context, source *engine.Source, i int, name string) outcome {
	cluster, warnings, err := source.Cluster(ctx, i)
	if err != nil {
		return outcome{status: plan.Unread(name, loader.MaskedError(err))}
	}
	return outcome{cluster.Status(time.Now()), warnings}
}
