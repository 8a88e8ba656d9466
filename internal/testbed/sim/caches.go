package sim

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// A store caches all objects of one kind.
type store[T metav1.Object] struct {
	cache.SharedIndexInformer
	fetch cache.ListWithContextFunc
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newStore[T interface {
	metav1.Object
	runtime.Object
}, L runtime.Object](example T, client listWatcher[L]) store[T] {
	fetch := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	source := &cache.ListWatch{ListWithContextFunc: fetch, WatchFuncWithContext: client.Watch}
	byNode := cache.Indexers{"node": func(object any) ([]string, error) { return []string{nodeOf(object)}, nil }}
	return store[T]{cache.NewSharedIndexInformer(source, example, 0, byNode), fetch}
}

func nodeOf(object any) string {
	switch o := object.(type) {
	case *corev1.Pod:
		return o.Spec.NodeName
	case *resourcev1.ResourceSlice:
		if o.Spec.NodeName != nil {
			return *o.Spec.NodeName
		}
	}
	return ""
}

func (s store[T]) all() []T { return typed[T](s.GetStore().List()) }

func (s store[T]) on(node string) []T {
	objects, _ := s.GetIndexer().ByIndex("node", node) // It fails only for an unknown index.
	return typed[T](objects)
}

func (s store[T]) get(namespace, name string) (T, bool) {
	object, _, _ := s.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	t, ok := object.(T)
	return t, ok
}

func typed[T any](objects []any) []T {
	out := make([]T, len(objects))
	for i, object := range objects {
		out[i] = object.(T)
	}
	return out
}

// notify calls f, in order, for each object that is added, changed or deleted.
func (s store[T]) notify(f func(object T, deleted bool)) error {
	_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { f(object.(T), false) },
		UpdateFunc: func(_, object any) { f(object.(T), false) },
		DeleteFunc: func(object any) {
			if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = last.Obj
			}
			f(object.(T), true)
		},
	})
	return err
}

// An informer is a store of any kind.
type informer interface {
	RunWithContext(context.Context)
	HasSynced() bool
	revision(context.Context) (string, error)
}

type caches struct {
	nodes      store[*corev1.Node]
	pods       store[*corev1.Pod]
	configMaps store[*corev1.ConfigMap]
	daemonSets store[*appsv1.DaemonSet]
	slices     store[*resourcev1.ResourceSlice]
	policies   store[*unstructured.Unstructured]
	running    wait.Group
}

func (c *caches) informers() []informer {
	return []informer{c.pods, c.configMaps, c.daemonSets, c.slices, c.policies, c.nodes}
}

func (c *caches) shutdown() { c.running.Wait() }

func (s *Sim) watch(ctx context.Context) error {
	c := &caches{
		nodes:      newStore(&corev1.Node{}, s.client.CoreV1().Nodes()),
		pods:       newStore(&corev1.Pod{}, s.client.CoreV1().Pods("")),
		configMaps: newStore(&corev1.ConfigMap{}, s.client.CoreV1().ConfigMaps("")),
		daemonSets: newStore(&appsv1.DaemonSet{}, s.client.AppsV1().DaemonSets("")),
		slices:     newStore(&resourcev1.ResourceSlice{}, s.client.ResourceV1().ResourceSlices()),
		policies:   newStore(&unstructured.Unstructured{}, s.dynamic.Resource(ClusterPolicies)),
	}
	s.caches = c
	err := errors.Join(
		c.nodes.notify(func(node *corev1.Node, deleted bool) {
			if deleted {
				s.nodeGone(node.Name, node.UID)
			} else {
				s.nodeSeen(ctx, node)
			}
			s.operator.loop.wake()
		}),
		c.pods.notify(func(pod *corev1.Pod, _ bool) { s.wake(nodeOf(pod)) }),
		c.slices.notify(func(slice *resourcev1.ResourceSlice, _ bool) { s.wake(nodeOf(slice)) }),
		c.configMaps.notify(func(*corev1.ConfigMap, bool) { s.wakeAll() }),
		c.daemonSets.notify(func(*appsv1.DaemonSet, bool) { s.operator.loop.wake() }),
		c.policies.notify(func(*unstructured.Unstructured, bool) { s.operator.loop.wake() }),
	)
	if err != nil {
		return err
	}
	var synced []cache.InformerSynced
	for _, m := range c.informers() {
		c.running.StartWithContext(ctx, m.RunWithContext)
		synced = append(synced, m.HasSynced)
	}
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return ctx.Err()
	}
	return nil
}
