package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/kube"
)

// A question is all that one node's verdict depends on.
type question struct {
	basis  *basis
	node   *corev1.Node
	slices []*resourcev1.ResourceSlice
}

// facts are the parts of a question that decide its answer, beside the node's labels. Most updates of a Node are heartbeats.
type facts struct {
	basis                 *basis
	slices                []*resourcev1.ResourceSlice
	uid                   types.UID
	annotations           map[string]string
	unschedulable         bool
	taints                []corev1.Taint
	capacity, allocatable corev1.ResourceList
}

func (q question) facts() facts {
	n := q.node
	return facts{
		basis: q.basis, slices: q.slices, uid: n.UID, annotations: n.Annotations,
		unschedulable: n.Spec.Unschedulable, taints: n.Spec.Taints, capacity: n.Status.Capacity, allocatable: n.Status.Allocatable,
	}
}

func (f facts) equal(other facts) bool {
	return f.basis == other.basis && f.uid == other.uid && slices.Equal(f.slices, other.slices) &&
		maps.Equal(f.annotations, other.annotations) && f.unschedulable == other.unschedulable &&
		slices.EqualFunc(f.taints, other.taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) &&
		maps.EqualFunc(f.capacity, other.capacity, resource.Quantity.Equal) && maps.EqualFunc(f.allocatable, other.allocatable, resource.Quantity.Equal)
}

// same reports whether two questions have one answer.
func (q question) same(other question) bool {
	return q.facts().equal(other.facts()) && maps.Equal(q.node.Labels, other.node.Labels)
}

// An answer is kept for every node of the cluster, so it refers to no Node.
type answer struct {
	facts  facts
	labels kube.SharedLabels
	analysis.Verdict
}

// An evaluator answers questions in the background. Most of an evaluation's cost is the fleet's and the stack's,
// so it takes all the nodes that are waiting together, and never the rest of the cluster.
type evaluator struct {
	evaluate func(*analysis.Result) (map[string]analysis.Verdict, error)
	// done is called for each node of a batch, with the batch's error.
	done   func(node string, err error)
	asked  chan struct{}
	labels kube.LabelTable

	mu      sync.Mutex
	waiting map[string]question
	answers map[string]*answer
}

const (
	// largestBatch bounds the memory of an evaluation.
	largestBatch = 250
	// gathering is the least time from the start of one batch to the next, so that a stream of changes does not cost an evaluation each.
	gathering = 25 * time.Millisecond
)

func newEvaluator(evaluate func(*analysis.Result) (map[string]analysis.Verdict, error), done func(string, error)) *evaluator {
	return &evaluator{evaluate: evaluate, done: done, asked: make(chan struct{}, 1), waiting: map[string]question{}, answers: map[string]*answer{}}
}

// verdict returns the answer to q if it is known. Otherwise done is called once it is.
func (e *evaluator) verdict(q question) (v analysis.Verdict, known bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if a := e.answers[q.node.Name]; a != nil && a.facts.equal(q.facts()) && a.labels.Equal(q.node.Labels) {
		return a.Verdict, true
	}
	e.waiting[q.node.Name] = q
	signal(e.asked)
	return analysis.Verdict{}, false
}

func (e *evaluator) forget(node string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.waiting, node)
	delete(e.answers, node)
}

func (e *evaluator) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.asked:
		}
		for batch := e.take(); len(batch) > 0 && ctx.Err() == nil; batch = e.take() {
			began := time.Now()
			err := e.answer(batch)
			for _, q := range batch {
				e.done(q.node.Name, err)
			}
			time.Sleep(gathering - time.Since(began))
		}
	}
}

// take returns waiting questions that have one basis. They stay among the waiting until they are answered.
func (e *evaluator) take() []question {
	e.mu.Lock()
	defer e.mu.Unlock()
	var batch []question
	for _, q := range e.waiting {
		if len(batch) == largestBatch {
			break
		}
		if len(batch) == 0 || q.basis == batch[0].basis {
			batch = append(batch, q)
		}
	}
	return batch
}

func (e *evaluator) answer(batch []question) error {
	var objects []runtime.Object
	for _, q := range batch {
		objects = append(objects, q.node)
		for _, s := range q.slices {
			objects = append(objects, s)
		}
	}
	var verdicts map[string]analysis.Verdict
	result, err := batch[0].basis.predict(objects)
	if err == nil {
		verdicts, err = e.evaluate(result)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, q := range batch {
		name := q.node.Name
		if latest, waits := e.waiting[name]; !waits || !latest.same(q) {
			continue
		}
		delete(e.waiting, name)
		if err == nil {
			e.answers[name] = &answer{q.facts(), e.labels.Share(q.node.Labels), verdicts[name]}
		}
	}
	return err
}
