package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func TestAnExportersPodIsKeptOnlyWhileItAils(t *testing.T) {
	for reason, kept := range map[string]bool{"OOMKilled": true, "Unknown": false} {
		last := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason}}
		p, _ := compacting(trim)(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.org/dcgm-exporter:4"}}},
			Status: corev1.PodStatus{
				Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
				ContainerStatuses: []corev1.ContainerStatus{{Name: "main", Ready: true, RestartCount: 4, LastTerminationState: last}},
			},
		}).(*corev1.Pod)
		if (p != nil) != kept || kept && !nvidia.AuxiliaryAils(p) {
			t.Errorf("after %s the pod became %v", reason, p)
		}
	}
}
