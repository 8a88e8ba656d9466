package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// addKueueSettings adds Kueue's Configuration to an Inventory that has its objects, and the Namespaces if Kueue selects
// them. Neither is ever taken to be absent, so a failed read only leaves it unknown.
func (c *Cluster) addKueueSettings(ctx context.Context, in *Inventory) {
	ofKueue := func(o runtime.Object) bool { return o.GetObjectKind().GroupVersionKind().Group == queue.KueueGroup }
	if !slices.ContainsFunc(in.Objects, ofKueue) {
		return
	}
	// Anyone who owns another namespace could put a ConfigMap of that name there.
	for _, namespace := range queue.Namespaces {
		found := &corev1.ConfigMap{}
		err := Retry(func() error {
			return c.Core().Get().Namespace(namespace).Resource("configmaps").Name(queue.ConfigMapName).Timeout(RequestTimeout).Do(ctx).Into(found)
		})
		if err == nil {
			found.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(site.KindConfigMap))
			in.Objects = append(in.Objects, trim(found))
		}
	}
	if slices.ContainsFunc(in.Objects, selectsNamespaces) {
		namespaces, _ := c.readKind(ctx, Namespaces, nil)
		in.Objects = append(in.Objects, only(namespaces.objects, isOtherNamespace)...)
	}
}

// DropUnselectedNamespaces keeps only kube-system, unless Kueue selects Namespaces by their labels.
func (in *Inventory) DropUnselectedNamespaces() {
	if !slices.ContainsFunc(in.Objects, selectsNamespaces) {
		in.Objects = slices.DeleteFunc(in.Objects, isOtherNamespace)
	}
}

func isOtherNamespace(o runtime.Object) bool {
	return o.GetObjectKind().GroupVersionKind().Kind == Namespaces.Name && o.(metav1.Object).GetName() != metav1.NamespaceSystem
}

func selectsNamespaces(object runtime.Object) bool {
	switch o := object.(type) {
	case *corev1.ConfigMap:
		return strings.Contains(o.Data[queue.ConfigMapKey], "\nmanagedJobsNamespaceSelector:")
	case *unstructured.Unstructured:
		selector, _, _ := unstructured.NestedMap(o.Object, "spec", "namespaceSelector")
		return o.GroupVersionKind().Group == queue.KueueGroup && len(selector) > 0
	}
	return false
}

// discoverEvery is how soon WatchCustomKinds notices that a queueing system or an autoscaler was installed.
const discoverEvery = 5 * time.Second

// WatchCustomKinds calls changed, from several goroutines, whenever a queue or a node template changes in a way that can decide whether a workload
// ever runs. It watches each kind from when the cluster has its API group, and returns when ctx ends.
func (c *Cluster) WatchCustomKinds(ctx context.Context, changed func()) {
	waiting := only(slices.Concat(queue.Kinds, autoscaler.Kinds), func(k *site.CustomKind) bool { return k.Resource != "" })
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var served metav1.APIGroupList
		if len(waiting) == 0 || c.getJSON(ctx, &served, "apis") != nil {
			return
		}
		waiting = slices.DeleteFunc(waiting, func(k *site.CustomKind) bool {
			installed := slices.ContainsFunc(served.Groups, func(g metav1.APIGroup) bool { return g.Name == k.Group })
			if installed {
				go c.watchCustomKind(ctx, k, changed)
			}
			return installed
		})
	}, discoverEvery)
}

// watchCustomKind keeps trying while the kind is forbidden or not served, in which case an Inventory says so itself.
func (c *Cluster) watchCustomKind(ctx context.Context, k *site.CustomKind, changed func()) {
	// listed is the version of the last list. An informer watches only after it has listed.
	var listed Kind
	list := func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		var all metainternal.List
		var err error
		for _, version := range k.Versions {
			listed = KindOf(k.Kind, schema.GroupVersion{Group: k.Group, Version: version}, k.Resource)
			all.Items, all.ResourceVersion, err = c.list(ctx, listed, trim)
			if !apierrors.IsNotFound(err) {
				break
			}
		}
		if err == nil {
			changed() // An empty list also tells something that was unknown.
		}
		return &all, err
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger: &klog.Logger{},
		ListerWatcher: pagedOnly{&cache.ListWatch{
			ListWithContextFunc: list,
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return c.Custom.Resource(listed.GroupVersionResource).Watch(ctx, options)
			},
		}},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			DeleteFunc: func(any) { changed() },
			UpdateFunc: func(before, after any) {
				if !sameSettings(before.(*unstructured.Unstructured), after.(*unstructured.Unstructured)) {
					changed()
				}
			},
		},
	})
	informer.RunWithContext(unlogged(ctx))
}

// sameSettings ignores the usage of a queue or a NodePool, which changes with every workload.
func sameSettings(a, b *unstructured.Unstructured) bool {
	for _, path := range [][]string{{"spec"}, {"metadata", "labels"}, {"metadata", "annotations"}, {"status", "conditions"}, {"status", "state"}} {
		before, _, _ := unstructured.NestedFieldNoCopy(a.Object, path...)
		after, _, _ := unstructured.NestedFieldNoCopy(b.Object, path...)
		if !equality.Semantic.DeepEqual(before, after) {
			return false
		}
	}
	return true
}
