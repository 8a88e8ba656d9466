package kube

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	if got := fmt.Sprint(namedConfigMaps([]runtime.Object{ds})); got != "[gpu/both gpu/config]" {
		t.Errorf("read %s", got)
	}
}
