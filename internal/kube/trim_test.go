package kube

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/model/site"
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

func TestASnapshotStillShowsHowADriverPodDiffersFromItsTemplate(t *testing.T) {
	spec := func(digest, modules string) corev1.PodSpec {
		env := []corev1.EnvVar{{Name: "DRIVER_CONFIG_DIGEST", Value: digest}, {Name: "KERNEL_MODULE_TYPE", Value: modules}}
		return corev1.PodSpec{Containers: []corev1.Container{{Name: "nvidia-driver-ctr", Image: "driver:595", Env: env}}}
	}
	recorded := func(o runtime.Object) runtime.Object {
		kept, err := record(trim(trim(o)), nil)
		if err != nil {
			t.Fatal(err)
		}
		return kept
	}
	for want, template := range map[rollout.DriverChange]corev1.PodSpec{
		rollout.DriverRestart: spec("1", "auto"), rollout.DriverReinstall: spec("2", "auto"), rollout.DriverReload: spec("2", "open"),
	} {
		p := &corev1.Pod{Spec: spec("1", "auto")}
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "driver", Controller: new(true)}}
		ds := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "driver"}}
		ds.Spec.Template.Spec = template
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{site.LabelDriverUpgrade: site.UpgradeRequired}}}
		o := rollout.Observed{Node: node, Pods: []*corev1.Pod{recorded(p).(*corev1.Pod)}, DaemonSets: []*appsv1.DaemonSet{recorded(ds).(*appsv1.DaemonSet)}}
		if got := o.DriverChange(); got != want {
			t.Errorf("the change is %d, want %d", got, want)
		}
	}
}
