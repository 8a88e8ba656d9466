package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A Drain is what draining one node alone would do.
type Drain struct {
	Evict []*corev1.Pod
	// Blockers say, by pod, why the drain would wait or be refused. Each completes "a pod that".
	Blockers map[*corev1.Pod]string
}

// Drains returns the Drain of each node of a cluster, whether or not anything calls for it.
func Drains(observed *allocation.Allocation, opts Options) map[string]Drain {
	p := newPlanner(observed, opts)
	budgets, index := coverages(observed.Site.Cluster.PDBs)
	drains := map[string]Drain{}
	for name := range p.nodes {
		list := p.observe(name).DrainList(rollout.Target{}, opts.Options)
		d := Drain{Evict: list.Evict, Blockers: map[*corev1.Pod]string{}}
		for _, pod := range list.Evict {
			index.cover(pod)
		}
		for _, pod := range list.Await {
			d.Blockers[pod] = "asks not to be evicted"
		}
		for _, f := range list.FlagsNeeded {
			d.Blockers[f.Pod] = "is evicted only with " + f.Flag
		}
		drains[name] = d
	}
	for _, c := range budgets {
		why, pods := c.blocks(nil)
		for _, pod := range pods {
			drains[pod.Spec.NodeName].Blockers[pod] = fmt.Sprintf("has a PodDisruptionBudget which %s", why)
		}
	}
	return drains
}
