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

	"gpufleet.dev/gpufleet/internal/analysis"
)

// A question is all that one node's verdict depends on.
type question struct {
	basis  *basis
	node   *corev1.Node
	slices []*resourcev1.ResourceSlice
}

// same reports whether two questions have one answer. Most updates of a Node are heartbeats.
func (q question) same(other question) bool {
	a := q.node
	b := other.node
	return q.basis == other.basis && a.UID == b.UID && slices.Equal(q.slices, other.slices) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && a.Spec.Unschedulable == b.Spec.Unschedulable &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) &&
		maps.EqualFunc(a.Status.Allocatable, b.Status.Allocatable, resource.Quantity.Equal) && maps.EqualFunc(a.Status.Capacity, b.Status.Capacity, resource.Quantity.Equal)
}

type answer struct {
	question
	analysis.Verdict
}

// An evaluator answers questions in the background. Most of an evaluation's cost is the fleet's and the stack's,
// so it takes all the nodes that are waiting together, and never the rest of the cluster.
type evaluator struct {
	evaluate func(*analysis.Result) (map[string]analysis.Verdict, error)
	// done is called for each node of a batch, with the batch's error.
	done  func(node string, err error)
	asked chan struct{}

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
	if a := e.answers[q.node.Name]; a != nil && a.same(q) {
		a.question = q // The older copy of the node can be collected.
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
			e.answers[name] = &answer{q, verdicts[name]}
		}
	}
	return err
}
