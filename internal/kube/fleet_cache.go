package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A FleetCache watches the nodes, their ResourceSlices, and what the GPU stack has installed. Unlike
// a Cache it watches all of that, so it makes no other request while nothing changes.
type FleetCache struct {
	cluster      *Cluster
	nodeChanged  func(name string)
	stackChanged func()

	mu        sync.RWMutex
	informers map[Kind]*informer
}

var (
	watchedSlices = gpuSlices.where(gpuSliceSelector)
	configMaps    = KindOf(site.KindConfigMap, corev1.SchemeGroupVersion, "configmaps")
)

// NewFleetCache returns a FleetCache that is empty until Stack is called. The two functions are called from several goroutines.
func (c *Cluster) NewFleetCache(nodeChanged func(name string), stackChanged func()) *FleetCache {
	return &FleetCache{cluster: c, nodeChanged: nodeChanged, stackChanged: stackChanged, informers: map[Kind]*informer{}}
}

// Stack returns the objects that are neither nodes nor ResourceSlices, which the caller must not change. It starts the watches
// that are missing, which last until ctx ends: a kind may have been installed, or a ConfigMap named. Calls must not overlap.
func (f *FleetCache) Stack(ctx context.Context) (*Inventory, error) {
	inventory := &Inventory{Source: f.cluster.name}
	kinds := []Kind{systemNamespace, daemonSets, KindOf(site.KindDeviceClass, resourcev1.SchemeGroupVersion, "deviceclasses")}
	kinds = append(kinds, only(inventoryKinds, func(k Kind) bool { return k.Group == nvidiaGroup })...)
	for _, k := range append(kinds, watchedSlices, nodes) {
		read, err := f.read(ctx, k)
		if err != nil {
			return nil, fmt.Errorf("watching %s: %w", k.Resource, err)
		}
		inventory.add(read)
	}
	read, err := f.readConfigMaps(ctx, inventory)
	inventory.add(read)
	return inventory, err
}

func (f *FleetCache) readConfigMaps(ctx context.Context, inventory *Inventory) (kindRead, error) {
	all := kindRead{kind: configMaps.Name}
	named, noNamespace := namedConfigMaps(inventory.Objects)
	if noNamespace {
		all.unknown = "the ClusterPolicy names some, and does not yet say in which namespace"
	}
	var wanted []Kind
	for _, name := range named {
		wanted = append(wanted, configMaps.named(name))
		read, err := f.read(ctx, configMaps.named(name))
		if apierrors.IsForbidden(err) {
			all.unknown = err.Error()
		} else if err != nil {
			return all, fmt.Errorf("watching ConfigMap %s: %w", name, err)
		}
		all.objects = append(all.objects, read.objects...)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for k, i := range f.informers {
		if k.Name == configMaps.Name && !slices.Contains(wanted, k) {
			i.stop()
			delete(f.informers, k)
		}
	}
	return all, nil
}

// read returns a kind's objects, unless they are those of nodes. A kind that the cluster lacks is left without an informer, which would keep asking.
func (f *FleetCache) read(ctx context.Context, k Kind) (kindRead, error) {
	i := f.informer(k)
	if i == nil {
		var err error
		i, err = f.start(ctx, k)
		if apierrors.IsNotFound(err) {
			return kindRead{kind: k.Name, unknown: f.cluster.whyUnknown(ctx, k, err)}, nil
		}
		if err != nil {
			return kindRead{}, err
		}
	}
	if k == nodes || k == watchedSlices {
		return kindRead{kind: k.Name}, nil
	}
	return kindRead{kind: k.Name, objects: i.sorted()}, nil
}

func (f *FleetCache) informer(k Kind) *informer {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.informers[k]
}

func (f *FleetCache) start(ctx context.Context, k Kind) (*informer, error) {
	resources := &resourceTable{lists: internTable[corev1.NodeStatus]{}}
	var labels LabelTable
	keep := func(o runtime.Object) runtime.Object {
		o.GetObjectKind().SetGroupVersionKind(k.GroupVersion().WithKind(k.Name))
		o = trimWithProblem(o)
		if n, isNode := o.(*corev1.Node); isNode {
			resources.share(n)
			return newCachedNode(n, &labels)
		}
		return o
	}
	i := f.cluster.inform(ctx, k, keep, cache.ResourceEventHandlerFuncs{
		AddFunc: f.changed, DeleteFunc: f.changed,
		UpdateFunc: func(before, after any) {
			if !sameForFleet(before.(metav1.Object), after.(metav1.Object)) {
				f.changed(after)
			}
		},
	}, func() {})
	// The handler's callers look their objects up at once.
	f.mu.Lock()
	f.informers[k] = i
	f.mu.Unlock()
	err := i.await(ctx)
	if err != nil {
		i.stop()
		f.mu.Lock()
		delete(f.informers, k)
		f.mu.Unlock()
	}
	return i, err
}

func (f *FleetCache) changed(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	if name := NodeOf(object); name != "" {
		f.nodeChanged(name)
	} else {
		f.stackChanged()
	}
}

// sameForFleet reports whether an update is only to a status that says nothing of what is installed.
func sameForFleet(before, after metav1.Object) bool {
	switch a := before.(type) {
	case *cachedNode:
		return a.ResourceVersion == after.GetResourceVersion()
	case *unstructured.Unstructured:
		b := after.(*unstructured.Unstructured)
		return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && maps.Equal(a.GetLabels(), b.GetLabels()) &&
			text(a, "status", "namespace") == text(b, "status", "namespace")
	}
	return sameForFit(before, after)
}

// Err says why the FleetCache may be behind the cluster, or returns nil.
func (f *FleetCache) Err() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, i := range f.informers {
		if last := i.last.Load(); last != nil && last.err != nil && !apierrors.IsNotFound(last.err) {
			return fmt.Errorf("watching %s: %w", i.Resource, last.err)
		}
	}
	return nil
}

