package collect

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheAgentWaitsOnlyForAPodThatCanStillReport(t *testing.T) {
	waiting := func(reason string) *corev1.Pod {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
		return &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}}
	}
	for _, c := range []struct {
		pod   *corev1.Pod
		state string
		final bool
	}{
		{nil, "must allow hostPath volumes", false},
		{waiting("ContainerCreating"), "ContainerCreating", false},
		{waiting("ErrImagePull"), "ErrImagePull", false},
		{waiting("ImagePullBackOff"), "ImagePullBackOff", true},
		{&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}}, "OutOfpods", true},
		{&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}, "Succeeded", true},
	} {
		if state, final := new(agentRun).stateOf(c.pod); !strings.Contains(state, c.state) || final != c.final {
			t.Errorf("got %q, %t; want %q, %t", state, final, c.state, c.final)
		}
	}
}
