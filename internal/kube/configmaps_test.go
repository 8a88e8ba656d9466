package kube

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestASidecarsConfigMapIsNotRead(t *testing.T) {
	ds := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "gpu", Name: "nvidia-device-plugin"}}
	spec := &ds.Spec.Template.Spec
	spec.Containers = []corev1.Container{
		{Name: "plugin", Image: "nvidia/k8s-device-plugin", VolumeMounts: []corev1.VolumeMount{{Name: "config"}, {Name: "both"}}},
		{Name: "logs", Image: "shipper", VolumeMounts: []corev1.VolumeMount{{Name: "sink"}, {Name: "both"}}},
	}
	for _, name := range []string{"config", "both", "sink"} {
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
	}
	if got := fmt.Sprint(namedConfigMaps([]runtime.Object{ds})); got != "[gpu/both gpu/config] false" {
		t.Errorf("read %s", got)
	}
}

func TestAClusterPolicysConfigMapsBeforeTheOperatorHasRun(t *testing.T) {
	for rest, want := range map[string]string{
		`"status": {"namespace": "running"}`:                                           "[running/mig] false",
		`"metadata": {"annotations": {"meta.helm.sh/release-namespace": "installed"}}`: "[installed/mig] false",
		`"metadata": {}`: "[] true",
	} {
		var policy unstructured.Unstructured
		text := `{"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "spec": {"migManager": {"config": {"name": "mig"}}}, ` + rest + `}`
		if err := policy.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(namedConfigMaps([]runtime.Object{&policy})); got != want {
			t.Errorf("with %s: %s, want %s", rest, got, want)
		}
	}
}