// NodeNames returns the names of all nodes.
func (f *FleetCache) NodeNames() []string {
	if i := f.informer(nodes); i != nil {
		return i.store.ListKeys()
	}
	return nil
}

// Node returns a node, or nil. The caller must not change it.
func (f *FleetCache) Node(name string) *corev1.Node {
	if found := onNode[*cachedNode](f.informer(nodes), name); len(found) > 0 {
		return found[0].whole()
	}
	return nil
}

// Joins is rollout.Joins of a node, and is false if there is none.
func (f *FleetCache) Joins(name string) bool {
	found := onNode[*cachedNode](f.informer(nodes), name)
	return len(found) > 0 && found[0].joins
}

// A cachedNode has its labels apart, unless it joins: such a node is read far more often than it changes.
type cachedNode struct {
	*corev1.Node
	joins  bool
	labels SharedLabels
}

func newCachedNode(n *corev1.Node, table *LabelTable) *cachedNode {
	c := &cachedNode{Node: n, joins: rollout.Joins(n)}
	if !c.joins {
		c.labels = table.Share(n.Labels)
		n.Labels = nil
	}
	return c
}

func (c *cachedNode) whole() *corev1.Node {
	if c.joins {
		return c.Node
	}
	n := *c.Node
	n.Labels = c.labels.Map()
	return &n
}

// Slices returns a node's ResourceSlices of GPUs, by name. The caller must not change them.
func (f *FleetCache) Slices(node string) []*resourcev1.ResourceSlice {
	found := onNode[*resourcev1.ResourceSlice](f.informer(watchedSlices), node)
	slices.SortFunc(found, func(a, b *resourcev1.ResourceSlice) int { return strings.Compare(a.Name, b.Name) })
	return found
}

func onNode[T runtime.Object](i *informer, node string) []T {
	if i == nil {
		return nil
	}
	found, _ := i.store.ByIndex(byNode, node) // Every store has this index.
	all := make([]T, len(found))
	for at, o := range found {
		all[at] = o.(T)
	}
	return all
}
