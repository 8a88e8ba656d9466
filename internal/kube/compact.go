package kube

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// compacting wraps keep with two steps that let the pods of a large cluster fit in memory: it drops pods that are
// rollout.Ignorable and explain nothing about their node, and makes a controller's pods share one copy of their common
// fields. The returned filter is not safe for concurrent use.
func compacting(keep filter) filter {
	specs := internTable[corev1.PodSpec]{}
	metas := internTable[metav1.ObjectMeta]{}
	return func(object runtime.Object) runtime.Object {
		object = keep(object)
		p, isPod := object.(*corev1.Pod)
		if !isPod {
			return object
		}
		if isOmitted(p) {
			return nil
		}
		node := p.Spec.NodeName
		p.Spec.NodeName = ""
		p.Spec = specs.intern(p.Spec, p.Spec.Marshal)
		p.Spec.NodeName = intern(node)

		meta := metav1.ObjectMeta{Namespace: p.Namespace, GenerateName: p.GenerateName, Labels: p.Labels, OwnerReferences: p.OwnerReferences}
		meta = metas.intern(meta, meta.Marshal)
		p.Namespace = meta.Namespace
		p.GenerateName = meta.GenerateName
		p.Labels = meta.Labels
		p.OwnerReferences = meta.OwnerReferences
		return p
	}
}

// A resourceTable makes identical nodes share their lists of resources, which are a fifth of a trimmed node.
type resourceTable struct {
	mu    sync.Mutex
	lists internTable[corev1.NodeStatus]
}

// share replaces the node's lists by equal ones that other nodes may have too, so nothing may change them afterwards.
func (t *resourceTable) share(n *corev1.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lists := corev1.NodeStatus{Capacity: n.Status.Capacity, Allocatable: n.Status.Allocatable}
	lists = t.lists.intern(lists, lists.Marshal)
	n.Status.Capacity = lists.Capacity
	n.Status.Allocatable = lists.Allocatable
}

func isOmitted(p *corev1.Pod) bool { return rollout.Ignorable(p) && !explainsNode(p) }

// An internTable remembers recent values by their encoding. Lists are sorted by name, so a controller's pods are close
// together and a small table is enough.
type internTable[T any] map[string]T

func (t internTable[T]) intern(value T, encode func() ([]byte, error)) T {
	const size = 1024
	key, err := encode()
	if err != nil {
		return value
	}
	if earlier, has := t[string(key)]; has {
		return earlier
	}
	if len(t) == size {
		clear(t)
	}
	t[string(key)] = value
	return value
}
