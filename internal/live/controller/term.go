package controller

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/util/workqueue"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A term is one replica's time as the leader. Nothing of it is carried into the next.
type term struct {
	*Controller
	// mayWrite must return nil before each write.
	mayWrite func() error
	// joins and drifts are apart, so that reports on a whole cluster keep no new node waiting.
	joins, drifts *lane
	eventsDenied  sync.Once

	mu    sync.Mutex
	nodes map[string]*node
}

// A lane is a queue of nodes' names, with the evaluator that its workers ask.
type lane struct {
	workqueue.TypedRateLimitingInterface[string]
	*evaluator
}

// A node is what a term remembers of one Node.
type node struct {
	// mu is held by the worker that has the node, since its name can be in both lanes.
	mu  sync.Mutex
	uid types.UID
	// deleted is set once the term has dropped this value, for a worker that was waiting for it.
	deleted bool
	// written is the resourceVersion of this term's last write.
	written string
	// join is nil for a node that is open to work.
	join *join
	// differsSince is when a difference was first seen that may pass by itself.
	differsSince time.Time
	// lastError is the failure that was last logged.
	lastError string
}

const (
	joinWorkers  = 64
	driftWorkers = 2
)

// lead works on the nodes until ctx ends.
func (c *Controller) lead(ctx context.Context, mayWrite func() error) {
	c.Log.Info("leading", "identity", c.Identity)
	t := &term{Controller: c, mayWrite: mayWrite, nodes: map[string]*node{}}
	t.joins = t.newLane(func(r *analysis.Result) (map[string]analysis.Verdict, error) { return r.Arrivals(), nil })
	t.drifts = t.newLane((*analysis.Result).Drifts)
	c.term.Store(t)
	defer c.term.Store(nil)
	defer c.metrics.forgetAll()
	t.reconsider()
	var running sync.WaitGroup
	for l, workers := range map[*lane]int{t.joins: joinWorkers, t.drifts: driftWorkers} {
		context.AfterFunc(ctx, l.ShutDown)
		running.Go(func() { l.run(ctx) })
		for range workers {
			running.Go(func() { t.work(ctx, l) })
		}
	}
	running.Wait()
}

func (t *term) newLane(evaluate func(*analysis.Result) (map[string]analysis.Verdict, error)) *lane {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, 30*time.Second)
	l := &lane{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(backOff)}
	l.evaluator = newEvaluator(evaluate, func(name string, err error) {
		if err == nil {
			l.Add(name)
			return
		}
		t.Log.Error("the node cannot be evaluated", "node", name, "error", err)
		l.AddAfter(name, time.Minute)
	})
	return l
}

func (t *term) laneOf(joins bool) *lane {
	if joins {
		return t.joins
	}
	return t.drifts
}

func (t *term) nodeChanged(name string) { t.laneOf(t.cache.Joins(name)).Add(name) }

// reconsider looks at every node again.
func (t *term) reconsider() {
	for _, name := range t.cache.NodeNames() {
		t.nodeChanged(name)
	}
}

func (t *term) work(ctx context.Context, l *lane) {
	for {
		name, shutDown := l.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		t.visit(ctx, l, name)
		l.Done(name)
	}
}

func (t *term) visit(ctx context.Context, l *lane, name string) {
	n := t.node(name)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.deleted {
		l.Add(name)
		return
	}
	again, err := t.reconcile(ctx, l, name, n)
	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		n.lastError = ""
		l.Forget(name)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		l.AddRateLimited(name) // The watch is likely to bring the newer Node first.
	default:
		t.metrics.errors.Inc()
		if err.Error() != n.lastError {
			t.Log.Error("trying again", "node", name, "error", err)
		}
		n.lastError = err.Error()
		l.AddRateLimited(name)
	}
	if again > 0 {
		l.AddAfter(name, again)
	}
}

// reconcile does the next thing for one node. again, unless it is 0, is when the node needs another look even if it does not change.
func (t *term) reconcile(ctx context.Context, l *lane, name string, n *node) (again time.Duration, err error) {
	seen := t.cache.Node(name)
	if seen == nil || seen.UID != n.uid {
		t.reset(name, n, seen)
	}
	b := t.basis.Load()
	its := t.laneOf(seen != nil && rollout.Joins(seen))
	switch {
	case seen == nil || b.err != nil || behind(seen, n.written):
		return 0, nil //nolint:nilerr // The next basis or Node brings another visit.
	case its != l:
		its.Add(name)
		return 0, nil
	case l == t.joins:
		t.drifts.forget(name)
		return t.setUp(ctx, n, question{b, seen, t.cache.Slices(name)})
	}
	t.endJoin(name, n)
	return t.compare(ctx, n, question{b, seen, t.cache.Slices(name)})
}

// behind reports whether the cached node is older than a write.
func behind(cached *corev1.Node, written string) bool {
	order, err := resourceversion.CompareResourceVersion(cached.ResourceVersion, written)
	return err == nil && order < 0
}

func (t *term) node(name string) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.nodes[name] == nil {
		t.nodes[name] = &node{}
	}
	return t.nodes[name]
}

// reset forgets a node that was deleted. successor has taken its name, or is nil.
func (t *term) reset(name string, n *node, successor *corev1.Node) {
	t.endJoin(name, n)
	t.drifts.forget(name)
	t.metrics.show(name, "", corev1.NodeCondition{})
	n.written = ""
	n.differsSince = time.Time{}
	if successor != nil {
		n.uid = successor.UID
		return
	}
	n.deleted = true
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.nodes, name)
}

// joining counts the nodes that are the controller's to set up.
func (t *term) joining() int {
	count := 0
	for _, name := range t.cache.NodeNames() {
		if t.cache.Joins(name) {
			count++
		}
	}
	return count
}
