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

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// ConfigMaps is the Kind of all ConfigMaps.
var ConfigMaps = KindOf(site.KindConfigMap, corev1.SchemeGroupVersion, "configmaps")

// dumpKinds are the kinds that are kept from a dump. Of Argo CD's and Flux's, only ReadReleases lists any.
var dumpKinds = slices.Concat(inventoryKinds, []Kind{
	ConfigMaps,
	fences,
	KindOf("Application", schema.GroupVersion{Group: "argoproj.io"}, ""),
	KindOf(kindHelmRelease, schema.GroupVersion{Group: "helm.toolkit.fluxcd.io"}, ""),
	KindOf("OCIRepository", schema.GroupVersion{Group: "source.toolkit.fluxcd.io"}, ""),
	KindOf("HelmChart", schema.GroupVersion{Group: "source.toolkit.fluxcd.io"}, ""),
})

const kindHelmRelease = "HelmRelease"

// FromDump returns an object of a dump as Read would return it, or nil if it does not matter to GPUs. kindName is given
// separately because a list's item may not state its kind.
func FromDump(doc *values.Value, kindName string) (runtime.Object, error) {
	gvk := schema.FromAPIVersionAndKind(doc.Get("apiVersion").Text(), kindName)
	if manifest.CustomKind(gvk.Group, kindName) != nil {
		custom := &unstructured.Unstructured{}
		err := doc.Without("metadata", "managedFields").Into(&custom.Object)
		return custom, err
	}
	i := slices.IndexFunc(dumpKinds, func(k Kind) bool { return k.Name == kindName })
	switch {
	case i < 0:
		return nil, nil
	case doc.Get("kind") == nil:
		gvk = dumpKinds[i].GroupVersion().WithKind(kindName)
	case gvk.Group != dumpKinds[i].Group:
		return nil, nil
	}
	if dumpKinds[i].Version == "" {
		doc = doc.Without("status").Without("operation")
		if !installsGPUStack(doc) {
			return nil, nil
		}
	}
	if kindName == fences.Name && doc.Get("metadata", "labels", site.LabelFence) == nil {
		return nil, nil
	}
	object, target := emptyObject(kindName)
	if kindName == claims.Name && gvk.Version == "v1beta1" { // The v1 Go type would lose its requests.
		object, target = emptyObject("")
	}
	if err := doc.Without("metadata", "managedFields").Into(target); err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(gvk)
	return trim(object), nil
}

// emptyObject returns an object of a kind, and the pointer to decode into. Kinds that trim does not inspect stay
// unstructured, in whichever API version they were written.
func emptyObject(kindName string) (object runtime.Object, target any) {
	object = map[string]runtime.Object{
		site.KindNode: &corev1.Node{}, site.KindPod: &corev1.Pod{}, site.KindConfigMap: &corev1.ConfigMap{},
		site.KindDaemonSet: &appsv1.DaemonSet{}, "Deployment": &appsv1.Deployment{}, "StatefulSet": &appsv1.StatefulSet{},
		"Job": &batchv1.Job{}, "CronJob": &batchv1.CronJob{}, claims.Name: &resourcev1.ResourceClaim{},
		site.KindResourceQuota:    &corev1.ResourceQuota{},
		site.KindPersistentVolume: &corev1.PersistentVolume{}, site.KindPersistentVolumeClaim: &corev1.PersistentVolumeClaim{},
	}[kindName]
	if object != nil {
		return object, object
	}
	custom := &unstructured.Unstructured{}
	return custom, &custom.Object
}

// installsGPUStack reports whether an Argo CD or Flux object refers to one of NVIDIA's charts. It looks at the object's
// name and the chart's source, and not at the values, which may mention anything.
func installsGPUStack(doc *values.Value) bool {
	names := doc.At("metadata.name").Text()
	for path, f := range doc.Get("spec").Walk() {
		inValues := slices.Contains(path, "values") || slices.Contains(path, "valuesObject")
		if !inValues && slices.Contains([]string{"chart", "path", "url", "repoURL"}, f.Key) {
			names += " " + f.Value.Text()
		}
	}
	charts := []string{"gpu-operator", "dra-driver", "nvidia-device-plugin"}
	return slices.ContainsFunc(charts, func(chart string) bool { return strings.Contains(names, chart) })
}

// DropUnrelatedConfigMaps keeps the ConfigMaps that the GPU stack names or installs. In any other ConfigMap it keeps
// only the entries that Flux reads and those that isConfig accepts.
func (in *Inventory) DropUnrelatedConfigMaps(isConfig func(text string) bool) {
	named, _ := namedConfigMaps(in.Objects)
	entries := valuesEntries(in.Objects)
	policies := clusterPolicies(in.Objects)
	in.Objects = slices.DeleteFunc(in.Objects, func(object runtime.Object) bool {
		c, ok := object.(*corev1.ConfigMap)
		if !ok || slices.Contains(named, types.NamespacedName{Namespace: c.Namespace, Name: c.Name}) {
			return false
		}
		if slices.ContainsFunc(policies, func(policy *unstructured.Unstructured) bool { return sameRelease(policy, c) }) {
			return false
		}
		if c.Name == autoscaler.StatusConfigMap {
			c.Data = nil
			c.BinaryData = nil
			return false
		}
		wanted := entries[types.NamespacedName{Namespace: c.Namespace, Name: c.Name}]
		for key, content := range c.Data {
			isWanted := slices.ContainsFunc(wanted, func(e valuesEntry) bool { return e.key == key })
			if !isWanted && !isConfig(content) {
				delete(c.Data, key)
			}
		}
		c.BinaryData = nil
		return len(c.Data)+len(wanted) == 0
	})
}

func clusterPolicies(objects []runtime.Object) []*unstructured.Unstructured {
	var policies []*unstructured.Unstructured
	for _, object := range objects {
		if custom, ok := object.(*unstructured.Unstructured); ok && custom.GetKind() == site.KindClusterPolicy {
			policies = append(policies, custom)
		}
	}
	return policies
}

// sameRelease reports whether one Helm release owns both objects. import must see such a ConfigMap,
// or the next upgrade would delete it.
func sameRelease(a, b metav1.Object) bool {
	same := func(key string) bool { return a.GetAnnotations()[key] == b.GetAnnotations()[key] }
	return a.GetAnnotations()[site.AnnotationHelmRelease] != "" && same(site.AnnotationHelmRelease) && same(site.AnnotationHelmNamespace)
}

// A valuesEntry is a ConfigMap key from which Flux reads a chart's values or, with a targetPath, a single value.
type valuesEntry struct{ key, targetPath string }

// valuesEntries returns the entries that HelmReleases read, by ConfigMap.
func valuesEntries(objects []runtime.Object) map[types.NamespacedName][]valuesEntry {
	named := map[types.NamespacedName][]valuesEntry{}
	for _, object := range objects {
		if release, ok := object.(*unstructured.Unstructured); ok && release.GetKind() == kindHelmRelease {
			sources, _, _ := unstructured.NestedSlice(release.Object, "spec", "valuesFrom")
			for _, item := range sources {
				if textAt(item, "kind") == site.KindConfigMap {
					at := types.NamespacedName{Namespace: release.GetNamespace(), Name: textAt(item, "name")}
					named[at] = append(named[at], valuesEntry{cmp.Or(textAt(item, "valuesKey"), "values.yaml"), textAt(item, "targetPath")})
				}
			}
		}
	}
	return named
}

func textAt(item any, key string) string {
	m, _ := item.(map[string]any)
	text, _ := m[key].(string)
	return text
}
