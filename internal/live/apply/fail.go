package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A fatalError is a reason to give up on a node that trying again cannot fix.
type fatalError struct{ reason string }

func (e *fatalError) Error() string { return e.reason }

// overdue handles a step that has timed out. It returns a fatalError, unless the step is verify and
// rollout.RestartAdvertiser restarts the advertiser.
func (w *worker) overdue(ctx context.Context, a rollout.Action) error {
	if a.Step == rollout.Verify {
		var reason string
		_, err := w.writeWithRetries(ctx, func(seen rollout.Observed) (rollout.Action, bool) {
			restart, due := rollout.RestartAdvertiser(seen, w.target)
			if due {
				reason = restart.Reason
			}
			return restart, due
		})
		if err != nil {
			return err
		}
		if reason != "" {
			w.show(w.task, Working, a.Step, reason)
			clear(w.steps)
			return nil
		}
	}
	limit, flag := w.limit()
	reason := fmt.Sprintf("%s %s ran out: %s", flag, limit, a)
	switch repeated := w.clock().repeated; {
	case a.Verb == rollout.Evict && w.blocked != nil:
		reason = fmt.Sprintf("%s %s ran out: %v", flag, limit, w.blocked)
	case repeated != "" && repeated != a.Reason:
		reason += fmt.Sprintf(" (earlier: %s)", repeated)
	}
	return &fatalError{reason}
}

// fail stops the run from starting nodes. It then restores this node or records the failure in its
// journal, as rollout.Abandon decides.
func (w *worker) fail(ctx context.Context, cause error) {
	w.limiter.halt(ctx)
	failure := rollout.Failure{Step: w.next.Step, Reason: cause.Error()}
	started := w.underWay
	seen, err := w.writeWithRetries(ctx, func(seen rollout.Observed) (rollout.Action, bool) {
		return rollout.Abandon(seen, w.target, failure)
	})
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		w.note(seen)
	}
	aftermath := "the node was not changed"
	switch {
	case err != nil && started:
		aftermath = fmt.Sprintf("the node stays as it is, and the failure could not be recorded (%v)", err)
	case w.status.Cordoned:
		aftermath = "the node stays cordoned"
	case w.underWay:
		aftermath = "the node keeps its journal"
	case started:
		aftermath = "the node was put back as it was"
	}
	w.ended = true
	w.show(w.task, Failed, failure.Step, failure.Reason+"; "+aftermath)
	if seen.Node != nil {
		w.record(ctx, seen.Node, corev1.EventTypeWarning, "GPUFleetFailed", w.status.Message)
	}
}

// writeWithRetries reads the node and makes the write that decide asks for, retrying transient errors for about half a
// minute. It returns the node's resulting state.
func (w *worker) writeWithRetries(ctx context.Context, decide func(rollout.Observed) (rollout.Action, bool)) (rollout.Observed, error) {
	const tries = 10
	for try := 1; ; try++ {
		seen, err := w.read(ctx)
		if err == nil {
			if a, due := decide(seen); due {
				var written *corev1.Node
				written, err = w.writeNode(ctx, seen.Node, a)
				if err == nil {
					seen.Node = written
				}
			}
		}
		if err == nil || try == tries || !kube.Transient(err) || !sleep(ctx, backoff(try), nil) {
			return seen, err
		}
	}
}
