package apply

import (
	"maps"
	"slices"
	"sync"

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
)

// A nodeCache is the cluster as its watches last showed it. It says when to look
// at a node. No node is written on its word alone, as it may lag.
type nodeCache struct {
	// wakers has a channel for each target, which holds a token once the node changes.
	wakers map[string]chan struct{}
	// changes holds a token once anything changes.
	changes chan struct{}

	mu         sync.Mutex
	nodes      map[string]*corev1.Node
	pods       byNode[*corev1.Pod]
	slices     byNode[*resourcev1.ResourceSlice]
	claims     map[types.NamespacedName]*resourcev1.ResourceClaim
	daemonSets map[types.NamespacedName]*appsv1.DaemonSet
	// dirty are the targets that changed since the scheduler last asked.
	dirty sets.Set[string]
	// Of the gpuNodes, unavailable are cordoned or NotReady, and failed were given up on by some run.
	gpuNodes, unavailable, failed sets.Set[string]
	// held are the nodes that a rollout has cordoned and not given up on.
	held sets.Set[string]
	// stuck are the targets that this run cannot move.
	stuck     sets.Set[string]
	displaced displaced
}

func newNodeCache(targets []rollout.Target) *nodeCache {
	m := &nodeCache{
		wakers: map[string]chan struct{}{}, changes: make(chan struct{}, 1),
		nodes: map[string]*corev1.Node{}, pods: newByNode[*corev1.Pod](), slices: newByNode[*resourcev1.ResourceSlice](),
		claims: map[types.NamespacedName]*resourcev1.ResourceClaim{}, daemonSets: map[types.NamespacedName]*appsv1.DaemonSet{},
		dirty: sets.New[string](), gpuNodes: sets.New[string](), unavailable: sets.New[string](), failed: sets.New[string](),
		held: sets.New[string](), stuck: sets.New[string](), displaced: displaced{},
	}
	for _, t := range targets {
		m.wakers[t.Node] = make(chan struct{}, 1)
		m.dirty.Insert(t.Node)
	}
	return m
}

func (m *nodeCache) follows(node string) bool { return m.wakers[node] != nil }

// Put takes an object that was added or changed.
func (m *nodeCache) Put(object runtime.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch o := object.(type) {
	case *corev1.Node:
		if !newer(m.nodes[o.Name], o) {
			m.nodes[o.Name] = o
			m.touch(o.Name)
		}
	case *corev1.Pod:
		m.noteMove(m.pods.namesake(o), o)
		m.touch(m.pods.remove(o), m.pods.put(o, o.Spec.NodeName))
	case *resourcev1.ResourceSlice:
		m.touch(m.slices.remove(o), m.slices.put(o, ptr.Deref(o.Spec.NodeName, "")))
	case *resourcev1.ResourceClaim:
		m.claims[nameOf(o)] = o
	case *appsv1.DaemonSet:
		m.daemonSets[nameOf(o)] = o
		m.touch()
	}
}

// Remove takes an object that was deleted.
func (m *nodeCache) Remove(object runtime.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch o := object.(type) {
	case *corev1.Node:
		delete(m.nodes, o.Name)
		m.touch(o.Name)
	case *corev1.Pod:
		m.noteMove(m.pods.namesake(o), nil)
		m.touch(m.pods.remove(o))
	case *resourcev1.ResourceSlice:
		m.touch(m.slices.remove(o))
	case *resourcev1.ResourceClaim:
		delete(m.claims, nameOf(o))
	case *appsv1.DaemonSet:
		delete(m.daemonSets, nameOf(o))
		m.touch()
	}
}

func (m *nodeCache) noteMove(before, after *corev1.Pod) {
	m.displaced.note(before, after, before != nil && m.held.Has(before.Spec.NodeName))
}

// wrote takes the reply to our own write, ahead of the watch. It brings back no
// node that the watch has meanwhile seen go.
func (m *nodeCache) wrote(n *corev1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held := m.nodes[n.Name]; held != nil && newer(n, held) {
		m.nodes[n.Name] = n
		m.touch(n.Name)
	}
}

// newer is false where the versions cannot be compared.
func newer(a, b *corev1.Node) bool {
	if a == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

func (m *nodeCache) touch(names ...string) {
	for _, name := range slices.Compact(names) {
		m.tally(name)
		if m.follows(name) {
			m.dirty.Insert(name)
			signal(m.wakers[name])
		}
	}
	signal(m.changes)
}

func (m *nodeCache) tally(name string) {
	m.gpuNodes.Delete(name)
	m.unavailable.Delete(name)
	m.failed.Delete(name)
	m.held.Delete(name)
	n := m.nodes[name]
	if n == nil {
		return
	}
	journal, err := rollout.ReadJournal(n)
	if journal == nil && err == nil && !(&site.Node{Node: n, Slices: m.slices.on(name)}).HasGPU() {
		return
	}
	m.gpuNodes.Insert(name)
	// A node that we hold counts even if someone has lifted its cordon, which will be put back.
	if n.Spec.Unschedulable || !rollout.Ready(n) || journal.HasCordon() {
		m.unavailable.Insert(name)
	}
	if journal != nil && journal.Failure != nil {
		m.failed.Insert(name)
	}
	if journal.HasCordon() && (journal.Failure == nil || journal.Failure.Retrying) {
		m.held.Insert(name)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (m *nodeCache) observe(name string) rollout.Observed {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.observeLocked(name)
}

func (m *nodeCache) observeLocked(name string) rollout.Observed {
	pods := m.pods.on(name)
	return rollout.Observed{Node: m.nodes[name], Pods: pods, Slices: m.slices.on(name), Claims: m.claimsOf(pods)}
}

// withClaims serves fresh reads: what a claim was allocated never changes.
func (m *nodeCache) withClaims(o rollout.Observed) rollout.Observed {
	m.mu.Lock()
	defer m.mu.Unlock()
	o.Claims = append(o.Claims, m.claimsOf(o.Pods)...)
	return o
}

func (m *nodeCache) claimsOf(pods []*corev1.Pod) []*resourcev1.ResourceClaim {
	var claims []*resourcev1.ResourceClaim
	for _, p := range pods {
		for _, name := range rollout.ClaimNames(p) {
			if c := m.claims[types.NamespacedName{Namespace: p.Namespace, Name: name}]; c != nil {
				claims = append(claims, c)
			}
		}
	}
	return claims
}

func (m *nodeCache) takeDirty() sets.Set[string] {
	m.mu.Lock()
	defer m.mu.Unlock()
	dirty := m.dirty
	m.dirty = sets.New[string]()
	return dirty
}

// census returns the number of GPU nodes, and those that are unavailable and that failed.
func (m *nodeCache) census() (gpuNodes int, unavailable, failed sets.Set[string]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.gpuNodes), m.unavailable.Clone(), m.failed.Clone()
}

func (m *nodeCache) cordonedNodes() sets.Set[string] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.held.Clone()
}

func (m *nodeCache) setStuck(name string, stuck bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if stuck {
		m.stuck.Insert(name)
	} else {
		m.stuck.Delete(name)
	}
}

// stranding holds the watches back while it asks, so that a pod that is just being scheduled counts once.
func (m *nodeCache) stranding(f *plan.Forecast, seen rollout.Observed, want rollout.Target) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	pods := m.displaced.pods(m.pods.on(""))
	return f.Stranding(seen, want, plan.Moment{Observe: m.observeLocked, Stuck: m.stuck, Displaced: pods, Claims: m.claimsOf(pods)})
}

func (m *nodeCache) stack() []*appsv1.DaemonSet {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.daemonSets))
}

func nameOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}
