// Package apply runs a rollout: it takes live nodes to their targets, a few at a time. rollout.Next decides each node's
// next action. This package adds what that function cannot know: timeouts, --parallel and --max-unavailable,
// PodDisruptionBudgets, API errors and conflicting runs.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// Cluster is the part of a *kube.Cluster that a rollout uses.
type Cluster interface {
	Watch(ctx context.Context, followed func(node string) bool, sink kube.Sink) error
	Observe(ctx context.Context, node string) (rollout.Observed, error)
	WriteNode(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error)
	Evict(ctx context.Context, pod *corev1.Pod, mayWrite func() error) error
	Record(ctx context.Context, node *corev1.Node, eventType, reason, message string) error
	LeaseClient
}

// Settings say how fast a rollout goes, and how long it waits.
type Settings struct {
	rollout.Options
	// Parallel is how many nodes are worked on at once.
	Parallel int
	// MaxUnavailable bounds the GPU nodes that are cordoned or NotReady, for any reason.
	MaxUnavailable Limit
	// Wait keeps the run going, without a time limit, when every remaining node is waiting.
	Wait bool
	// DrainTimeout bounds a node's evictions, and Timeout each of its other steps.
	DrainTimeout, Timeout time.Duration
}

// A Rollout describes one run of apply.
type Rollout struct {
	Cluster Cluster
	// Targets are in the order in which to start them.
	Targets []rollout.Target
	// Forecast finds the pods that a drain would strand, before each cordon and each round of evictions. Nil skips that check.
	Forecast *plan.Forecast
	Settings
	// Identity is this run's name as the holder of the Lease. It must be unique.
	Identity string
	// BeforeWriting, unless nil, is called once no other run is under way, before
	// this one's first write. Its error ends the run.
	BeforeWriting func(context.Context) error
	// Report receives progress, one Event at a time. It must not block.
	Report func(Event)
	// Stop is closed to start no new node and let those under way finish.
	Stop <-chan struct{}
}

// Run takes the nodes as far as they can go. If ctx ends, the nodes stay as they are, and the next run resumes from there.
func (r Rollout) Run(ctx context.Context) Result {
	// Silence client-go, whose logging to stderr can block. It also returns the errors that it logs.
	ctx = klog.NewContext(ctx, klog.Logger{})
	run := &run{Rollout: r, cache: newNodeCache(r.Targets)}
	run.lease = newLease(r.Cluster, kube.LeaseName, r.Identity, run.notice)
	run.limiter = newLimiter(run)
	s := newScheduler(run)
	err := run.leased(ctx, s.schedule)
	return Result{Nodes: s.statuses(), Err: err}
}

// leased calls work with the Lease held and the node cache filled.
func (r *run) leased(ctx context.Context, work func(context.Context) error) error {
	begin := sync.OnceValue(func() error {
		if r.BeforeWriting == nil {
			return nil
		}
		return r.BeforeWriting(ctx)
	})
	// A run with nothing to do takes the Lease only if a dead run still holds it, in order to release it.
	if len(r.Targets) == 0 && r.lease.vacant(ctx) {
		return begin()
	}
	if err := r.lease.acquire(ctx, r.Stop, begin); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	release := r.lease.keep(ctx, cancel, r.Timeout)
	defer release()
	if len(r.Targets) == 0 {
		return nil
	}
	slow := time.AfterFunc(5*time.Second, func() { r.notice("waiting for the API server to list the nodes, pods and devices") })
	err := r.Cluster.Watch(ctx, r.cache.follows, r.cache)
	slow.Stop()
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return work(ctx)
}

// A run is the state that the scheduler and its workers share.
type run struct {
	Rollout
	lease   *lease
	cache   *nodeCache
	limiter *limiter

	reporting    sync.Mutex
	eventsDenied sync.Once
}

func (r *run) report(status NodeStatus) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	r.Report(Event{Time: time.Now(), NodeStatus: status})
}

func (r *run) notice(format string, args ...any) {
	r.report(NodeStatus{State: Notice, Message: fmt.Sprintf(format, args...)})
}

// record creates a Kubernetes Event on the node. Events are only informative, so a failure is reported once and stops nothing.
func (r *run) record(ctx context.Context, node *corev1.Node, eventType, reason, message string) {
	err := r.Cluster.Record(ctx, node, eventType, reason, message)
	if err != nil && ctx.Err() == nil {
		r.eventsDenied.Do(func() { r.notice("some Events could not be recorded on the nodes: %v", err) })
	}
}

// sleep waits for d or for wake, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// backoff returns the pause after n tries in a row. The first retry is immediate, which is enough
// after a conflict with the kubelet's own write.
func backoff(n int) time.Duration {
	if n < 2 {
		return 0
	}
	return min(125*time.Millisecond<<min(n-2, 10), 10*time.Second)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
