package accept

import (
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	containerName = "cuda-sample"
	claimName     = "gpu"
	nobody        = 65534
)

// Job returns the probe's Job, and its ResourceClaimTemplate if it needs one. Both get the given name.
func (p Probe) Job(name, priorityClass string) (*batchv1.Job, *resourcev1.ResourceClaimTemplate) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{
		BackoffLimit:          new(int32(0)),
		ActiveDeadlineSeconds: new(int64(math.Ceil(p.Deadline.Seconds()))),
		// This policy retries nothing. It records a preemption in the Job's status, which outlasts the pod.
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          batchv1.PodFailurePolicyActionFailJob,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}},
		Template: corev1.PodTemplateSpec{
			// A sidecar would keep the pod from ever ending.
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"sidecar.istio.io/inject": "false"}},
			Spec:       p.podSpec(priorityClass),
		},
	}}
	pod := &job.Spec.Template.Spec
	resources := &pod.Containers[0].Resources
	if p.Resource != "" {
		resources.Limits[corev1.ResourceName(p.Resource)] = resource.MustParse("1")
		return job, nil
	}
	pod.ResourceClaims = []corev1.PodResourceClaim{{Name: claimName, ResourceClaimTemplateName: &name}}
	resources.Claims = []corev1.ResourceClaim{{Name: claimName}}
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}
	request := resourcev1.DeviceRequest{Name: claimName, Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: p.Class}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{request}
	return job, template
}

// podSpec meets the Pod Security Standard "restricted".
func (p Probe) podSpec(priorityClass string) corev1.PodSpec {
	spec := corev1.PodSpec{
		NodeSelector:                  labels.Merge(p.selector, labels.Set{corev1.LabelArchStable: p.Arch}),
		Tolerations:                   p.tolerations,
		PriorityClassName:             priorityClass,
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(5)),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{p.container()},
	}
	if p.runtimeClass != "" {
		spec.RuntimeClassName = &p.runtimeClass
	}
	if p.pullSecret {
		spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: pullSecretName}}
	}
	if !p.openShift {
		spec.SecurityContext.RunAsUser = new(int64(nobody))
		spec.SecurityContext.RunAsGroup = new(int64(nobody))
	}
	return spec
}

func (p Probe) container() corev1.Container {
	c := corev1.Container{
		Name: containerName, Image: p.Image,
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("2Gi")},
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if p.dra {
		// CUDA images ask NVIDIA's runtime for every GPU, so the sample could pass on one
		// that is not its own. A device plugin sets the variable, and must not be overridden.
		c.Env = []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"}}
	}
	return c
}
