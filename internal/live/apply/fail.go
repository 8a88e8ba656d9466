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

// overdue ends a step that has run out of time, unless the node has a second chance.
func (w *worker) overdue(ctx context.Context, a rollout.Action) error {
	if a.Step == rollout.Verify {
		var reason string
		_, err := w.insist(ctx, func(seen rollout.Observed) (rollout.Action, bool) {
			restart, due := rollout.SecondChance(seen, w.target)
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

// fail stops the run from starting nodes, and leaves this one safe.
func (w *worker) fail(ctx context.Context, cause error) {
	w.budget.halt(ctx)
	failure := rollout.Failure{Step: w.next.Step, Reason: cause.Error()}
	started := w.underWay
	seen, err := w.insist(ctx, func(seen rollout.Observed) (rollout.Action, bool) {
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

// insist makes the write that decide asks for, through half a minute of errors,
// and returns the node as it then is.
func (w *worker) insist(ctx context.Context, decide func(rollout.Observed) (rollout.Action, bool)) (rollout.Observed, error) {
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
