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

// A Cache watches the objects that decide whether a pod could ever run. It contains no pods.
type Cache struct {
	cluster *Cluster
	// inventoried are the kinds that go into an Inventory. ResourceClaims change too often, so Claim looks them up singly.
	inventoried       []*informer
	claims, templates *informer
}

// ErrNotListed is the error of a Cache that is still waiting for its first lists.
var ErrNotListed = errors.New("not listed yet")

// NewCache watches the cluster until ctx ends. It calls changed, from several goroutines, whenever the result of Inventory or
// Err may have changed. The argument is a node's name if only that node or its ResourceSlices changed, and otherwise "".
func (c *Cluster) NewCache(ctx context.Context, changed func(node string)) *Cache {
	watched := &Cache{cluster: c}
	for _, k := range []Kind{
		nodes, daemonSets, gpuSlices.where(gpuSliceSelector),
		KindOf(site.KindDeviceClass, resourcev1.SchemeGroupVersion, "deviceclasses"),
		KindOf(site.KindResourceQuota, corev1.SchemeGroupVersion, "resourcequotas"),
	} {
		watched.inventoried = append(watched.inventoried, c.follow(ctx, k, changed, onRelevantChange(changed)))
	}
	watched.claims = c.follow(ctx, claims, changed, cache.ResourceEventHandlerFuncs{})
	templates := KindOf(site.KindResourceClaimTemplate, resourcev1.SchemeGroupVersion, "resourceclaimtemplates")
	watched.templates = c.follow(ctx, templates, changed, cache.ResourceEventHandlerFuncs{})
	return watched
}

func (c *Cluster) follow(ctx context.Context, k Kind, changed func(node string), handler cache.ResourceEventHandler) *informer {
	i := c.inform(ctx, k, trimForCache, handler, func() { changed("") })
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

// Err says why the Cache may be behind the cluster, or returns nil.
func (c *Cache) Err() error {
	for _, inf := range append(slices.Clone(c.inventoried), c.claims, c.templates) {
		if err := inf.err(); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", inf.Resource, err)
		}
	}
	return nil
}

// Claim returns the spec of a ResourceClaim or a ResourceClaimTemplate, or nil if there is none of that name.
func (c *Cache) Claim(kind, namespace, name string) *resourcev1.ResourceClaimSpec {
	from := c.claims
	if kind == c.templates.Name {
		from = c.templates
	}
	found, _, _ := from.store.GetByKey(namespace + "/" + name) // An in-memory store never fails.
	switch o := found.(type) {
	case *resourcev1.ResourceClaim:
		return &o.Spec
	case *resourcev1.ResourceClaimTemplate:
		return &o.Spec.Spec
	}
	return nil
}

// Nodes returns the named nodes that exist, and their ResourceSlices. The caller must not change them.
func (c *Cache) Nodes(names []string) []runtime.Object {
	var objects []runtime.Object
	for _, inf := range c.inventoried {
		for _, name := range names {
			found, _ := inf.store.ByIndex(byNode, name) // Every store has this index.
			for _, o := range found {
				objects = append(objects, o.(runtime.Object))
			}
		}
	}
	return objects
}

// Inventory returns the cached objects, which the caller must not change. It reads the custom resources and the GPU
// stack's ConfigMaps from the API server each time, as there are few.
func (c *Cache) Inventory(ctx context.Context) (*Inventory, error) {
	if err := c.Err(); err != nil {
		return nil, err
	}
	version, err := c.cluster.version(ctx)
	if err != nil {
		return nil, err
	}
	inventory := &Inventory{Source: c.cluster.name, Version: version}
	for _, inf := range c.inventoried {
		inventory.add(c.contents(ctx, inf))
	}
	for _, k := range inventoryKinds {
		if _, typed := c.cluster.clients[k.GroupVersion()]; !typed {
			custom, err := c.cluster.readKind(ctx, k, nil)
			if err != nil {
				return nil, err
			}
			inventory.add(custom)
		}
	}
	customs, err := c.cluster.readCustomKinds(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, custom := range customs {
		inventory.add(custom)
	}
	c.cluster.addKueueSettings(ctx, inventory)
	configMaps, err := c.cluster.readConfigMaps(ctx, inventory)
	inventory.add(configMaps)
	return inventory, err
}

func (c *Cache) contents(ctx context.Context, inf *informer) kindRead {
	read := kindRead{kind: inf.Name}
	if err := inf.err(); err != nil {
		read.unknown = c.cluster.whyUnknown(ctx, inf.Kind, err)
	}
	read.objects = inf.sorted()
	return read
}

// sorted returns the cached objects by namespace and name.
func (i *informer) sorted() []runtime.Object {
	var objects []runtime.Object
	keys := i.store.ListKeys()
	slices.Sort(keys)
	for _, key := range keys {
		if found, exists, _ := i.store.GetByKey(key); exists {
			objects = append(objects, found.(runtime.Object))
		}
	}
	return objects
}
