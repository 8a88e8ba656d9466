package plan

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A ClusterState is the state of the rest of the cluster just before one node is drained.
type ClusterState struct {
	// Observe returns the current state of any node. It may lag behind the API server.
	Observe func(node string) rollout.Observed
	// Nodes are all the nodes by name, with those that have joined since the plan was made. It is nil for the plan's own.
	Nodes map[string]*corev1.Node
	// Stuck are the nodes that the rollout has given up on, or skipped.
	Stuck sets.Set[string]
	// Displaced are the evicted pods whose replacements have no node yet. Claims are their ResourceClaims.
	Displaced []*corev1.Pod
	Claims    []*resourcev1.ResourceClaim
}

// with returns the ClusterState with a fresher observation of one node.
func (now ClusterState) with(seen rollout.Observed) ClusterState {
	lagging := now.Observe
	now.Observe = func(node string) rollout.Observed {
		if node == seen.Node.Name {
			return seen
		}
		return lagging(node)
	}
	now.Displaced = slices.Clone(now.Displaced)
	known := lagging(seen.Node.Name).Pods
	for _, p := range seen.Pods {
		arrived := !slices.ContainsFunc(known, func(k *corev1.Pod) bool { return k.UID == p.UID })
		i := slices.IndexFunc(now.Displaced, func(d *corev1.Pod) bool { return WorkloadOf(d) == WorkloadOf(p) })
		if arrived && i >= 0 {
			now.Displaced = slices.Delete(now.Displaced, i, i+1)
		}
	}
	return now
}

// WorkloadOf names the workload that replaces a pod, or returns "". The name stays the same
// if the controller is recreated, or if a Deployment moves to a new ReplicaSet.
func WorkloadOf(p *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(p)
	if owner == nil {
		return ""
	}
	name := strings.TrimSuffix(owner.Name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	return owner.Kind + " " + p.Namespace + "/" + name
}

// Stranding says which pods a drain of the node would strand, and why, or returns "".
func (f *Forecast) Stranding(seen rollout.Observed, want rollout.Target, now ClusterState) string {
	own := f.evictees(seen, want)
	var stranded []*evictee
	var why string
	for _, e := range own {
		if reason := e.whyUnschedulable(); reason != "" {
			stranded = append(stranded, e)
			why = reason
		}
	}
	if len(stranded) == 0 {
		stranded = f.crowdedOut(needingRoom(own), seen, now.with(seen))
		why = f.noRoom()
	}
	if len(stranded) == 0 {
		return ""
	}
	pods, _ := podsAndNodes(stranded)
	return fmt.Sprintf("%s would be stranded: %s. Afterwards: %s. Give them somewhere to go, or pass --allow-stranded",
		diag.Count(len(pods), "pod"), diag.List(pods), why)
}

// crowdedOut returns those of a node's pods for which no room is left.
func (f *Forecast) crowdedOut(own []*evictee, seen rollout.Observed, now ClusterState) []*evictee {
	if len(own) == 0 {
		return nil
	}
	this := sets.New(seen.Node.Name)
	draining := seen.Draining.Union(this)
	others := slices.Concat(f.displaced(now), f.evicteesOf(draining.Difference(this), now))
	if len(f.pack(slices.Concat(others, own), draining, now)) == 0 {
		return nil
	}
	// A pod that has already lost its room to a new pod must not count against the room of this node's pods.
	elsewhere := now
	elsewhere.Stuck = now.Stuck.Union(this)
	roomless := f.pack(others, draining, elsewhere)
	others = slices.DeleteFunc(others, func(e *evictee) bool { return slices.Contains(roomless, e) })
	unplaced := f.pack(slices.Concat(others, own), draining, now)
	if len(unplaced) == 0 {
		return nil
	}
	// The plan may rely on room that frees up when later nodes are drained.
	later := f.stillToDrain(now).Difference(draining)
	if len(later) > 0 && len(f.pack(slices.Concat(others, own, f.evicteesOf(later, now)), draining.Union(later), now)) == 0 {
		return nil
	}
	named := slices.DeleteFunc(slices.Clone(own), func(e *evictee) bool { return !slices.Contains(unplaced, e) })
	if len(named) == 0 {
		return own // They would take the room of pods that leave before them.
	}
	return named
}

// stillToDrain returns the nodes that the rollout has yet to drain.
func (f *Forecast) stillToDrain(now ClusterState) sets.Set[string] {
	nodes := sets.New[string]()
	for name, target := range f.drained {
		seen := now.Observe(name)
		if seen.Node != nil && !now.Stuck.Has(name) && !seen.Settled(target) {
			nodes.Insert(name)
		}
	}
	return nodes
}

// evicteesOf returns the pods of those nodes that will need room.
func (f *Forecast) evicteesOf(nodes sets.Set[string], now ClusterState) []*evictee {
	var all []*evictee
	for _, name := range sets.List(nodes) {
		target, drained := f.drained[name]
		seen := now.Observe(name)
		if drained && seen.Node != nil {
			all = append(all, f.evictees(seen, target)...)
		}
	}
	return needingRoom(all)
}

func (f *Forecast) displaced(now ClusterState) []*evictee {
	var all []*evictee
	counted := sets.New[types.NamespacedName]()
	for _, p := range now.Displaced {
		all = append(all, f.evictee(p, rollout.Observed{Claims: now.Claims}, counted))
	}
	return needingRoom(all)
}
