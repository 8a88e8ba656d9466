package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyIdenticalPodsShareTheirParts(t *testing.T) {
	keep := compacting(trim)
	read := func(node, owner, image string) *corev1.Pod {
		p, _ := keep(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": image}, OwnerReferences: []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Image: image}}},
		}).(*corev1.Pod)
		return p
	}
	a, b, other := read("a", "Job", "x"), read("b", "Job", "x"), read("a", "StatefulSet", "y")
	if &a.Spec.Containers[0] != &b.Spec.Containers[0] || a.Spec.NodeName != "a" || b.Spec.NodeName != "b" {
		t.Errorf("like pods became %+v and %+v", a, b)
	}
	if other.Spec.Containers[0].Image != "y" || other.Labels["app"] != "y" || other.OwnerReferences[0].Kind != "StatefulSet" {
		t.Errorf("another pod became %+v", other)
	}
	if read("a", "DaemonSet", "logs") != nil || read("a", "DaemonSet", "nvidia-mig-manager") == nil {
		t.Error("an ignorable pod was kept, or the MIG manager dropped")
	}
}
