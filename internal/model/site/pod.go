package site

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A StackPod is a pod of the GPU stack, with where it was read.
type StackPod struct {
	*corev1.Pod
	Pos diag.Pos
}

// Finished reports whether a pod has succeeded or failed, and so no longer uses any device.
func Finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// PodReady reports whether a pod's Ready condition is True.
func PodReady(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// NodeOf returns the node that a pod is bound to or, until then, the one that its DaemonSet made it for.
func NodeOf(p *corev1.Pod) string {
	affinity := p.Spec.Affinity
	if p.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil {
		return p.Spec.NodeName
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return ""
	}
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
