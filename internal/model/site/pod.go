package site

import corev1 "k8s.io/api/core/v1"

// Finished reports whether a pod has succeeded or failed, and so no longer uses any device.
func Finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}
