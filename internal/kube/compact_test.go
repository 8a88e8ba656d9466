package kube

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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

func TestOnlyIdenticalNodesShareTheirResources(t *testing.T) {
	table := &resourceTable{lists: internTable[corev1.NodeStatus]{}}
	read := func(capacity, allocatable string) corev1.NodeStatus {
		var n corev1.Node
		n.Status.Capacity = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(capacity)}
		n.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(allocatable)}
		table.share(&n)
		return n.Status
	}
	a := read("8", "8")
	b := read("8", "8")
	if reflect.ValueOf(a.Allocatable).Pointer() != reflect.ValueOf(b.Allocatable).Pointer() {
		t.Error("identical nodes have a list each")
	}
	for _, want := range [][2]string{{"8", "7"}, {"7", "8"}, {"8", "8"}} {
		status := read(want[0], want[1])
		capacity := status.Capacity["nvidia.com/gpu"]
		allocatable := status.Allocatable["nvidia.com/gpu"]
		if got := [2]string{capacity.String(), allocatable.String()}; got != want {
			t.Errorf("the capacity and allocatable %v became %v", want, got)
		}
	}
}
