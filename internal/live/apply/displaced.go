package apply

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// displaced lists, by workload, the GPU pods that have left drained nodes, until the workload has another pod on a node. Each
// represents its replacement, which may not exist yet: a StatefulSet waits for the old pod to end, and a Job backs off.
type displaced map[string][]departure

type departure struct {
	pod *corev1.Pod
	at  time.Time
}

// longestBackOff is the Job controller's longest back-off. A workload with no new pod by then is assumed to be stopped.
const longestBackOff = 10 * time.Minute

// note records a change to the pod of one name: before is nil for a new pod, and after for a deleted one. drained is
// whether the pod was on a node that a rollout has cordoned.
func (d displaced) note(before, after *corev1.Pod, drained bool) {
	had := occupiesGPU(before)
	has := occupiesGPU(after)
	if had && has && before.UID == after.UID {
		return
	}
	completed := after != nil && after.DeletionTimestamp == nil && site.Finished(after)
	if had && drained && !completed {
		workload := plan.WorkloadOf(before)
		d[workload] = append(d[workload], departure{before, time.Now()})
	}
	if has {
		workload := plan.WorkloadOf(after)
		if len(d[workload]) > 0 {
			d[workload] = d[workload][1:]
		}
	}
}

// pods returns the displaced pods that may still be replaced. unscheduled are the cluster's pods without a node.
func (d displaced) pods(unscheduled []*corev1.Pod) []*corev1.Pod {
	waiting := map[string]bool{}
	for _, p := range unscheduled {
		waiting[plan.WorkloadOf(p)] = true
	}
	var all []*corev1.Pod
	for _, workload := range slices.Sorted(maps.Keys(d)) {
		for _, left := range d[workload] {
			if waiting[workload] || time.Since(left.at) < longestBackOff {
				all = append(all, left.pod)
			}
		}
	}
	return all
}

// occupiesGPU reports whether p occupies a GPU on some node, and has a controller other than a DaemonSet.
func occupiesGPU(p *corev1.Pod) bool {
	if p == nil || p.Spec.NodeName == "" || p.DeletionTimestamp != nil || site.Finished(p) {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.Kind != site.KindDaemonSet && rollout.UsesGPU(p, nil)
}
