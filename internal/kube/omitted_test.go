package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestEachOmittedPodCountsOnceOnItsNode(t *testing.T) {
	var omitted omittedPods
	list := func(uid types.UID, owner string, phase corev1.PodPhase) {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m")}
		omitted.count(trim(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: uid, OwnerReferences: []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}},
			Spec:       corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
			Status:     corev1.PodStatus{Phase: phase},
		}))
	}
	list("logs", "DaemonSet", corev1.PodRunning)
	list("logs", "DaemonSet", corev1.PodRunning)
	list("proxy", "DaemonSet", corev1.PodPending)
	list("ended", "DaemonSet", corev1.PodFailed)
	list("kept", "Job", corev1.PodRunning)
	a := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	b := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}}
	omitted.annotate([]runtime.Object{a, b})
	if got := site.OmittedRequests(a); got.Cpu().MilliValue() != 500 || got.Pods().Value() != 2 || b.Annotations != nil {
		t.Errorf("a has %v, and b %v", a.Annotations, b.Annotations)
	}
}

func TestASnapshotKeepsWhyAPodWaitsWithoutFreeText(t *testing.T) {
	const text = "password=hunter2"
	pod := trim(&corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 1}, {ContainerPort: 2, HostPort: 2}}}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodPending, NominatedNodeName: "a",
			Conditions:        []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: text}},
			ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: text}}}},
		},
	}).(*corev1.Pod)
	if pod.Status.Conditions[0].Message != text {
		t.Error("a live read lost the scheduler's message")
	}
	if _, err := record(pod, nil); err != nil {
		t.Fatal(err)
	}
	waiting := *pod.Status.ContainerStatuses[0].State.Waiting
	if pod.Status.Conditions[0].Message != "" || waiting != (corev1.ContainerStateWaiting{Reason: "ErrImagePull"}) ||
		pod.Status.NominatedNodeName != "a" || len(pod.Spec.Containers[0].Ports) != 1 {
		t.Errorf("it keeps %+v", pod)
	}
}
