package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// The reasons for which a node keeps the startup taint, beside those of package analysis.
const (
	inUse        analysis.Reason = "InUse"
	migFailed    analysis.Reason = "MIGFailed"
	wrongDevices analysis.Reason = "WrongDevices"
	timedOut     analysis.Reason = "TimedOut"
	badJournal   analysis.Reason = "BadJournal"
	writeDenied  analysis.Reason = "WriteDenied"
)

// A join is the clocks and the pods of a node that is being set up.
type join struct {
	pods *kube.PodWatch
	// labels are those of the target that the clocks are for.
	labels map[string]string
	// since is the time of the last step, and wrongSince when the node began to advertise other devices than its target's.
	since, wrongSince time.Time
	// steps counts the writes since the clocks were last reset.
	steps int
}

// mostSteps is more than any node takes, unless something undoes the writes.
const mostSteps = 16

func (t *term) endJoin(name string, n *node) {
	if n.join == nil {
		return
	}
	if n.join.pods != nil {
		n.join.pods.Stop()
	}
	n.join = nil
	t.joins.forget(name)
}

// A visit is one look at a node that joins.
type visit struct {
	*term
	*join
	state *node
	seen  rollout.Observed
	analysis.Verdict
}

// setUp takes the next step of a node that joins, or reports why there is none.
func (t *term) setUp(ctx context.Context, n *node, q question) (again time.Duration, err error) {
	if n.join == nil {
		n.join = &join{}
	}
	v := &visit{term: t, join: n.join, state: n, seen: rollout.Observed{Node: q.node, Slices: q.slices}}
	name := q.node.Name
	q.node = analysis.AsArriving(q.node)
	var known bool
	v.Verdict, known = t.joins.verdict(q)
	if v.pods != nil && v.pods.Ended() {
		v.pods.Stop()
		v.pods = nil
	}
	if v.pods == nil {
		v.pods, err = t.cluster.WatchPods(ctx, name, func() { t.joins.Add(name) })
		if err == nil {
			t.joins.Add(name) // The node may have changed meanwhile.
		}
		return 0, wrap("watching its pods", err)
	}
	if !known {
		return 0, nil
	}
	if v.Problem.Reason != "" {
		v.labels = nil
		if a, due := rollout.RestoreTaint(v.seen.Node); due {
			return 0, v.write(ctx, a)
		}
		if left := t.Timeout - time.Since(v.seen.Node.CreationTimestamp.Time); v.Tentative && left > 0 {
			return left, v.report(ctx, analysis.Problem{})
		}
		return 0, v.report(ctx, v.Problem)
	}
	if !maps.Equal(v.labels, v.Arrival.Labels) {
		*v.join = join{pods: v.pods, labels: v.Arrival.Labels, since: time.Now()}
	}
	v.seen.Pods = v.pods.Pods()
	return v.step(ctx)
}

func (v *visit) step(ctx context.Context) (again time.Duration, err error) {
	a := rollout.Join(v.seen, v.Arrival)
	if a.Verb == rollout.Write && (a.Step == rollout.Release || mayServe(v.seen)) {
		if err := v.reread(ctx); err != nil {
			return 0, err
		}
		a = rollout.Join(v.seen, v.Arrival)
	}
	switch a.Verb {
	case rollout.Write:
		return v.advance(ctx, a)
	case rollout.Park:
		v.since = time.Now()
		return 0, v.report(ctx, analysis.Problem{Reason: inUse, Message: "the controller evicts nothing, and " + a.String() + "; gpufleet apply --nodes " + v.seen.Node.Name + " drains the node"})
	case rollout.Refuse:
		return 0, v.report(ctx, analysis.Problem{Reason: badJournal, Message: a.Reason})
	case rollout.Fail:
		return 0, v.fail(ctx, migFailed, a.Step, a.Reason)
	}
	return v.wait(ctx, a)
}

// mayServe reports whether an advertiser or a pod with a GPU can be on the node, which the cache may not show yet.
func mayServe(seen rollout.Observed) bool {
	labels := seen.Node.Labels
	return labels[site.LabelDeployPlugin] == "true" || labels[site.LabelDRA] == "true" || !rollout.Within(seen.Advertised(), site.Advertised{})
}

// reread replaces the cached pods and ResourceSlices with the API server's. The write that follows fails unless the cached
// Node is still the latest, and so was while they were read.
func (v *visit) reread(ctx context.Context) (err error) {
	name := v.seen.Node.Name
	v.seen.Slices, err = v.cluster.SlicesOn(ctx, name)
	if err == nil {
		v.seen.Pods, err = v.cluster.PodsOn(ctx, name)
	}
	return wrap("reading the node", err)
}

