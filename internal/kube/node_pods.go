package kube

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"gpufleet.dev/gpufleet/internal/rollout"
)

func boundTo(node string) string { return "spec.nodeName=" + fields.EscapeValue(node) }

// A PodWatch follows the pods of one node, as its kubelet does. The API server has an index for that. Hundreds
// run at once, so it is a bare watch: an informer has over twice the goroutines.
type PodWatch struct {
	// Stop ends the watch.
	Stop  context.CancelFunc
	ended atomic.Bool

	mu   sync.Mutex
	pods map[types.NamespacedName]*corev1.Pod
}

// WatchPods lists the node's pods. It then calls changed after each change, and once more when the watch has ended.
func (c *Cluster) WatchPods(ctx context.Context, node string, changed func()) (*PodWatch, error) {
	k := Pods.where(boundTo(node))
	listed, version, err := c.list(ctx, k, trim)
	if err != nil {
		return nil, err
	}
	w := &PodWatch{pods: map[types.NamespacedName]*corev1.Pod{}}
	ctx, w.Stop = context.WithCancel(unlogged(ctx))
	events, err := c.openWatch(ctx, k, metav1.ListOptions{Watch: true, FieldSelector: k.fields, ResourceVersion: version})
	if err != nil {
		w.Stop()
		return nil, err
	}
	for _, p := range listed {
		w.note(watch.Added, p.(*corev1.Pod))
	}
	go w.follow(ctx, events, changed)
	return w, nil
}

func (w *PodWatch) follow(ctx context.Context, events watch.Interface, changed func()) {
	for e := range events.ResultChan() {
		p, isPod := e.Object.(*corev1.Pod)
		if !isPod {
			break // It is the Status of an error.
		}
		w.note(e.Type, trim(p).(*corev1.Pod))
		changed()
	}
	events.Stop()
	if ctx.Err() == nil {
		time.Sleep(time.Second) // A server that ends each watch at once must not be asked again at once.
		w.ended.Store(true)
		changed()
	}
}

func (w *PodWatch) note(event watch.EventType, p *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
	if event == watch.Deleted || rollout.Ignorable(p) {
		delete(w.pods, name)
	} else {
		w.pods[name] = p
	}
}

// Ended reports whether the watch has broken, so that another must take its place.
func (w *PodWatch) Ended() bool { return w.ended.Load() }

// Pods returns the pods that are not rollout.Ignorable. The caller must not change them.
func (w *PodWatch) Pods() []*corev1.Pod {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.pods))
}

// PodsOn reads a node's pods from the API server.
func (c *Cluster) PodsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	return listOf[*corev1.Pod](ctx, c, Pods.where(boundTo(node)))
}

// SlicesOn reads a node's ResourceSlices of GPUs from the API server. A cluster without DRA has none.
func (c *Cluster) SlicesOn(ctx context.Context, node string) ([]*resourcev1.ResourceSlice, error) {
	found, err := listOf[*resourcev1.ResourceSlice](ctx, c, gpuSlices.where(boundTo(node)+","+gpuSliceSelector))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}
