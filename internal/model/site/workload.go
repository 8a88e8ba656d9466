package site

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Workload is one kind of pod, or a claim for devices. An object with several
// pod templates gives one for each, named "object/template".
type Workload struct {
	Kind, Namespace, Name string
	Pos                   diag.Pos
	Template              corev1.PodTemplateSpec
	// Claim is set, in place of Template, for a ResourceClaim or its template.
	Claim *resourcev1.ResourceClaimSpec

	// Problems are keys that its manifest has and Kubernetes does not know.
	Problems []diag.Note
	// Walked is set where it was found in a directory, and Overlaid where a
	// kustomization there may change it before a cluster gets it.
	Walked, Overlaid bool
}

// String names the workload as in "Job ml/train".
func (w *Workload) String() string { return w.Kind + " " + path.Join(w.Namespace, w.Name) }

// UsesGPUs reports whether the workload claims devices, or names a resource or
// the container runtime of NVIDIA's.
func (w *Workload) UsesGPUs() bool {
	spec := &w.Template.Spec
	if w.Claim != nil || len(spec.ResourceClaims) > 0 || HasNVIDIARuntime(spec) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return namesDevices(c.Resources.Limits) || namesDevices(c.Resources.Requests)
	})
}

func namesDevices(list corev1.ResourceList) bool {
	for name := range list {
		if strings.Contains(string(name), "nvidia") || strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix) {
			return true
		}
	}
	return false
}

// HasNVIDIARuntime reports whether a pod names one of the RuntimeClasses that the operator makes.
func HasNVIDIARuntime(spec *corev1.PodSpec) bool {
	return spec.RuntimeClassName != nil && slices.Contains([]string{"nvidia", "nvidia-cdi", "nvidia-legacy"}, *spec.RuntimeClassName)
}

// HasOwnScheduler reports whether a pod names another scheduler than Kubernetes' own.
func HasOwnScheduler(spec *corev1.PodSpec) bool {
	return spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName
}

// A Quota is a ResourceQuota, with where it was read.
type Quota struct {
	Namespace, Name string
	Pos             diag.Pos
	Spec            corev1.ResourceQuotaSpec
	// Ours is set on one that gpufleet rendered.
	Ours bool
}
