package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Cache follows what decides whether a pod could ever run. It holds no pods.
type Cache struct {
	cluster *Cluster
	// inventoried are the kinds of an Inventory. Claims change too often for that, and are looked up.
	inventoried       []*informer
	claims, templates *informer
}

// ErrNotListed is a Mirror's only trouble while it starts.
var ErrNotListed = errors.New("not listed yet")

// NewCache starts to follow the cluster, until ctx ends. It calls changed, from
// several goroutines, whenever Inventory or Err may have a different answer:
// with a node's name if only what Nodes returns for it differs, and otherwise with "".
func (c *Cluster) NewCache(ctx context.Context, changed func(node string)) *Cache {
	m := &Cache{cluster: c}
	for _, k := range []Kind{
		nodes, daemonSets, gpuSlices.where(sliceOfGPUs),
		KindOf(site.KindDeviceClass, resourcev1.SchemeGroupVersion, "deviceclasses"),
		KindOf(site.KindResourceQuota, corev1.SchemeGroupVersion, "resourcequotas"),
	} {
		m.inventoried = append(m.inventoried, c.follow(ctx, k, changed, onRelevantChange(changed)))
	}
	m.claims = c.follow(ctx, claims, changed, cache.ResourceEventHandlerFuncs{})
	m.templates = c.follow(ctx, KindOf(site.KindResourceClaimTemplate, resourcev1.SchemeGroupVersion, "resourceclaimtemplates"), changed, cache.ResourceEventHandlerFuncs{})
	return m
}

func (c *Cluster) follow(ctx context.Context, k Kind, changed func(node string), handler cache.ResourceEventHandler) *informer {
	i := c.inform(ctx, k, cached, handler, func() { changed("") })
	go func() {
		select {
		case <-i.filled:
			changed("")
		case <-ctx.Done():
		}
	}()
	return i
}

// err returns nil while the kind is listed and watched.
func (i *informer) err() error {
	last := i.last.Load()
	if last == nil {
		return ErrNotListed
	}
	if last.err != nil {
		return last.err
	}
	select {
	case <-i.filled:
		return nil
	default:
		return ErrNotListed
	}
}

// Err says why the Mirror may be behind the cluster, or returns nil.
func (m *Cache) Err() error {
	for _, r := range append(slices.Clone(m.inventoried), m.claims, m.templates) {
		if err := r.err(); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", r.Resource, err)
		}
	}
	return nil
}

// Claim returns what a ResourceClaim or a ResourceClaimTemplate asks for, or nil.
func (m *Cache) Claim(kind, namespace, name string) *resourcev1.ResourceClaimSpec {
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
func (m *Cache) Nodes(names []string) []runtime.Object {
	var objects []runtime.Object
	for _, r := range m.inventoried {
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
func (m *Cache) Inventory(ctx context.Context) (*Inventory, error) {
	if err := m.Err(); err != nil {
		return nil, err
	}
	version, err := m.cluster.version(ctx)
	if err != nil {
		return nil, err
	}
	inventory := &Inventory{Source: m.cluster.name, Version: version}
	for _, r := range m.inventoried {
		inventory.add(m.reading(ctx, r))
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

func (m *Cache) reading(ctx context.Context, r *informer) kindRead {
	read := kindRead{kind: r.Name}
	if err := r.err(); err != nil {
		read.unknown = m.cluster.whyUnknown(ctx, r.Kind, err)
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
