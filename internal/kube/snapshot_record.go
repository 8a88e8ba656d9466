package kube

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// readAnnotations are the annotations that gpufleet reads, besides its own, the autoscalers' and those that affect a drain.
var readAnnotations = []string{
	site.AnnotationHelmRelease, site.AnnotationHelmNamespace, "helm.sh/resource-policy", "helm.sh/hook", "argocd.argoproj.io/tracking-id",
	appsv1.DeprecatedTemplateGeneration, resourcev1.ExtendedResourceClaimAnnotation,
	site.AnnotationUpgradeRequested, site.AnnotationUpgradeSafeLoad,
}

func isReadAnnotation(key string) bool {
	return strings.HasPrefix(key, "gpufleet.dev/") || slices.Contains(readAnnotations, key) ||
		slices.Contains(autoscaler.KeepNodeAnnotations, key) || autoscaler.ReadsAnnotation(key) || rollout.DecidesDrain(key) || queue.IsReadAnnotation(key)
}

// record returns the part of an object that a snapshot keeps. It removes more than trim does, because trim keeps
// whatever may belong to the GPU stack and whatever a write to the cluster must preserve.
func record(object runtime.Object, entries map[types.NamespacedName][]valuesEntry) (runtime.Object, error) {
	gvk := object.GetObjectKind().GroupVersionKind()
	// A custom kind says itself which of its annotations are read.
	if o, ok := object.(metav1.Object); ok && manifest.CustomKind(gvk.Group, gvk.Kind) == nil {
		annotations := o.GetAnnotations()
		ofDistribution := distribution.ReadAnnotations(annotations)
		maps.DeleteFunc(annotations, func(key, _ string) bool { return !isReadAnnotation(key) })
		maps.Copy(annotations, ofDistribution)
		if len(annotations) == 0 {
			annotations = nil
		}
		o.SetAnnotations(annotations)
	}
	switch o := object.(type) {
	// A cluster has thousands of ResourceSlices, volumes, volume claims, nodes and pods, so these are not converted to trees.
	case *resourcev1.ResourceSlice, *corev1.PersistentVolume, *corev1.PersistentVolumeClaim:
		return object, nil
	case *corev1.Node:
		for i := range o.Status.Conditions {
			o.Status.Conditions[i].Message = ""
		}
		return o, nil
	case *corev1.Pod:
		o.Spec.HostAliases = nil
		o.Spec.DNSConfig = nil
		recordStatus(&o.Status)
		return o, nil
	case *corev1.ConfigMap:
		recordConfigMap(o, entries[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}])
		return o, nil
	case *appsv1.DaemonSet:
		recordPodSpec(&o.Spec.Template.Spec)
	}
	tree, err := values.From(diag.Pos{}, object)
	if err != nil {
		return nil, err
	}
	kept := manifest.RecordObject(tree)
	if kept == tree {
		kept = withoutFreeText(tree)
	}
	if _, isCustom := object.(*unstructured.Unstructured); isCustom {
		custom := &unstructured.Unstructured{}
		return custom, kept.Into(&custom.Object)
	}
	typed := reflect.New(reflect.TypeOf(object).Elem()).Interface().(runtime.Object)
	return typed, kept.Into(typed)
}

// withoutFreeText removes free text from an object of a built-in kind. Those have it only in annotations, messages, DNS
// settings and a DRA driver's parameters.
func withoutFreeText(tree *values.Value) *values.Value {
	if tree.Kind() == values.List {
		items := slices.Clone(tree.Items())
		for i, item := range items {
			items[i] = withoutFreeText(item)
		}
		return values.NewList(tree.Pos(), items...)
	}
	if tree.Kind() != values.Map {
		return tree
	}
	fields := slices.Clone(tree.Fields())
	for i, f := range fields {
		switch f.Key {
		case "labels", "matchLabels", "nodeSelector", "attributes":
		case "annotations":
			fields[i].Value = onlyReadAnnotations(f.Value)
		case "message", "data", "hostAliases", "dnsConfig":
			fields[i].Value = nil
		case "opaque":
			fields[i].Value = recordOpaque(f.Value)
		default:
			fields[i].Value = withoutFreeText(f.Value)
		}
	}
	return values.NewMap(tree.Pos(), only(fields, func(f values.Field) bool { return f.Value != nil })...)
}

func onlyReadAnnotations(annotations *values.Value) *values.Value {
	kept := only(annotations.Fields(), func(f values.Field) bool { return isReadAnnotation(f.Key) })
	if len(kept) == 0 {
		return nil
	}
	return values.NewMap(annotations.Pos(), kept...)
}

// recordOpaque keeps the parameters of NVIDIA's drivers, which say how a GPU is shared. It drops
// another driver's, which may contain anything.
func recordOpaque(config *values.Value) *values.Value {
	if !strings.HasSuffix(config.Get("driver").Text(), ".nvidia.com") {
		return config.With([]string{"parameters"}, values.NewMap(config.Pos()))
	}
	clean, _ := secret.Remove(config)
	return clean
}

func recordConfigMap(c *corev1.ConfigMap, entries []valuesEntry) {
	for key, content := range c.Data {
		if i := slices.IndexFunc(entries, func(e valuesEntry) bool { return e.key == key }); i >= 0 {
			c.Data[key] = manifest.RecordValuesEntry(content, entries[i].targetPath)
		} else {
			c.Data[key] = manifest.RecordEntry(content)
		}
	}
	for key := range c.BinaryData {
		c.BinaryData[key] = []byte(secret.Removed)
	}
}

func recordPodSpec(spec *corev1.PodSpec) {
	// Other volumes have driver options, which may contain anything.
	spec.Volumes = only(spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil || v.HostPath != nil || v.EmptyDir != nil })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			containers[i] = manifest.RecordContainer(c)
		}
	}
}
