package site

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Workload is one pod template, or a claim for devices. An object with several pod
// templates gives one Workload for each, named "object/template".
type Workload struct {
	Kind, Namespace, Name string
	Pos                   diag.Pos
	// Object is shared by the Workloads of one object. It is nil for a claim.
	Object *Object
	// Template has the pod's labels and annotations, and its spec.
	Template corev1.PodTemplateSpec
	// Pods is how many pods of the Template run at once, at least, or 0 if that was not read.
	Pods int
	// Claim is set, in place of Template, for a ResourceClaim or its template.
	Claim *resourcev1.ResourceClaimSpec

	// Admitted is set for a stored pod that waits for a node. Admission will add nothing to it.
	Admitted bool
	// Status is set for a stored pod that is evaluated as itself, and not as a model of others. It is past its namespace's quotas.
	Status *corev1.PodStatus

	// Unseen says what may still change the pod, and was assumed in its favour.
	Unseen string
	// Unread says why the pod is not known, in an object that asks for GPUs. Template is then empty.
	Unread string
	// Problems are the keys in the workload's manifest that Kubernetes does not know.
	Problems []diag.Note
	// FromDirectory is set if the workload was found by searching a directory.
	FromDirectory bool
}

// An Object is what one or more Workloads were read from. A queue admits them together.
type Object struct {
	// Group is the API group, and Name has no template's name in it.
	Group, Name string
	// Labels and Annotations of a CronJob are those of its Jobs.
	Labels, Annotations map[string]string
	// Spec is the object's own. It is nil for one of Kubernetes' own kinds in a dump.
	Spec *values.Value
}

// String names the workload as in "Job ml/train".
func (w *Workload) String() string { return w.Kind + " " + path.Join(w.Namespace, w.Name) }

// UsesGPUs reports whether the workload claims devices, names one of NVIDIA's resources or RuntimeClasses, or sets VisibleDevices.
func (w *Workload) UsesGPUs() bool {
	spec := &w.Template.Spec
	if w.Claim != nil || w.Unread != "" || len(spec.ResourceClaims) > 0 || HasNVIDIARuntime(spec) || SharesGPU(&w.Template) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return namesDevices(c.Resources.Limits) || namesDevices(c.Resources.Requests) || SetsVisibleDevices(c)
	})
}

// VisibleDevices is the variable by which NVIDIA's runtime gives a container GPUs that it did not request.
const VisibleDevices = "NVIDIA_VISIBLE_DEVICES"

// SetsVisibleDevices reports whether a container asks for GPUs through VisibleDevices.
func SetsVisibleDevices(c corev1.Container) bool {
	return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
		return v.Name == VisibleDevices && !slices.Contains([]string{"", "none", "void"}, v.Value)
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

// HasNVIDIARuntime reports whether a pod names one of the RuntimeClasses that the operator creates.
func HasNVIDIARuntime(spec *corev1.PodSpec) bool {
	return spec.RuntimeClassName != nil && slices.Contains([]string{"nvidia", "nvidia-cdi", "nvidia-legacy"}, *spec.RuntimeClassName)
}

// HasOwnScheduler reports whether a pod names a scheduler other than the default one.
func HasOwnScheduler(spec *corev1.PodSpec) bool {
	return spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName
}

// A Quota is a ResourceQuota, with where it was read.
type Quota struct {
	Namespace, Name string
	Pos             diag.Pos
	Spec            corev1.ResourceQuotaSpec
	// Used is the use that its status reports, or nil.
	Used corev1.ResourceList
	// Ours is set on a quota that gpufleet rendered.
	Ours bool
}
