package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func (w *worker) write(ctx context.Context, seen rollout.Observed, a rollout.Action) error {
	err := errHandBack
	if w.underWay && !w.cordons() {
		seen.Node, err = w.writeNode(ctx, seen.Node, a)
	} else {
		// Since the scheduler checked, the run may have stopped or --max-unavailable may have been reached.
		w.limiter.inTurn(ctx, func() {
			if !w.limiter.stopped() && (!w.cordons() || w.limiter.room().admits(w.target.Node)) {
				seen.Node, err = w.writeNode(ctx, seen.Node, a)
			}
		})
	}
	if err != nil {
		return err
	}
	w.tried(a)
	w.note(seen)
	w.show(w.task, Working, a.Step, a.Reason)
	w.record(ctx, seen.Node, corev1.EventTypeNormal, eventReason(a.Step), a.Reason)
	w.ended = seen.Settled(w.target)
	if w.ended {
		w.next = rollout.Action{Verb: rollout.Finish}
		w.rest(w.task)
	}
	return nil
}

// writeNode is the only place where a node is written.
func (w *worker) writeNode(ctx context.Context, from *corev1.Node, a rollout.Action) (*corev1.Node, error) {
	if err := w.lease.check(); err != nil {
		return nil, err
	}
	written, err := w.Cluster.WriteNode(ctx, from, a.Node)
	if apierrors.IsNotFound(err) {
		return nil, errors.New("the node is gone") // Retried: the next read finds it deleted, which is not a failure.
	}
	if err != nil {
		return nil, fmt.Errorf("writing the node: %w", err)
	}
	w.cache.wrote(written)
	return written, nil
}

// evict sends one round of evictions. It continues past a pod that a PodDisruptionBudget blocks, so that the others can leave.
func (w *worker) evict(ctx context.Context, a rollout.Action) error {
	if a.Step == rollout.Drain {
		if err := w.arrivals.note(a.Pods); err != nil {
			return err
		}
	}
	if w.blocked == nil {
		w.show(w.task, Working, a.Step, a.Reason)
	}
	var blocked *kube.PDBError
	var failure error
	for _, pod := range a.Pods {
		err := w.Cluster.Evict(ctx, pod, w.lease.check)
		var byPDB *kube.PDBError
		switch {
		case errors.Is(err, errLeaseStale):
			return err
		case errors.As(err, &byPDB):
			blocked = cmp.Or(blocked, byPDB)
		case err != nil && !kube.Transient(err):
			return fmt.Errorf("evicting %s: %w", rollout.PodName(pod), err)
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("evicting %s: %w", rollout.PodName(pod), err))
		}
	}
	w.blocked = blocked
	if blocked != nil {
		w.show(w.task, Working, a.Step, blocked.Error())
	}
	if failure == nil {
		w.tried(a)
	}
	return failure
}

// tried counts a try of the current step, and sets the back-off before the next.
func (w *worker) tried(a rollout.Action) {
	clock := w.clock()
	clock.tries++
	if clock.tries > 1 && a.Verb == rollout.Write {
		clock.repeated = a.Reason
	}
	clock.notBefore = time.Now().Add(backoff(clock.tries))
}

func eventReason(step rollout.Step) string {
	return "GPUFleet" + strings.ToUpper(string(step[:1])) + string(step[1:])
}
