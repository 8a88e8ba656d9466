package kube

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

var configMaps = kindOf(site.KindConfigMap, corev1.SchemeGroupVersion, "configmaps")

// dumpKinds are what is kept of a dump. Only a dump has those of Argo CD and Flux.
var dumpKinds = slices.Concat(inventoryKinds, []kind{
	configMaps,
	kindOf("Application", schema.GroupVersion{Group: "argoproj.io"}, ""),
	kindOf(kindHelmRelease, schema.GroupVersion{Group: "helm.toolkit.fluxcd.io"}, ""),
	kindOf("OCIRepository", schema.GroupVersion{Group: "source.toolkit.fluxcd.io"}, ""),
	kindOf("HelmChart", schema.GroupVersion{Group: "source.toolkit.fluxcd.io"}, ""),
})

const kindHelmRelease = "HelmRelease"

// FromDump returns an object of a dump as Read would have it, or nil for one that
// has no bearing on GPUs. kindName is for an item that does not state its kind.
func FromDump(doc *values.Value, kindName string) (runtime.Object, error) {
	gvk := schema.FromAPIVersionAndKind(doc.Get("apiVersion").Text(), kindName)
	i := slices.IndexFunc(dumpKinds, func(k kind) bool { return k.name == kindName })
	switch {
	case i < 0:
		return nil, nil
	case doc.Get("kind") == nil:
		gvk = dumpKinds[i].GroupVersion().WithKind(kindName)
	case gvk.Group != dumpKinds[i].Group:
		return nil, nil
	}
	if dumpKinds[i].Version == "" {
		if doc = doc.Without("status").Without("operation"); !installsGPUStack(doc) {
			return nil, nil
		}
	}
	if kindName == "Namespace" && doc.At("metadata.name").Text() != metav1.NamespaceSystem {
		return nil, nil
	}
	object, target := emptyObject(kindName)
	if kindName == claims.name && gvk.Version == "v1beta1" { // whose requests the Go type would lose
		object, target = emptyObject("")
	}
	if err := doc.Without("metadata", "managedFields").Into(target); err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(gvk)
	return trim(object), nil
}

// emptyObject returns an object, and what to decode it through. The kinds that
// trim does not look into stay as they were written, in whichever API version.
func emptyObject(kindName string) (object runtime.Object, target any) {
	object = map[string]runtime.Object{
		site.KindNode: &corev1.Node{}, site.KindPod: &corev1.Pod{}, site.KindConfigMap: &corev1.ConfigMap{},
		site.KindDaemonSet: &appsv1.DaemonSet{}, "Deployment": &appsv1.Deployment{}, "StatefulSet": &appsv1.StatefulSet{},
		"Job": &batchv1.Job{}, "CronJob": &batchv1.CronJob{}, claims.name: &resourcev1.ResourceClaim{},
		site.KindResourceQuota: &corev1.ResourceQuota{},
	}[kindName]
	if object != nil {
		return object, object
	}
	custom := &unstructured.Unstructured{}
	return custom, &custom.Object
}

// installsGPUStack looks at where a chart comes from and not at its values, which may mention anything.
func installsGPUStack(doc *values.Value) bool {
	names := doc.At("metadata.name").Text()
	for path, f := range doc.Get("spec").Walk() {
		if slices.Contains([]string{"chart", "path", "url", "repoURL"}, f.Key) && !slices.Contains(path, "values") && !slices.Contains(path, "valuesObject") {
			names += " " + f.Value.Text()
		}
	}
	return slices.ContainsFunc([]string{"gpu-operator", "dra-driver", "nvidia-device-plugin"}, func(chart string) bool { return strings.Contains(names, chart) })
}

// DropUnrelatedConfigMaps keeps the ConfigMaps that the GPU stack names. Of any
// other it keeps only the entries that Flux reads, and those for which isConfig holds.
func (in *Inventory) DropUnrelatedConfigMaps(isConfig func(text string) bool) {
	named, _ := namedConfigMaps(in.Objects)
	valuesKeys := valuesConfigMaps(in.Objects)
	in.Objects = slices.DeleteFunc(in.Objects, func(object runtime.Object) bool {
		c, ok := object.(*corev1.ConfigMap)
		if !ok || slices.Contains(named, types.NamespacedName{Namespace: c.Namespace, Name: c.Name}) {
			return false
		}
		wanted := valuesKeys[types.NamespacedName{Namespace: c.Namespace, Name: c.Name}]
		for key, content := range c.Data {
			if !slices.Contains(wanted, key) && !isConfig(content) {
				delete(c.Data, key)
			}
		}
		c.BinaryData = nil
		return len(c.Data)+len(wanted) == 0
	})
}

// valuesConfigMaps returns those from which Flux takes the values of a chart, with the keys that it reads.
func valuesConfigMaps(objects []runtime.Object) map[types.NamespacedName][]string {
	named := map[types.NamespacedName][]string{}
	for _, object := range objects {
		if release, ok := object.(*unstructured.Unstructured); ok && release.GetKind() == kindHelmRelease {
			sources, _, _ := unstructured.NestedSlice(release.Object, "spec", "valuesFrom")
			for _, item := range sources {
				if textAt(item, "kind") == site.KindConfigMap {
					at := types.NamespacedName{Namespace: release.GetNamespace(), Name: textAt(item, "name")}
					named[at] = append(named[at], cmp.Or(textAt(item, "valuesKey"), "values.yaml"))
				}
			}
		}
	}
	return named
}
