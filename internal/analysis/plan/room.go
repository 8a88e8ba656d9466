package plan

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// noRoom says why the pods that pack returns are stranded.
func (f *Forecast) noRoom() string {
	const full = "the nodes that could take them are full, cordoned or NotReady"
	if f.hasAutoscaler {
		return full + ", and no NodePool or node group is sure to add one within its limits"
	}
	return full
}

// A packing looks for room for evicted pods, beside the pods that stay.
type packing struct {
	*Forecast
	now ClusterState
	// draining are the nodes whose pods leave.
	draining sets.Set[string]
	hosts    map[string]*host
	growths  map[*site.NodeTemplate]*growth
	// tries is how many more placements the search may attempt.
	tries int
}

// A mover is an evictee with the nodes that it could move to.
type mover struct {
	*evictee
	// nodes are those that suit the pod, whether or not they have room. choices counts them.
	nodes   [][]string
	choices int
	// newNodes returns those that templates create for it. It is costly, and most pods have room without them.
	newNodes func() [][]fit.NewNode
	// gpus is how many devices the pod asks for.
	gpus int64
}

// maxTries bounds the search to a fraction of a second, since bin packing is NP-hard.
const maxTries = 500_000

// pack returns the pods for which it finds no room. The scheduler may do worse, because
// it places one pod at a time, so apply checks again before each cordon.
func (f *Forecast) pack(evicted []*evictee, draining sets.Set[string], now ClusterState) []*evictee {
	movers := f.moversOf(evicted)
	fresh := func() *packing {
		return &packing{Forecast: f, now: now, draining: draining, hosts: map[string]*host{}, growths: map[*site.NodeTemplate]*growth{}, tries: maxTries}
	}
	unplaced := fresh().firstFit(movers)
	if len(unplaced) > 0 && fresh().search(movers) {
		return nil
	}
	return unplaced
}

// moversOf sorts the pods: those with the fewest nodes to choose from first, and among them the largest.
func (f *Forecast) moversOf(evicted []*evictee) []*mover {
	movers := make([]*mover, len(evicted))
	for i, e := range evicted {
		m := &mover{evictee: e, nodes: e.cluster.Hosts(e.pod.Namespace, e.specWithVolumes)}
		m.newNodes = sync.OnceValue(func() [][]fit.NewNode { return f.newNodesFor(e) })
		for _, identical := range m.nodes {
			m.choices += len(identical)
		}
		for _, a := range e.footprint.Asks {
			if strings.Contains(a.Names[0], "/") {
				m.gpus += a.Amount
			}
		}
		movers[i] = m
	}
	slices.SortStableFunc(movers, func(a, b *mover) int { return cmp.Or(cmp.Compare(a.choices, b.choices), cmp.Compare(b.gpus, a.gpus)) })
	return movers
}

// firstFit lets each pod return to its own node if it can, and gives the others the first node with room.
func (k *packing) firstFit(movers []*mover) (unplaced []*evictee) {
	var displaced []*mover
	for _, m := range movers {
		home := m.pod.Spec.NodeName
		suits := home != "" && slices.ContainsFunc(m.nodes, func(identical []string) bool { return slices.Contains(identical, home) })
		if !suits || !k.host(home).admit(m.footprint) {
			displaced = append(displaced, m)
		}
	}
	for _, m := range displaced {
		if !k.place(m) {
			unplaced = append(unplaced, m.evictee)
		}
	}
	return unplaced
}

func (k *packing) place(m *mover) bool {
	for h := range k.candidates(m) {
		if h.admit(m.footprint) {
			return true
		}
	}
	return false
}

// search reports whether it found room for all the pods, by backtracking.
func (k *packing) search(movers []*mover) bool {
	if len(movers) == 0 {
		return true
	}
	m := movers[0]
	for h := range k.candidates(m) {
		k.tries--
		if k.tries < 0 {
			return false
		}
		if !h.admit(m.footprint) {
			continue
		}
		if k.search(movers[1:]) {
			return true
		}
		h.dismissLast()
	}
	return false
}

func (k *packing) candidates(m *mover) iter.Seq[*host] {
	return func(yield func(*host) bool) {
		for _, identical := range m.nodes {
			for _, name := range identical {
				h := k.host(name)
				if (name == m.pod.Spec.NodeName || h.accepts(m.pod)) && !yield(h) {
					return
				}
			}
		}
		k.newHosts(m, yield)
	}
}

// host returns the room on a node. It observes the node lazily, when a pod is first offered to it.
func (k *packing) host(name string) *host {
	if k.hosts[name] == nil {
		k.hosts[name] = k.newHost(name)
	}
	return k.hosts[name]
}

func (k *packing) newHost(name string) *host {
	future := k.nodes[name]
	if name == "" || future.autoscaled {
		return &host{}
	}
	seen := k.now.Observe(name)
	if seen.Node == nil {
		return &host{closed: true}
	}
	target, drained := k.drained[name]
	h := &host{
		closed: outOfService(seen.Node, drained) || drained && k.now.Stuck.Has(name),
		room:   roomOn(seen, future.group, drained, k.slicesRead),
	}
	expected := slices.Concat(future.taints, poolTaints(seen.Node))
	for _, taint := range seen.Node.Spec.Taints {
		if !autoscaler.IsTransient(taint) && !slices.ContainsFunc(expected, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			h.newTaints = append(h.newTaints, taint)
		}
	}

	var leaving []*corev1.Pod
	if drained && k.draining.Has(name) {
		in := seen.PodsToDrain(target, k.opts)
		leaving = slices.Concat(in.Evict, in.Await)
	}
	k.keepPods(h, seen, leaving)
	return h
}

// keepPods takes the pods that stay on a node out of its room.
func (k *packing) keepPods(h *host, seen rollout.Observed, leaving []*corev1.Pod) {
	counted := sets.New[types.NamespacedName]()
	for _, p := range seen.Pods {
		if site.Finished(p) || p.DeletionTimestamp != nil || slices.Contains(leaving, p) {
			continue
		}
		claims := k.claimsOf(p, seen.Claims)
		for i := range claims {
			claims[i].next = cmp.Or(claims[i].current, claims[i].next)
		}
		h.room.Keep(k.footprint(p, claims, counted))
	}
}
