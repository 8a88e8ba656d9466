package site

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
)

// AnnotationOmitted is on the Nodes of a live read and its snapshot, and never in a cluster. Those leave out the pods
// of DaemonSets that do not concern GPUs. Its value is what such pods request of the node, as a ResourceList in JSON.
const AnnotationOmitted = "gpufleet.dev/omitted-requests"

// OmittedRequests returns the value of AnnotationOmitted, in which the resource "pods" counts the pods. It is nil if there is none.
func OmittedRequests(n *corev1.Node) corev1.ResourceList {
	var requests corev1.ResourceList
	if err := json.Unmarshal([]byte(n.Annotations[AnnotationOmitted]), &requests); err != nil {
		return nil
	}
	return requests
}
