package deliver

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/site"
)

// displaced are the GPU pods that have left drained nodes, by controller, until
// that controller has another pod on a node. Each stands for its replacement, which
// may not exist yet: a StatefulSet waits for the old pod to end, and a Job backs off.
type displaced map[types.UID][]*corev1.Pod

// note takes a change of the pod of one name. Either end is nil where there is none.
func (d displaced) note(before, after *corev1.Pod, drained bool) {
	had := takesGPURoom(before)
	has := takesGPURoom(after)
	if had && has && before.UID == after.UID {
		return
	}
	completed := after != nil && after.DeletionTimestamp == nil && site.Finished(after)
	if had && drained && !completed {
		owner := metav1.GetControllerOfNoCopy(before).UID
		d[owner] = append(d[owner], before)
	}
	if has {
		owner := metav1.GetControllerOfNoCopy(after).UID
		if len(d[owner]) > 0 {
			d[owner] = d[owner][1:]
		}
	}
}

func (d displaced) pods() []*corev1.Pod {
	var all []*corev1.Pod
	for _, owner := range slices.Sorted(maps.Keys(d)) {
		all = append(all, d[owner]...)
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
