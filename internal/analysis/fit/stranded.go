package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Strands says why each of a cluster's own workloads can never run on c, or gives "" if it can, or could not before either.
func (c *Cluster) Strands(before *Cluster, stored []site.Workload) []string {
	workloads := slices.Clone(stored)
	for i := range workloads {
		workloads[i].Problems = nil // The API server has accepted them.
	}
	whys := make([]string, len(workloads))
	var earlier []Verdict
	for i, v := range c.evaluateQueued(workloads) {
		w := &workloads[i]
		if v.queueUnseen {
			// Such a queue may open any node. That is no reason to keep quiet about the nodes that the workload names itself.
			if alone := c.evaluateWorkload(w, nil); !alone.Fits && before.evaluateWorkload(w, nil).Fits {
				whys[i] = alone.Explain() + ". Its queue, which the input does not show in full, may open other nodes"
			}
		}
		if v.Fits {
			continue
		}
		if earlier == nil {
			earlier = before.evaluateQueued(workloads)
		}
		if earlier[i].Fits {
			whys[i] = v.Explain()
		}
	}
	return whys
}

// UnderSchedulerOf returns a Cluster that follows the rules of a stored pod's scheduler, as far as they are known.
func (c *Cluster) UnderSchedulerOf(pod *corev1.Pod) *Cluster {
	w := workloadOf(pod)
	evaluator, _ := c.forPodOf(&w, nil) // A pod that is stored was not refused.
	return evaluator
}
