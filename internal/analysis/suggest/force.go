package suggest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// hasOnlyBarePods reports whether pods hold GPUs, and none of them has a controller. Sparing such pods then
// rules out every busy node, so the search counts them as evictable. apply still evicts none without --force.
func hasOnlyBarePods(usage *capacity.Usage) bool {
	var pods []*corev1.Pod
	for _, n := range usage.Nodes {
		for _, s := range n.Stocks {
			for _, h := range s.Holdings {
				pods = append(pods, h.Pods...)
			}
		}
	}
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(p) != nil })
}

// noteForce names the evicted pods that block the drains without --force.
func (s *Suggestion) noteForce(drains map[string]plan.Drain) {
	var lost []string
	for _, m := range s.Nodes {
		for p := range drains[m.Name].Blockers {
			lost = append(lost, rollout.PodName(p))
		}
	}
	if len(lost) == 0 {
		return
	}
	slices.Sort(lost)
	s.NeedsForce = lost
	s.Notes = append(s.Notes, "No pod with a GPU has a controller, so the search did not spare such pods. Annotate those that must stay with gpufleet.dev/do-not-evict=true.")
}
