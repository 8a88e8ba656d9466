package chart

import (
	"cmp"
	_ "embed" // for the defaults
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

//go:embed dra-driver-nvidia-gpu/values.yaml
var draDefaults []byte

type draValues struct {
	Name         string `json:"nameOverride"`
	Namespace    string `json:"namespaceOverride"`
	AllowDefault bool   `json:"allowDefaultNamespace"`
	Override     bool   `json:"gpuResourcesEnabledOverride"`
	DriverRoot   string `json:"nvidiaDriverRoot"`
	Resources    struct {
		GPUs           toggle `json:"gpus"`
		ComputeDomains toggle `json:"computeDomains"`
	} `json:"resources"`
	KubeletPlugin struct {
		NodeSelector   map[string]string              `json:"nodeSelector"`
		Affinity       *corev1.Affinity               `json:"affinity"`
		Tolerations    []corev1.Toleration            `json:"tolerations"`
		UpdateStrategy appsv1.DaemonSetUpdateStrategy `json:"updateStrategy"`
	} `json:"kubeletPlugin"`
}

// DRA returns the GPU DeviceClasses and the kubelet plugin of the dra-driver-nvidia-gpu chart.
func DRA(namespace string, userValues []byte) ([]*unstructured.Unstructured, error) {
	var v draValues
	if _, err := read(draDefaults, userValues, &v); err != nil {
		return nil, err
	}
	switch {
	case namespace == "default" && v.Namespace == "" && !v.AllowDefault:
		return nil, errors.New("the namespace default needs allowDefaultNamespace")
	case v.Resources.GPUs.Enabled && !v.Override:
		return nil, errors.New("resources.gpus.enabled needs gpuResourcesEnabledOverride")
	case !v.Resources.GPUs.Enabled && !v.Resources.ComputeDomains.Enabled:
		return nil, nil
	}
	r := release{name: "nvidia-dra-driver-gpu", namespace: cmp.Or(v.Namespace, namespace), chart: "dra-driver-nvidia-gpu", version: "0.4.1"}
	name := cmp.Or(v.Name, r.chart)
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(v.daemonSetSpec(r, name))
	objects := []*unstructured.Unstructured{r.object("apps/v1", "DaemonSet", name+"-kubelet-plugin", map[string]any{"spec": spec})}
	if v.Resources.GPUs.Enabled {
		objects = append(objects,
			r.deviceClass("gpu.nvidia.com", "gpu", map[string]any{"extendedResourceName": "nvidia.com/gpu"}),
			r.deviceClass("mig.nvidia.com", "mig", map[string]any{}),
			r.deviceClass("vfio.gpu.nvidia.com", "vfio", map[string]any{}))
	}
	return objects, err
}

func (r release) deviceClass(name, kind string, spec map[string]any) *unstructured.Unstructured {
	expression := fmt.Sprintf("device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == '%s'", kind)
	spec["selectors"] = []any{map[string]any{"cel": map[string]any{"expression": expression}}}
	return r.object("resource.k8s.io/v1", "DeviceClass", name, map[string]any{"spec": spec})
}

func (v draValues) daemonSetSpec(r release, name string) *appsv1.DaemonSetSpec {
	plugin := v.KubeletPlugin
	pod := corev1.PodSpec{
		NodeSelector: plugin.NodeSelector, Affinity: plugin.Affinity, Tolerations: plugin.Tolerations,
		PriorityClassName: "system-node-critical",
	}
	add := func(container string, on toggle) {
		if on.Enabled {
			pod.Containers = append(pod.Containers, corev1.Container{
				Name:  container,
				Image: "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu:v" + r.version,
				Env:   []corev1.EnvVar{{Name: "NVIDIA_DRIVER_ROOT", Value: v.DriverRoot}},
			})
		}
	}
	add("compute-domains", v.Resources.ComputeDomains)
	add("gpus", v.Resources.GPUs)
	return &appsv1.DaemonSetSpec{
		Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{name + "-component": "kubelet-plugin"}},
		UpdateStrategy: plugin.UpdateStrategy,
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{
				name + "-component": "kubelet-plugin", "app.kubernetes.io/name": name, "app.kubernetes.io/instance": r.name,
			}},
			Spec: pod,
		},
	}
}
