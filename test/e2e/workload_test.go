package e2e

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// runPod starts a pod on a node, or for "" where the scheduler puts it. It has a controller unless metadata says otherwise.
func (r *rig) runPod(name, node, metadata, spec string) {
	r.t.Helper()
	if !strings.Contains(metadata, "ownerReferences") {
		// The garbage collector cannot look this kind up, and so leaves the pod alone.
		metadata += " ownerReferences: [{apiVersion: example.org/v1, kind: Trainer, name: t, uid: t, controller: true}],"
	}
	r.Apply(fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, metadata: {%s name: %s, namespace: ml, labels: {app: %[2]s}}, spec: {nodeName: %q, %s}}",
		metadata, name, node, spec))
	r.AwaitRunning("ml", name)
}

const (
	usesGPU   = "containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]"
	usesNoGPU = "containers: [{name: c, image: i}]"
	protected = "annotations: {gpufleet.dev/do-not-evict: 'true'},"
	unowned   = "ownerReferences: [],"
)

func (r *rig) finishPod(name string) {
	r.t.Helper()
	_, err := r.Client.CoreV1().Pods("ml").Patch(r.t.Context(), name, types.MergePatchType,
		[]byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status")
	check(r.t, err)
}

func (r *rig) expectRunning(name string) {
	r.t.Helper()
	if p := r.Pod("ml", name); p.DeletionTimestamp != nil || p.Status.Phase != corev1.PodRunning {
		r.t.Errorf("pod %s is %s, and deleted at %v", name, p.Status.Phase, p.DeletionTimestamp)
	}
}
