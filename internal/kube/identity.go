package kube

import (
	"context"
	"fmt"

	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/trust/accept"
)

var runtimeClasses = KindOf(accept.KindRuntimeClass, nodev1.SchemeGroupVersion, "runtimeclasses")

// Identities reads the UIDs of the ClusterPolicies, the RuntimeClasses and the named namespaces.
func (c *Cluster) Identities(ctx context.Context, namespaces []string) (accept.Identities, error) {
	kinds := []Kind{KindOf(site.KindClusterPolicy, schema.GroupVersion{Group: nvidiaGroup, Version: "v1"}, "clusterpolicies"), runtimeClasses}
	for _, name := range namespaces {
		kinds = append(kinds, Namespaces.where("metadata.name="+name))
	}
	identities := accept.Identities{}
	for _, k := range kinds {
		_, _, err := c.list(ctx, k, func(o runtime.Object) runtime.Object {
			if object, ok := o.(metav1.Object); ok {
				identities[accept.Object{Kind: k.Name, Name: object.GetName()}] = object.GetUID()
			}
			return nil
		})
		if apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("%w; deploy/rbac.yaml grants it", err)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("listing %s: %w", k.Resource, err)
		}
	}
	return identities, nil
}
