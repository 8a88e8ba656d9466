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

// displaced are the GPU pods that have left drained nodes, by workload, until that
// workload has another pod on a node. Each stands for its replacement, which may
// not exist yet: a StatefulSet waits for the old pod to end, and a Job backs off.
type displaced map[string][]departure

type departure struct {
	pod *corev1.Pod
	at  time.Time
}

// longestBackOff is the Job controller's. A workload that has made no pod by then was stopped.
const longestBackOff = 10 * time.Minute

// note takes a change of the pod of one name. Either end is nil where there is none.
func (d displaced) note(before, after *corev1.Pod, drained bool) {
	had := takesGPURoom(before)
	has := takesGPURoom(after)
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

// pods returns those that may still be replaced. unscheduled are the cluster's pods without a node.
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

// takesGPURoom reports whether a controller's pod holds a GPU on some node.
func takesGPURoom(p *corev1.Pod) bool {
	if p == nil || p.Spec.NodeName == "" || p.DeletionTimestamp != nil || site.Finished(p) {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.Kind != site.KindDaemonSet && rollout.UsesGPU(p, nil)
}
