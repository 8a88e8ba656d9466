package kube

import (
	"context"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Sink is told of each change to a watched object, from several goroutines.
// It may keep the objects, and must not change them.
type Sink interface {
	Put(runtime.Object)
	Remove(runtime.Object)
}

const gpuSliceSelector = resourcev1.ResourceSliceSelectorDriver + "=" + site.DRADriverName

// Watch keeps sink up to date with all nodes and ResourceClaims, the GPUs' ResourceSlices, the GPU stack's DaemonSets,
// every GPU pod, and all pods on the nodes that followed accepts. It returns once sink has received the existing
// objects, and keeps watching until ctx ends.
func (c *Cluster) Watch(ctx context.Context, followed func(node string) bool, sink Sink) error {
	keep := func(o runtime.Object) runtime.Object { return trimForRollout(o, followed) }
	for _, k := range []Kind{nodes, daemonSets, Pods, gpuSlices.where(gpuSliceSelector), claims} {
		informer := c.inform(ctx, k, keep, handler{sink}, func() {})
		err := informer.await(ctx)
		if err != nil {
			informer.stop()
		}
		lacksDRA := k.Group == resourcev1.GroupName && apierrors.IsNotFound(err)
		if err != nil && !lacksDRA {
			return fmt.Errorf("watching %s: %w", k.Resource, err)
		}
	}
	return nil
}

// await returns once the handler has seen every existing object. It returns the error at once if the first list fails
// or the first watch is forbidden, since retries may never succeed.
func (i *informer) await(ctx context.Context) error {
	select {
	case a := <-i.first:
		if !a.isWatch || apierrors.IsForbidden(a.err) {
			return a.err
		}
	case <-ctx.Done():
	}
	select {
	case <-i.filled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type handler struct{ sink Sink }

func (h handler) OnAdd(object any, _ bool) { h.OnUpdate(nil, object) }

func (h handler) OnUpdate(_, object any) {
	if o, ok := object.(runtime.Object); ok {
		h.sink.Put(o)
	}
}

func (h handler) OnDelete(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	if o, ok := object.(runtime.Object); ok {
		h.sink.Remove(o)
	}
}

// trimForRollout trims an object to the fields that a rollout reads. Dropping labels is safe, because
// WriteNode patches only what differs.
func trimForRollout(object runtime.Object, followed func(node string) bool) runtime.Object {
	switch o := object.(type) {
	case *corev1.Node:
		maps.DeleteFunc(o.Labels, func(key, _ string) bool { return !concernsGPUs(key) })
	case *corev1.Pod:
		if !followed(o.Spec.NodeName) && !rollout.UsesGPU(o, nil) || !rollout.Watched(o) {
			return nil
		}
	case *appsv1.DaemonSet:
		if nvidia.ComponentOf(o.Spec.Template.Labels, &o.Spec.Template.Spec) == "" && !nvidia.IsOperatorDriver(&o.Spec.Template.Spec) {
			return nil
		}
	case *resourcev1.ResourceClaim:
		o.Spec.Devices.Config = nil
	}
	return trim(object)
}

func concernsGPUs(label string) bool {
	return strings.HasPrefix(label, "nvidia.com/") || strings.HasPrefix(label, "gpufleet.dev/") ||
		strings.Contains(label, "10de") || site.IsGPULabel(label)
}
