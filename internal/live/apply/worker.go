package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A worker takes one node as far as it can go for now.
type worker struct {
	*run
	*task
	// ended is set once the node is done or has failed, so that this run leaves it alone.
	ended bool
	// startedToHold is set if the worker was started only to write the hold. Starting the node takes another worker.
	startedToHold bool

	// steps are kept for the worker's whole life, so that a node that alternates between two steps, because something
	// else undoes the writes, still times out.
	steps map[rollout.Step]*stepClock
	// errs counts the requests in a row that failed.
	errs int
	// blocked is the PodDisruptionBudget's refusal in the last round of evictions, or nil.
	blocked  *kube.PDBError
	arrivals *arrivals
}

// A stepClock tracks the time and the tries spent on one step.
type stepClock struct {
	spent time.Duration
	// tries counts the step's writes or rounds of evictions. The next try is not due before notBefore.
	tries     int
	notBefore time.Time
	// repeated is the reason of the last write that was a retry.
	repeated string
}

func newWorker(r *run, t *task) *worker {
	return &worker{run: r, task: t, startedToHold: t.holds(), steps: map[rollout.Step]*stepClock{}, arrivals: newArrivals()}
}

// errHandBack ends a worker whose node goes back in the queue.
var errHandBack = errors.New("handed back")

func (w *worker) work(ctx context.Context) {
	for first := true; !w.ended && ctx.Err() == nil; first = false {
		elapsed := w.lease.stopwatch(ctx)
		err := w.advance(ctx, first)
		var fatal *fatalError
		switch {
		case errors.Is(err, errHandBack) || ctx.Err() != nil:
			return
		case err == nil:
			w.errs = 0
		case errors.As(err, &fatal) || !kube.Transient(err) || w.left() <= 0:
			w.fail(ctx, err)
		default:
			w.errs++
			if w.errs > 2 {
				w.show(w.task, Working, w.next.Step, fmt.Sprintf("trying again: %v", err))
			}
			sleep(ctx, min(backoff(w.errs), w.left()), nil)
		}
		w.clock().spent += elapsed()
	}
}

// advance performs the node's next action, or waits for the node to change.
func (w *worker) advance(ctx context.Context, first bool) error {
	step := w.next.Step
	seen := w.withDraining(w.cache.observe(w.target.Node))
	a := w.decide(seen, w.Options)
	now := time.Now()
	if first || w.errs > 0 || w.left() <= 0 || w.needsFreshRead(a, now) {
		var err error
		seen, err = w.read(ctx)
		if err != nil {
			return err
		}
		a = w.decide(seen, w.Options)
	}
	if a.Step != step {
		w.errs = 0 // The write whose reply was lost took effect.
	}
	pause := w.clock().notBefore.Sub(now)
	if pause <= 0 {
		a = w.checkStranding(seen, a)
	}
	switch {
	case !w.workable():
		w.handBack(ctx, seen)
		return errHandBack
	case !w.underWay && w.limiter.stopped(), w.startedToHold && !w.holds():
		return errHandBack
	case a.Verb == rollout.Fail:
		return &fatalError{a.Reason}
	case w.left() <= 0:
		return w.overdue(ctx, a)
	case a.Verb == rollout.Wait:
		w.show(w.task, Working, a.Step, a.String())
		w.await(ctx, w.left())
	case pause > 0:
		w.await(ctx, min(pause, w.left()))
	case a.Verb == rollout.Evict:
		return w.evict(ctx, a)
	default:
		return w.write(ctx, seen, a)
	}
	return nil
}

// needsFreshRead reports whether the node must be read from the API server before a, which is so unless the worker only
// waits. Evictions that a PodDisruptionBudget refused are sent again without a read, since their preconditions catch a
// changed pod. They do not catch a change to its Job or its volume claims, so such a pod still needs the read.
func (w *worker) needsFreshRead(a rollout.Action, now time.Time) bool {
	switch a.Verb {
	case rollout.Wait:
		return false
	case rollout.Write, rollout.Evict:
		resent := a.Verb == rollout.Evict && w.blocked != nil && !slices.ContainsFunc(a.Pods, rollout.NeedsRelated)
		return !now.Before(w.clock().notBefore) && !resent
	}
	return true
}

func (w *worker) read(ctx context.Context) (rollout.Observed, error) {
	seen, err := w.Cluster.Observe(ctx, w.target.Node)
	if err != nil {
		return seen, fmt.Errorf("reading the node: %w", err)
	}
	return w.withDraining(w.cache.withCached(seen)), nil
}

func (w *worker) await(ctx context.Context, limit time.Duration) {
	if !w.underWay {
		limit = min(limit, time.Second) // A node not yet started must notice that the run is stopping.
	}
	sleep(ctx, limit, w.cache.wakers[w.target.Node])
}

func (w *worker) handBack(ctx context.Context, seen rollout.Observed) {
	w.ended = w.next.Verb == rollout.Finish
	if w.rest(w.task) && w.next.Verb == rollout.Park && w.underWay {
		w.record(ctx, seen.Node, corev1.EventTypeNormal, "GPUFleetWaiting", w.next.String())
	}
}

func (w *worker) clock() *stepClock {
	if w.steps[w.next.Step] == nil {
		w.steps[w.next.Step] = &stepClock{}
	}
	return w.steps[w.next.Step]
}

// limit returns the timeout of the current step, and the flag that sets it.
func (w *worker) limit() (time.Duration, string) {
	switch w.next.Step {
	case rollout.Drain:
		return w.DrainTimeout, "--drain-timeout"
	case rollout.Driver:
		// The driver may be compiled, the controller looks every two minutes, and on a DRA node it waits ten for its validator.
		return 3 * w.Timeout, "3 × --timeout ="
	}
	return w.Timeout, "--timeout"
}

func (w *worker) left() time.Duration {
	limit, _ := w.limit()
	return limit - w.clock().spent
}