// advance writes a step, unless the node has had too many.
func (v *visit) advance(ctx context.Context, a rollout.Action) (again time.Duration, err error) {
	if v.steps >= mostSteps && a.Step != rollout.Release {
		if left := v.Timeout - time.Since(v.since); left > 0 {
			return left, v.report(ctx, analysis.Problem{Reason: timedOut, Message: "something keeps undoing what the controller writes to the node"})
		}
		v.steps = 0
	}
	if err := v.write(ctx, a); err != nil {
		return 0, err
	}
	*v.join = join{pods: v.pods, labels: v.labels, since: time.Now(), steps: v.steps + 1}
	if a.Step == rollout.Release {
		v.released(ctx)
	}
	return 0, nil
}

// write is the only place where a node's labels and taints are written.
func (v *visit) write(ctx context.Context, a rollout.Action) error {
	if err := v.mayWrite(); err != nil {
		return err
	}
	written, err := v.cluster.WriteNode(ctx, v.seen.Node, a.Node)
	if err != nil {
		return v.denied(ctx, err)
	}
	v.state.written = written.ResourceVersion
	v.Log.Info(a.Reason, "node", written.Name, "pool", v.Pool, "step", a.Step)
	return nil
}

// denied reports a write that the API server refuses outright, as an admission policy may. It returns err, so the write is tried again.
func (v *visit) denied(ctx context.Context, err error) error {
	err = wrap("writing the node", err)
	if kube.Transient(err) || apierrors.IsNotFound(err) {
		return err
	}
	return errors.Join(err, v.report(ctx, analysis.Problem{Reason: writeDenied, Message: err.Error()}))
}

func (v *visit) released(ctx context.Context) {
	n := v.seen.Node
	v.metrics.released.WithLabelValues(v.Pool).Inc()
	v.metrics.duration.Observe(time.Since(n.CreationTimestamp.Time).Seconds())
	v.endJoin(n.Name, v.state)
	v.record(ctx, n.ResourceVersion, n, corev1.EventTypeNormal, "GPUFleetRelease",
		fmt.Sprintf("the node advertises %s, as pool %s says, and is open to work", rollout.Describe(v.Arrival.Devices), v.Pool))
}

// wait keeps the clocks of a node that waits. A node that has failed is still watched, and goes on if it heals.
func (v *visit) wait(ctx context.Context, a rollout.Action) (again time.Duration, err error) {
	reason := timedOut
	limit := v.Timeout
	left := limit - time.Since(v.since)
	// An advertiser that offers anything has found all that it will, but for the kubelet's delay.
	wrong := a.Step == rollout.Verify && rollout.Ready(v.seen.Node) && !v.seen.Advertises(v.Arrival.Target) && !rollout.Within(v.seen.Advertised(), site.Advertised{})
	if !wrong {
		v.wrongSince = time.Time{}
	} else {
		v.wrongSince = cmp.Or(v.wrongSince, time.Now())
		reason = wrongDevices
		limit = v.Settle
		left = limit - time.Since(v.wrongSince)
	}
	if failure := failureOf(v.seen.Node); failure != nil {
		if reported := kube.ProblemOf(v.seen.Node); reported.Message == failure.Reason {
			reason = analysis.Reason(reported.Reason)
		}
		return 0, v.report(ctx, analysis.Problem{Reason: reason, Message: failure.Reason})
	}
	if left > 0 {
		return left, v.report(ctx, analysis.Problem{})
	}
	if err := v.reread(ctx); err != nil {
		return 0, err
	}
	if restart, due := rollout.RestartJoin(v.seen, v.Arrival); due {
		return v.advance(ctx, restart)
	}
	return 0, v.fail(ctx, reason, a.Step, fmt.Sprintf("after %s it still %s", limit, a))
}

func failureOf(n *corev1.Node) *rollout.Failure {
	if j, _ := rollout.ReadJournal(n); j != nil { // rollout.Join refuses an unreadable one.
		return j.Failure
	}
	return nil
}

// fail records a failure in the journal, where plan finds it, and on the next visit reports it.
func (v *visit) fail(ctx context.Context, reason analysis.Reason, step rollout.Step, message string) error {
	failure := rollout.Failure{Step: step, Reason: message}
	if recorded := failureOf(v.seen.Node); recorded == nil || *recorded != failure {
		return v.write(ctx, rollout.FailJoin(v.seen, failure))
	}
	return v.report(ctx, analysis.Problem{Reason: reason, Message: message})
}

func (v *visit) report(ctx context.Context, problem analysis.Problem) error {
	return v.term.report(ctx, v.state, v.seen.Node, v.Pool, problem)
}

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
