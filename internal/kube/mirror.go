package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Mirror follows what decides whether a pod could ever run. It holds no pods.
type Mirror struct {
	cluster *Cluster
	// layout are the kinds of an Inventory. Claims change too often for that, and are looked up.
	layout            []*reflection
	claims, templates *reflection
}

// A reflection is an informer's cache of one kind.
type reflection struct {
	Kind
	store cache.Indexer
	// filled is closed once the first list is in the store.
	filled <-chan struct{}
	// trouble is nil while the kind is being watched.
	trouble atomic.Pointer[error]
}

// ErrNotListed is a Mirror's only trouble while it starts.
var ErrNotListed = errors.New("not listed yet")

var (
	// errAbsent is for a kind that the cluster does not have, and errOtherVersion for one that it has in another version.
	errAbsent       = errors.New("not served")
	errOtherVersion = errors.New("served in another version")
)

// Mirror starts to follow the cluster, until ctx ends. It calls changed, from
// several goroutines, whenever Inventory or Err may have a different answer:
// with a node's name if only what Nodes returns for it differs, and otherwise with "".
func (c *Cluster) Mirror(ctx context.Context, changed func(node string)) *Mirror {
	ctx = klog.NewContext(ctx, klog.Logger{})
	m := &Mirror{cluster: c}
	for _, k := range []Kind{
		nodes, daemonSets, gpuSlices.where(sliceOfGPUs),
		KindOf(site.KindDeviceClass, resourcev1.SchemeGroupVersion, "deviceclasses"),
		KindOf(site.KindResourceQuota, corev1.SchemeGroupVersion, "resourcequotas"),
	} {
		m.layout = append(m.layout, c.reflect(ctx, k, changed, onLayoutChange(changed)))
	}
	m.claims = c.reflect(ctx, claims, changed, cache.ResourceEventHandlerFuncs{})
	m.templates = c.reflect(ctx, KindOf(site.KindResourceClaimTemplate, resourcev1.SchemeGroupVersion, "resourceclaimtemplates"), changed, cache.ResourceEventHandlerFuncs{})
	return m
}

func (c *Cluster) reflect(ctx context.Context, k Kind, changed func(node string), handler cache.ResourceEventHandler) *reflection {
	r := &reflection{Kind: k}
	r.trouble.Store(&ErrNotListed)
	note := func(err error) {
		if apierrors.IsNotFound(err) {
			if err = errAbsent; c.whyUnknown(ctx, k, apierrors.NewNotFound(k.GroupResource(), "")) != "" {
				err = errOtherVersion
			}
		}
		if before := r.trouble.Swap(&err); fmt.Sprint(*before) != fmt.Sprint(err) {
			changed("")
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger:   &klog.Logger{},
		Handler:  handler,
		Indexers: cache.Indexers{byNode: indexByNode},
		ListerWatcher: pagedOnly{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				list, err := c.listed(ctx, k, mirrored)
				if err != nil {
					note(err)
				}
				return list, err
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				w, err := c.watch(ctx, k, mirrored, options)
				note(err)
				return w, err
			},
		}},
	})
	r.store, r.filled = store.(cache.Indexer), informer.HasSyncedChecker().Done()
	go informer.RunWithContext(ctx)
	go func() {
		select {
		case <-r.filled:
			changed("")
		case <-ctx.Done():
		}
	}()
	return r
}

func (r *reflection) err() error {
	if err := *r.trouble.Load(); err != nil {
		return err
	}
	select {
	case <-r.filled:
		return nil
	default:
		return ErrNotListed
	}
}

// Err says why the Mirror may be behind the cluster, or returns nil.
func (m *Mirror) Err() error {
	for _, r := range append(slices.Clone(m.layout), m.claims, m.templates) {
		if err := r.err(); err != nil && !errors.Is(err, errAbsent) && !errors.Is(err, errOtherVersion) {
			return fmt.Errorf("%s: %w", r.Resource, err)
		}
	}
	return nil
}

// Claim returns what a ResourceClaim or a ResourceClaimTemplate asks for, or nil.
func (m *Mirror) Claim(kind, namespace, name string) *resourcev1.ResourceClaimSpec {
	from := m.claims
	if kind == m.templates.Name {
		from = m.templates
	}
	found, _, _ := from.store.GetByKey(namespace + "/" + name) // a store in memory has no errors
	switch o := found.(type) {
	case *resourcev1.ResourceClaim:
		return &o.Spec
	case *resourcev1.ResourceClaimTemplate:
		return &o.Spec.Spec
	}
	return nil
}

// Nodes returns those of the nodes that exist, and their ResourceSlices, which are not to be changed.
func (m *Mirror) Nodes(names []string) []runtime.Object {
	var objects []runtime.Object
	for _, r := range m.layout {
		for _, name := range names {
			found, _ := r.store.ByIndex(byNode, name) // every store has that index
			for _, o := range found {
				objects = append(objects, o.(runtime.Object))
			}
		}
	}
	return objects
}

// Inventory returns the cached objects, which are not to be changed. It reads
// the custom resources and the GPU stack's ConfigMaps afresh, as they are few.
func (m *Mirror) Inventory(ctx context.Context) (*Inventory, error) {
	if err := m.Err(); err != nil {
		return nil, err
	}
	version, err := m.cluster.version(ctx)
	if err != nil {
		return nil, err
	}
	inventory := &Inventory{Source: m.cluster.name, Version: version}
	for _, r := range m.layout {
		inventory.add(r.reading())
	}
	for _, k := range inventoryKinds {
		if _, typed := m.cluster.clients[k.GroupVersion()]; !typed {
			custom, err := m.cluster.readKind(ctx, k, nil)
			if err != nil {
				return nil, err
			}
			inventory.add(custom)
		}
	}
	configMaps, err := m.cluster.readConfigMaps(ctx, inventory)
	inventory.add(configMaps)
	return inventory, err
}

func (r *reflection) reading() reading {
	read := reading{kind: r.Name}
	if err := r.err(); err != nil && !errors.Is(err, errAbsent) {
		read.unknown = err.Error()
	}
	keys := r.store.ListKeys()
	slices.Sort(keys)
	for _, key := range keys {
		if found, exists, _ := r.store.GetByKey(key); exists {
			read.objects = append(read.objects, found.(runtime.Object))
		}
	}
	return read
}
