package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestATrimmedPodStillShowsWhenItsProtectionEnds(t *testing.T) {
	started := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	p := &corev1.Pod{Status: corev1.PodStatus{StartTime: &metav1.Time{Time: started}}}
	p.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "2h"}
	trim(p)
	if got := (rollout.Observed{Pods: []*corev1.Pod{p}, Now: started}).NextProtectionEnd(); !got.Equal(started.Add(2 * time.Hour)) {
		t.Errorf("it ends at %v", got)
	}
}
