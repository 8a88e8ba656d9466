package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// resolved is the reason of a condition that is false.
const resolved = "Resolved"

// report shows a node's problem, or that it has none, in an Event, a condition and a metric. It writes nothing
// if the condition says so already, nor to a node that has never had a problem.
func (t *term) report(ctx context.Context, n *node, seen *corev1.Node, pool string, problem analysis.Problem) error {
	earlier := kube.ProblemOf(seen)
	now := metav1.Now()
	condition := corev1.NodeCondition{
		Type: kube.ConditionProblem, Status: corev1.ConditionTrue, Reason: string(problem.Reason), Message: secret.Hide(problem.Message),
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	eventType := corev1.EventTypeWarning
	unchanged := earlier.Status == corev1.ConditionTrue && earlier.Reason == condition.Reason && earlier.Message == condition.Message
	if problem.Reason == "" {
		condition.Status = corev1.ConditionFalse
		condition.Reason = resolved
		condition.Message = "the problem " + earlier.Reason + " is over"
		eventType = corev1.EventTypeNormal
		unchanged = earlier.Status != corev1.ConditionTrue
	}
	if unchanged {
		t.metrics.show(seen.Name, pool, earlier)
		return nil
	}
	if earlier.Status == condition.Status {
		condition.LastTransitionTime = earlier.LastTransitionTime
	}
	// The Event comes first, since nothing would show that it is owed once the condition is written.
	t.record(ctx, fmt.Sprint(earlier.Reason, earlier.LastHeartbeatTime.Unix()), seen, eventType, "GPUFleet"+condition.Reason, condition.Message)
	if err := t.mayWrite(); err != nil {
		return err
	}
	written, err := t.cluster.WriteCondition(ctx, seen, condition)
	if err != nil {
		return wrap("writing its condition", err)
	}
	n.written = written
	t.metrics.show(seen.Name, pool, condition)
	log := t.Log.Warn
	if problem.Reason == "" {
		log = t.Log.Info
	}
	log(condition.Message, "node", seen.Name, "pool", pool, "reason", condition.Reason)
	return nil
}

// record creates an Event, once for each key. Events are only informative, so a failure is logged once and stops nothing.
func (t *term) record(ctx context.Context, key string, node *corev1.Node, eventType, reason, message string) {
	if t.mayWrite() != nil {
		return
	}
	if err := t.cluster.RecordOnce(ctx, key, node, eventType, reason, message); err != nil && ctx.Err() == nil {
		t.metrics.errors.Inc()
		t.eventsDenied.Do(func() { t.Log.Warn("some Events could not be recorded on the nodes", "error", err) })
	}
}
