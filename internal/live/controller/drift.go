package controller

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// compare reports whether a node that is open to work differs from the fleet. It writes nothing else.
func (t *term) compare(ctx context.Context, n *node, q question) (again time.Duration, err error) {
	seen := q.node
	// A rollout has the node, or its kubelet has stopped saying what it advertises. Its last report stands.
	if _, underWay := seen.Annotations[site.AnnotationJournal]; underWay || site.NotReady(seen) {
		n.differsSince = time.Time{}
		t.metrics.show(seen.Name, seen.Labels[site.LabelPool], kube.ProblemOf(seen))
		return 0, nil
	}
	v, known := t.drifts.verdict(q)
	if !known {
		return 0, nil
	}
	pool := cmp.Or(v.Pool, seen.Labels[site.LabelPool])
	if !v.Tentative {
		n.differsSince = time.Time{}
		return 0, t.report(ctx, n, seen, pool, v.Problem)
	}
	n.differsSince = cmp.Or(n.differsSince, time.Now())
	if left := t.Settle - time.Since(n.differsSince); left > 0 && kube.ProblemOf(seen).Status != corev1.ConditionTrue {
		return left, nil
	}
	return 0, t.report(ctx, n, seen, pool, v.Problem)
}
