package nvidia

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A Component is a part of NVIDIA's stack that a rollout stops, starts or waits for.
type Component string

// The known components. ComponentOf returns "" for any other pod.
const (
	PluginComponent Component = "device plugin"
	MPSComponent    Component = "MPS control daemon"
	DRAComponent    Component = "DRA kubelet plugin"
	MIGComponent    Component = "MIG manager"
)

// ComponentOf recognises a pod, or a DaemonSet's template, by its labels and spec.
func ComponentOf(labels map[string]string, spec *corev1.PodSpec) Component {
	switch labels["app"] {
	case "nvidia-device-plugin-daemonset":
		return PluginComponent
	case "nvidia-device-plugin-mps-control-daemon":
		return MPSComponent
	case "nvidia-mig-manager":
		return MIGComponent
	}
	// The DRA driver's label key begins with the chart's name, which users can override. An
	// install for ComputeDomains alone has no container named gpus.
	for key, value := range labels {
		if value == "kubelet-plugin" && strings.HasSuffix(key, "-component") &&
			slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "gpus" }) {
			return DRAComponent
		}
	}
	return ""
}
