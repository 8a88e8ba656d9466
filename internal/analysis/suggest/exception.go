package suggest

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/rollout"
)

type exceptions map[exceptionKey]*Exception

type exceptionKey struct {
	treatment Treatment
	reason    string
}

// add records a node, which is "" for a pending pod, and the pods that are the reason.
func (all exceptions) add(treatment Treatment, reason, node string, pods ...*corev1.Pod) {
	key := exceptionKey{treatment, reason}
	if all[key] == nil {
		all[key] = &Exception{Treatment: treatment, Reason: reason}
	}
	e := all[key]
	if node != "" {
		e.Nodes = append(e.Nodes, node)
	}
	e.Pods = append(e.Pods, podNames(pods)...)
}

func (all exceptions) list() []Exception {
	list := []Exception{}
	for e := range maps.Values(all) {
		list = append(list, Exception{e.Treatment, e.Reason, sortedSet(e.Nodes), sortedSet(e.Pods)})
	}
	slices.SortFunc(list, func(a, b Exception) int {
		return cmp.Or(cmp.Compare(a.Treatment, b.Treatment), cmp.Compare(a.Reason, b.Reason))
	})
	return list
}

func sortedSet(names []string) []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(names)))...)
}

func podNames(pods []*corev1.Pod) []string {
	names := make([]string, len(pods))
	for i, p := range pods {
		names[i] = rollout.PodName(p)
	}
	return names
}
