package nvidia

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// CrashLoop is the number of restarts that proves a failure. A healthy install has one or two, as the toolkit restarts the runtime.
const CrashLoop = 3

// auxiliaryImages names NVIDIA's other programs by the last part of their image's repository, since charts name their containers freely.
//
// Sources: the values of the operator's chart, of the DCGM exporter's and of the DRA driver's.
var auxiliaryImages = map[string]string{
	"dcgm-exporter":                "DCGM exporter",
	"dcgm":                         "DCGM host engine",
	"kubevirt-gpu-device-plugin":   "sandbox device plugin",
	"nvidia-sandbox-device-plugin": "sandbox device plugin",
	"vgpu-device-manager":          "vGPU device manager",
	"vgpu-manager":                 "vGPU manager",
	"k8s-kata-manager":             "Kata manager",
	"k8s-cc-manager":               "confidential computing manager",
	"k8s-dra-driver-gpu":           "DRA driver",
	"dra-driver-nvidia-gpu":        "DRA driver",
}

// auxiliaryContainers names those whose image is shared with other programs. Source: the operator's assets.
var auxiliaryContainers = map[string]string{
	"nvidia-vfio-manager":         "VFIO manager",
	"nvidia-sandbox-validator":    "sandbox validator",
	"nvidia-node-status-exporter": "node status exporter",
}

// AuxiliaryOf names the program of NVIDIA's that a pod runs, or returns "". It is meant for a pod that is no Link.
func AuxiliaryOf(spec *corev1.PodSpec) string {
	for i := range spec.Containers {
		c := &spec.Containers[i]
		if name := auxiliaryContainers[c.Name]; name != "" {
			return name
		}
		image, _, _ := strings.Cut(c.Image, "@")
		image, _, _ = strings.Cut(path.Base(image), ":")
		if name := auxiliaryImages[image]; name != "" {
			return name
		}
	}
	return ""
}

// OutgrowsMemory reports whether a container has restarted often, and last did so for lack of memory. It may be Ready meanwhile.
func OutgrowsMemory(c corev1.ContainerStatus) bool {
	last := c.LastTerminationState.Terminated
	return c.RestartCount >= CrashLoop && last != nil && last.Reason == "OOMKilled"
}

// AuxiliaryAils reports whether a pod runs one of the programs of AuxiliaryOf, and is not Ready or outgrows its memory.
func AuxiliaryAils(p *corev1.Pod) bool {
	ails := !site.PodReady(p) || slices.ContainsFunc(p.Status.ContainerStatuses, OutgrowsMemory)
	return ails && !site.Finished(p) && AuxiliaryOf(&p.Spec) != ""
}

// RefusedContainer returns the status of the first container that the runtime refused with a known symptom, or nil.
func RefusedContainer(p *corev1.Pod) *corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for i := range statuses {
			if StartFailure(statuses[i]).Phrase != "" {
				return &statuses[i]
			}
		}
	}
	return nil
}
