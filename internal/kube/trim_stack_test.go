package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyTheStacksPodsKeepTheirStatuses(t *testing.T) {
	pod := func(owner, container string, ready corev1.ConditionStatus) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: container}}},
			Status: corev1.PodStatus{
				Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
				ContainerStatuses: []corev1.ContainerStatus{{Name: container, RestartCount: 4}},
			},
		}
	}
	read := compacting(trim)
	if p := read(pod("Job", "train", corev1.ConditionFalse)).(*corev1.Pod); p.Status.ContainerStatuses != nil {
		t.Errorf("an ordinary pod kept %v", p.Status.ContainerStatuses)
	}
	if read(pod("DaemonSet", "nfd-worker", corev1.ConditionTrue)) != nil {
		t.Error("a Ready worker of feature discovery was kept")
	}
	for _, container := range []string{"nfd-worker", "nvidia-driver-ctr"} {
		p, _ := read(pod("DaemonSet", container, corev1.ConditionFalse)).(*corev1.Pod)
		if p == nil || len(p.Status.ContainerStatuses) != 1 || p.Status.ContainerStatuses[0].RestartCount != 4 {
			t.Errorf("the pod of %s became %v", container, p)
		}
	}
	if trimForRollout(pod("DaemonSet", "nvidia-container-toolkit-ctr", corev1.ConditionFalse), func(string) bool { return true }) != nil {
		t.Error("a rollout watches the toolkit's pod, which it never reads")
	}
	if trimForRollout(pod("DaemonSet", "nvidia-driver-ctr", corev1.ConditionTrue), func(string) bool { return true }) == nil {
		t.Error("a rollout does not watch the driver's pod")
	}
}
