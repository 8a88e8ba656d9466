package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// lean returns keep, and then the two things that let the pods of a large
// cluster fit in memory: bystanders are dropped, and a controller's pods share
// one copy of what they have in common. The filter is for one goroutine at a time.
func lean(keep filter) filter {
	specs := table[corev1.PodSpec]{}
	metas := table[metav1.ObjectMeta]{}
	return func(object runtime.Object) runtime.Object {
		object = keep(object)
		p, isPod := object.(*corev1.Pod)
		if !isPod {
			return object
		}
		if rollout.Ignorable(p) {
			return nil
		}
		node := p.Spec.NodeName
		p.Spec.NodeName = ""
		p.Spec = specs.share(p.Spec, p.Spec.Marshal)
		p.Spec.NodeName = intern(node)

		meta := metav1.ObjectMeta{Namespace: p.Namespace, GenerateName: p.GenerateName, Labels: p.Labels, OwnerReferences: p.OwnerReferences}
		meta = metas.share(meta, meta.Marshal)
		p.Namespace = meta.Namespace
		p.GenerateName = meta.GenerateName
		p.Labels = meta.Labels
		p.OwnerReferences = meta.OwnerReferences
		return p
	}
}

// A table remembers recent values by their encoding. Lists come in order of
// name, so a controller's pods are close together and a small one is enough.
type table[T any] map[string]T

func (t table[T]) share(value T, encode func() ([]byte, error)) T {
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
