package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// readConfigMaps gets the ConfigMaps that the GPU stack names, one by one, so that the server sends no other ConfigMap.
func (c *Cluster) readConfigMaps(ctx context.Context, in *Inventory) (kindRead, error) {
	r := kindRead{kind: site.KindConfigMap}
	if !slices.Contains(in.Kinds, site.KindDaemonSet) {
		r.unknown = "the DaemonSets that name them could not be read"
	}
	named, noNamespace := namedConfigMaps(in.Objects)
	if noNamespace {
		r.unknown = "the ClusterPolicy names some, and does not yet say in which namespace"
	}
	for _, name := range named {
		var found corev1.ConfigMap
		err := Retry(func() error {
			return c.Core().Get().Namespace(name.Namespace).Resource("configmaps").Name(name.Name).Timeout(RequestTimeout).Do(ctx).Into(&found)
		})
		if apierrors.IsNotFound(err) {
			continue
		}
		switch {
		case apierrors.IsForbidden(err):
			r.unknown = err.Error()
		case err != nil:
			return r, fmt.Errorf("reading ConfigMap %s: %w", name, err)
		default:
			found.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(site.KindConfigMap))
			r.objects = append(r.objects, trim(&found))
		}
	}
	r.objects = append(r.objects, c.readAutoscalerStatus(ctx)...)
	return r, nil
}

// namedConfigMaps returns the ConfigMaps that a device plugin or the MIG manager mounts, and those that the
// ClusterPolicy names. The latter are looked for in the namespaces of those DaemonSets and of the operator. noNamespace
// is set if the ClusterPolicy names a config and no namespace is known, as before the operator has run.
func namedConfigMaps(objects []runtime.Object) (named []types.NamespacedName, noNamespace bool) {
	var namespaces, byPolicy, exporters []string
	for _, object := range objects {
		switch o := object.(type) {
		case *appsv1.DaemonSet:
			if !readsConfig(o) {
				continue
			}
			namespaces = append(namespaces, o.Namespace)
			for _, v := range o.Spec.Template.Spec.Volumes {
				if v.ConfigMap != nil && !onlyForSidecars(v, &o.Spec.Template.Spec) {
					named = append(named, types.NamespacedName{Namespace: o.Namespace, Name: v.ConfigMap.Name})
				}
			}
		case *unstructured.Unstructured:
			if o.GetKind() == site.KindClusterPolicy {
				namespaces = append(namespaces, cmp.Or(text(o, "status", "namespace"), o.GetAnnotations()[site.AnnotationHelmNamespace]))
				byPolicy = append(byPolicy, text(o, "spec", "devicePlugin", "config", "name"), text(o, "spec", "migManager", "config", "name"))
				exporters = append(exporters, text(o, "spec", "dcgmExporter", "config", "name"))
			}
		}
	}
	for _, namespace := range namespaces {
		for _, name := range slices.Concat(byPolicy, exporters) {
			named = append(named, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	named = slices.DeleteFunc(named, func(n types.NamespacedName) bool {
		return n.Namespace == "" || len(validation.IsDNS1123Subdomain(n.Name)) > 0
	})
	slices.SortFunc(named, func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
	noNamespace = cmp.Or(byPolicy...) != "" && cmp.Or(namespaces...) == ""
	return slices.Compact(named), noNamespace
}

func readsConfig(ds *appsv1.DaemonSet) bool {
	return inGPUStack(ds) && mentions(ds, "device-plugin", "mig-manager")
}

func text(o *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}

// onlyForSidecars reports whether the volume is mounted by a sidecar and by no container of the GPU stack.
func onlyForSidecars(v corev1.Volume, spec *corev1.PodSpec) bool {
	users := only(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
	})
	return len(users) > 0 && !slices.ContainsFunc(users, func(c corev1.Container) bool { return !isSidecar(c, spec) })
}
