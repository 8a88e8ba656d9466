package kube

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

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

const sliceOfGPUs = resourcev1.ResourceSliceSelectorDriver + "=" + site.DRADriverName

// Watch keeps sink up to date with every node, the GPU slices, the claims, the
// GPU stack's DaemonSets, every GPU pod, and all pods of the nodes that are followed.
// It returns once sink has all that exist, and goes on until ctx ends.
func (c *Cluster) Watch(ctx context.Context, followed func(node string) bool, sink Sink) error {
	// A watch that breaks is made again, and what it missed is listed.
	ctx = unlogged(ctx)
	keep := func(o runtime.Object) runtime.Object { return watched(o, followed) }
	for _, k := range []Kind{nodes, daemonSets, Pods, gpuSlices.where(sliceOfGPUs), claims} {
		err := c.inform(ctx, k, keep, sink)
		if err != nil && (k.Group != resourcev1.GroupName || !apierrors.IsNotFound(err)) {
			return fmt.Errorf("watching %s: %w", k.Resource, err)
		}
	}
	return nil
}

func (c *Cluster) inform(ctx context.Context, k Kind, keep filter, sink Sink) error {
	first, err := c.listed(ctx, k, keep)
	if err != nil {
		return err
	}
	// The informer would answer a forbidden watch by listing for ever.
	probe, err := c.watch(ctx, k, keep, metav1.ListOptions{ResourceVersion: first.ResourceVersion})
	if apierrors.IsForbidden(err) {
		return err
	} else if err == nil {
		probe.Stop()
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger:  &klog.Logger{},
		Handler: handler{sink},
		ListerWatcher: pagedOnly{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				if list := first; list != nil {
					first = nil
					return list, nil
				}
				return c.listed(ctx, k, keep)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return c.watch(ctx, k, keep, options)
			},
		}},
	})
	go informer.RunWithContext(ctx)
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return informer.HasSynced(), nil })
}

func (c *Cluster) listed(ctx context.Context, k Kind, keep filter) (*metainternal.List, error) {
	items, version, err := c.list(ctx, k, keep)
	return &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: items}, err
}

func (c *Cluster) watch(ctx context.Context, k Kind, keep filter, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch, options.FieldSelector = true, k.fields
	w, err := c.clients[k.GroupVersion()].Get().Resource(k.Resource).VersionedParams(&options, c.Params).Watch(ctx)
	if err != nil {
		return nil, err
	}
	return newFilteredWatch(w, lean(keep)), nil
}

// A filteredWatch passes on what a filter keeps. Unlike watch.Filter, it ends
// when it is stopped with an event still unread.
type filteredWatch struct {
	*watch.ProxyWatcher
	source watch.Interface
}

func newFilteredWatch(source watch.Interface, keep filter) filteredWatch {
	events := make(chan watch.Event)
	w := filteredWatch{watch.NewProxyWatcher(events), source}
	go func() {
		defer close(events)
		for e := range source.ResultChan() {
			if e.Type != watch.Bookmark && e.Type != watch.Error {
				if e.Object = keep(e.Object); e.Object == nil {
					continue
				}
			}
			select {
			case events <- e:
			case <-w.StopChan():
				return
			}
		}
	}()
	return w
}

func (w filteredWatch) Stop() {
	w.ProxyWatcher.Stop()
	w.source.Stop()
}

// pagedOnly keeps an informer to our own paged list, which works on any etcd.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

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

// watched cuts an object down to what a rollout looks at. A node is written by
// a patch of what differs, so the labels dropped here are safe.
func watched(object runtime.Object, followed func(node string) bool) runtime.Object {
	switch o := object.(type) {
	case *corev1.Node:
		maps.DeleteFunc(o.Labels, func(key, _ string) bool { return !bearsOnGPUs(key) })
	case *corev1.Pod:
		if !followed(o.Spec.NodeName) && !rollout.UsesGPU(o, nil) {
			return nil
		}
	case *appsv1.DaemonSet:
		if nvidia.ComponentOf(o.Spec.Template.Labels, &o.Spec.Template.Spec) == "" {
			return nil
		}
	case *resourcev1.ResourceClaim:
		o.Spec.Devices.Config = nil
	}
	return trim(object)
}

func bearsOnGPUs(label string) bool {
	return strings.HasPrefix(label, "nvidia.com/") || strings.HasPrefix(label, "gpufleet.dev/") ||
		strings.Contains(label, "10de") || site.IsGPULabel(label)
}
