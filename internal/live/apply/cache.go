package apply

import (
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A nodeCache is the cluster as the watches last showed it. It signals when a node needs another look. It may lag, so
// every write to a node follows a fresh read.
type nodeCache struct {
	// wakers has a channel for each target, which is signalled when that node changes.
	wakers map[string]chan struct{}
	// changes is signalled when a node, a pod, a ResourceSlice or a DaemonSet changes.
	changes chan struct{}

	mu         sync.Mutex
	nodes      map[string]*corev1.Node
	pods       byNode[*corev1.Pod]
	slices     byNode[*resourcev1.ResourceSlice]
	claims     map[types.NamespacedName]*resourcev1.ResourceClaim
	daemonSets map[types.NamespacedName]*appsv1.DaemonSet
	// dirty are the targets that changed since the scheduler last asked.
	dirty sets.Set[string]
	// unavailable are the gpuNodes that are cordoned or NotReady, and failed are those that a rollout has given up on.
	gpuNodes, unavailable, failed sets.Set[string]
	// cordoned are the nodes that a rollout has cordoned and not given up on.
	cordoned sets.Set[string]
	// stuck are the targets that this run cannot move.
	stuck     sets.Set[string]
	displaced displaced
}

func newNodeCache(targets []rollout.Target) *nodeCache {
	c := &nodeCache{
		wakers: map[string]chan struct{}{}, changes: make(chan struct{}, 1),
		nodes: map[string]*corev1.Node{}, pods: newByNode[*corev1.Pod](), slices: newByNode[*resourcev1.ResourceSlice](),
		claims: map[types.NamespacedName]*resourcev1.ResourceClaim{}, daemonSets: map[types.NamespacedName]*appsv1.DaemonSet{},
		dirty: sets.New[string](), gpuNodes: sets.New[string](), unavailable: sets.New[string](), failed: sets.New[string](),
		cordoned: sets.New[string](), stuck: sets.New[string](), displaced: displaced{},
	}
	for _, t := range targets {
		c.wakers[t.Node] = make(chan struct{}, 1)
		c.dirty.Insert(t.Node)
	}
	return c
}

func (c *nodeCache) follows(node string) bool { return c.wakers[node] != nil }

// Put stores an object that was added or changed.
func (c *nodeCache) Put(object runtime.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch o := object.(type) {
	case *corev1.Node:
		if !newer(c.nodes[o.Name], o) {
			c.nodes[o.Name] = o
			c.touch(o.Name)
		}
	case *corev1.Pod:
		c.noteMove(c.pods.get(o), o)
		oldNode := c.pods.remove(o)
		c.pods.put(o, o.Spec.NodeName)
		c.touch(oldNode, o.Spec.NodeName)
	case *resourcev1.ResourceSlice:
		oldNode := c.slices.remove(o)
		newNode := ptr.Deref(o.Spec.NodeName, "")
		c.slices.put(o, newNode)
		c.touch(oldNode, newNode)
	case *resourcev1.ResourceClaim:
		c.claims[nameOf(o)] = o
	case *appsv1.DaemonSet:
		earlier := c.daemonSets[nameOf(o)]
		c.daemonSets[nameOf(o)] = o
		c.noteDaemonSet(earlier, o)
	}
}

// Remove drops an object that was deleted.
func (c *nodeCache) Remove(object runtime.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch o := object.(type) {
	case *corev1.Node:
		delete(c.nodes, o.Name)
		c.touch(o.Name)
	case *corev1.Pod:
		c.noteMove(c.pods.get(o), nil)
		c.touch(c.pods.remove(o))
	case *resourcev1.ResourceSlice:
		c.touch(c.slices.remove(o))
	case *resourcev1.ResourceClaim:
		delete(c.claims, nameOf(o))
	case *appsv1.DaemonSet:
		delete(c.daemonSets, nameOf(o))
		c.noteDaemonSet(nil, o)
	}
}

// noteDaemonSet signals a change to ds. One that decides whether a driver pod is outdated concerns every target.
func (c *nodeCache) noteDaemonSet(earlier, ds *appsv1.DaemonSet) {
	same := earlier != nil && earlier.Generation == ds.Generation && rollout.AllUpdated(earlier) == rollout.AllUpdated(ds)
	if same || !nvidia.IsOperatorDriver(&ds.Spec.Template.Spec) {
		c.touch()
		return
	}
	c.touch(slices.Collect(maps.Keys(c.wakers))...)
}

func (c *nodeCache) noteMove(before, after *corev1.Pod) {
	c.displaced.note(before, after, before != nil && c.cordoned.Has(before.Spec.NodeName))
}

// wrote stores the reply to this run's own write, ahead of the watch. It does not bring back a node
// that the watch has since reported deleted.
func (c *nodeCache) wrote(n *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.nodes[n.Name]; cached != nil && newer(n, cached) {
		c.nodes[n.Name] = n
		c.touch(n.Name)
	}
}

// newer reports whether a has a later resourceVersion than b. It is false if they cannot be compared.
func newer(a, b *corev1.Node) bool {
	if a == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

func (c *nodeCache) touch(names ...string) {
	for _, name := range slices.Compact(names) {
		c.tally(name)
		if c.follows(name) {
			c.dirty.Insert(name)
			signal(c.wakers[name])
		}
	}
	signal(c.changes)
}

func (c *nodeCache) tally(name string) {
	c.gpuNodes.Delete(name)
	c.unavailable.Delete(name)
	c.failed.Delete(name)
	c.cordoned.Delete(name)
	n := c.nodes[name]
	if n == nil {
		return
	}
	journal, err := rollout.ReadJournal(n)
	if journal == nil && err == nil && !(&site.Node{Node: n, ResourceSlices: c.slices.on(name)}).HasGPU() {
		return
	}
	c.gpuNodes.Insert(name)
	// A node whose journal has a cordon counts even if someone has uncordoned it, because it will be cordoned again.
	if n.Spec.Unschedulable || !rollout.Ready(n) || journal.HasCordon() {
		c.unavailable.Insert(name)
	}
	if journal != nil && journal.Failure != nil && !journal.Joining() {
		c.failed.Insert(name)
	}
	if journal.HasCordon() && (journal.Failure == nil || journal.Failure.Retrying) {
		c.cordoned.Insert(name)
	}
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (c *nodeCache) observe(name string) rollout.Observed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.observeLocked(name)
}

func (c *nodeCache) observeLocked(name string) rollout.Observed {
	pods := c.pods.on(name)
	return rollout.Observed{
		Node: c.nodes[name], Pods: pods, Slices: c.slices.on(name), Claims: c.claimsOf(pods),
		DaemonSets: slices.Collect(maps.Values(c.daemonSets)), Now: time.Now(),
	}
}

// withCached adds cached ResourceClaims to a fresh read, which is safe because a claim's allocation never
// changes. It adds the DaemonSets too, after any that the read has.
func (c *nodeCache) withCached(o rollout.Observed) rollout.Observed {
	c.mu.Lock()
	defer c.mu.Unlock()
	o.Claims = append(o.Claims, c.claimsOf(o.Pods)...)
	o.DaemonSets = slices.AppendSeq(o.DaemonSets, maps.Values(c.daemonSets))
	return o
}

func (c *nodeCache) claimsOf(pods []*corev1.Pod) []*resourcev1.ResourceClaim {
	var claims []*resourcev1.ResourceClaim
	for _, p := range pods {
		for _, name := range rollout.ClaimNames(p) {
			if claim := c.claims[types.NamespacedName{Namespace: p.Namespace, Name: name}]; claim != nil {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

func (c *nodeCache) takeDirty() sets.Set[string] {
	c.mu.Lock()
	defer c.mu.Unlock()
	dirty := c.dirty
	c.dirty = sets.New[string]()
	return dirty
}

// census returns the number of GPU nodes, and the names of the unavailable and the failed ones.
func (c *nodeCache) census() (gpuNodes int, unavailable, failed sets.Set[string]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.gpuNodes), c.unavailable.Clone(), c.failed.Clone()
}

func (c *nodeCache) cordonedNodes() sets.Set[string] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cordoned.Clone()
}

func (c *nodeCache) setStuck(name string, stuck bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stuck {
		c.stuck.Insert(name)
	} else {
		c.stuck.Delete(name)
	}
}

// stranding says which pods a drain of the node would strand, or returns "". It blocks the watches meanwhile, so that a
// pod that is just being scheduled is counted once.
func (c *nodeCache) stranding(f *plan.Forecast, seen rollout.Observed, want rollout.Target) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	pods := c.displaced.pods(c.pods.on(""))
	return f.Stranding(seen, want, plan.ClusterState{Observe: c.observeLocked, Nodes: c.nodes, Stuck: c.stuck, Displaced: pods, Claims: c.claimsOf(pods)})
}

func (c *nodeCache) stack() []*appsv1.DaemonSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.daemonSets))
}

func nameOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}
