package kube

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// trimForCache trims an object to the fields that a Cache keeps.
func trimForCache(object runtime.Object) runtime.Object {
	if claim, isClaim := object.(*resourcev1.ResourceClaim); isClaim {
		claim.Status = resourcev1.ResourceClaimStatus{}
	}
	return trim(object)
}

// NodeOf returns the name of a Node or of a ResourceSlice's node, and "" for any other object.
func NodeOf(object any) string {
	switch o := object.(type) {
	case *corev1.Node:
		return o.Name
	case *cachedNode:
		return o.Name
	case *resourcev1.ResourceSlice:
		if o.Spec.NodeName != nil {
			return *o.Spec.NodeName
		}
	}
	return ""
}

const byNode = "node"

func indexByNode(object any) ([]string, error) {
	if name := NodeOf(object); name != "" {
		return []string{name}, nil
	}
	return nil, nil
}

// onRelevantChange calls changed, except for updates that cannot affect whether a pod fits. Most updates are of that
// kind: heartbeats, cordons, and the status of a DaemonSet or a ResourceQuota.
func onRelevantChange(changed func(node string)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { changed(NodeOf(o)) },
		DeleteFunc: func(o any) { changed(NodeOf(o)) },
		UpdateFunc: func(before, after any) {
			if !sameForFit(before.(metav1.Object), after.(metav1.Object)) {
				changed(NodeOf(after))
			}
		},
	}
}

func sameForFit(before, after metav1.Object) bool {
	switch a := before.(type) {
	case *corev1.Node:
		b := after.(*corev1.Node)
		return maps.Equal(a.Labels, b.Labels) &&
			equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable) &&
			equality.Semantic.DeepEqual(a.Status.Capacity, b.Status.Capacity) &&
			equality.Semantic.DeepEqual(lastingTaints(a), lastingTaints(b)) &&
			(a.Annotations[site.AnnotationJournal] == "") == (b.Annotations[site.AnnotationJournal] == "")
	case *corev1.ResourceQuota:
		return equality.Semantic.DeepEqual(a.Spec, after.(*corev1.ResourceQuota).Spec)
	case *appsv1.DaemonSet:
		return equality.Semantic.DeepEqual(a.Spec, after.(*appsv1.DaemonSet).Spec)
	}
	return before.GetResourceVersion() == after.GetResourceVersion()
}

func lastingTaints(n *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(n.Spec.Taints), autoscaler.IsTransient)
}
