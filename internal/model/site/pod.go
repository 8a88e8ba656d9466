package site

import corev1 "k8s.io/api/core/v1"

// Finished reports whether a pod has run to its end, and so holds no device any more.
func Finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}
