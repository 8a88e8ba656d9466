package kube

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podresource "k8s.io/component-helpers/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// omittedPods sums, by node, the requests of the pods that a list drops. The zero value is ready to use.
type omittedPods struct {
	requests map[string]corev1.ResourceList
	// counted keeps a list that starts again from counting a pod twice.
	counted sets.Set[types.UID]
}

// count adds a trimmed object, if it is a pod that the list will drop.
func (o *omittedPods) count(object runtime.Object) {
	p, isPod := object.(*corev1.Pod)
	if !isPod || !isOmitted(p) || p.Spec.NodeName == "" || site.Finished(p) || o.counted.Has(p.UID) {
		return
	}
	if o.counted == nil {
		o.counted = sets.New[types.UID]()
		o.requests = map[string]corev1.ResourceList{}
	}
	o.counted.Insert(p.UID)
	requests := podresource.PodRequests(p, podresource.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	for name, earlier := range o.requests[p.Spec.NodeName] {
		earlier.Add(requests[name])
		requests[name] = earlier
	}
	o.requests[p.Spec.NodeName] = requests
}

// annotate gives the Nodes among objects their site.AnnotationOmitted.
func (o *omittedPods) annotate(objects []runtime.Object) {
	for _, object := range objects {
		if n, isNode := object.(*corev1.Node); isNode && o.requests[n.Name] != nil {
			text, _ := json.Marshal(o.requests[n.Name]) // A ResourceList always encodes.
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, site.AnnotationOmitted, intern(string(text)))
		}
	}
}
