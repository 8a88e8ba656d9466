package accept

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestAValidatorAtWorkIsNotAPendingPod(t *testing.T) {
	s := &site.Site{}
	for _, name := range []string{"nvidia-operator-validator", "logs"} {
		owners := []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		s.Cluster.Pods = append(s.Cluster.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, OwnerReferences: owners},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name}}},
		})
	}
	if got := pending(s); len(got) != 1 || !got["a/logs"] {
		t.Errorf("got %v, want only a/logs", got)
	}
}
