package controlplane

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
)

// kept lists the resources that Reset leaves: those that are slow to delete, those that the API server
// maintains, and events.k8s.io, which is a second API for the same Events.
var kept = []string{
	"namespaces", "customresourcedefinitions.apiextensions.k8s.io",
	"apiservices.apiregistration.k8s.io", "ipaddresses.networking.k8s.io", "servicecidrs.networking.k8s.io",
	"flowschemas.flowcontrol.apiserver.k8s.io", "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
	"events.events.k8s.io",
}

type object struct {
	metav1.ObjectMeta
	client metadata.ResourceInterface
}

// Reset deletes everything made since Start, except namespaces and custom
// resource definitions, so that the plane can serve another scenario.
func (p *Plane) Reset(ctx context.Context) error {
	if err := p.clearSystemAnnotations(ctx); err != nil {
		return err
	}
	// Repeat, because a controller recreates its objects until it is deleted itself.
	for {
		objects, err := p.objects(ctx)
		if err != nil {
			return err
		}
		objects = slices.DeleteFunc(objects, func(o object) bool { return p.builtIn.Has(o.UID) })
		if len(objects) == 0 {
			return nil
		}
		for _, o := range objects {
			if err := o.delete(ctx); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("deleting %s: %w", o.Name, err)
			}
		}
	}
}

// clearSystemAnnotations removes the annotations of kube-system, where apply records the cluster's name.
func (p *Plane) clearSystemAnnotations(ctx context.Context) error {
	client, err := metadata.NewForConfig(p.admin)
	if err != nil {
		return err
	}
	namespaces := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	_, err = namespaces.Patch(ctx, metav1.NamespaceSystem, types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`), metav1.PatchOptions{})
	return err
}

func (o object) delete(ctx context.Context) error {
	if len(o.Finalizers) > 0 {
		patch := []byte(`{"metadata":{"finalizers":null}}`)
		if _, err := o.client.Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return o.client.Delete(ctx, o.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		PropagationPolicy:  new(metav1.DeletePropagationBackground),
	})
}

func (p *Plane) noteBuiltIn(ctx context.Context) error {
	objects, err := p.objects(ctx)
	p.builtIn = sets.New[types.UID]()
	for _, o := range objects {
		p.builtIn.Insert(o.UID)
	}
	return err
}

func (p *Plane) objects(ctx context.Context) ([]object, error) {
	resources, err := p.deletable()
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(p.admin)
	if err != nil {
		return nil, err
	}
	var objects []object
	for _, resource := range resources {
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
		for _, item := range list.Items {
			objects = append(objects, object{item.ObjectMeta, client.Resource(resource).Namespace(item.Namespace)})
		}
	}
	return objects, nil
}

// deletable lists the resources to delete. Workload controllers come first, so that they recreate few pods.
func (p *Plane) deletable() ([]schema.GroupVersionResource, error) {
	client, err := discovery.NewDiscoveryClientForConfig(p.admin)
	if err != nil {
		return nil, err
	}
	lists, err := client.ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	all, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	var controllers, others []schema.GroupVersionResource
	for resource := range all {
		switch {
		case slices.Contains(kept, resource.GroupResource().String()):
		case resource.Group == "apps" || resource.Group == "batch":
			controllers = append(controllers, resource)
		default:
			others = append(others, resource)
		}
	}
	return append(controllers, others...), err
}
