package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
)

func boundTo(node string) string { return "spec.nodeName=" + fields.EscapeValue(node) }

// A PodWatch follows the pods of one node, as its kubelet does. The API server has an index for that.
type PodWatch struct{ informer *informer }

// WatchPods returns once the node's pods are listed. It calls changed after each change, until Stop or the end of ctx.
func (c *Cluster) WatchPods(ctx context.Context, node string, changed func()) (*PodWatch, error) {
	i := c.inform(ctx, Pods.where(boundTo(node)), trim, handler{anyChange(changed)}, func() {})
	if err := i.await(ctx); err != nil {
		i.stop()
		return nil, err
	}
	return &PodWatch{i}, nil
}

// Pods returns the pods, which the caller must not change.
func (w *PodWatch) Pods() []*corev1.Pod { return typed[*corev1.Pod](w.informer.store.List()) }

// Stop ends the watch.
func (w *PodWatch) Stop() { w.informer.stop() }

// anyChange is a Sink that only tells that something has changed.
type anyChange func()

func (f anyChange) Put(runtime.Object)    { f() }
func (f anyChange) Remove(runtime.Object) { f() }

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
