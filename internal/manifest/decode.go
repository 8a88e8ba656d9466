package manifest

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// addNode decodes only what is used, since nodes are most of a large dump.
func (o *objects) addNode(doc *values.Value) error {
	meta, status := doc.Get("metadata"), doc.Get("status")
	node := &corev1.Node{}
	node.Name, node.UID = strings.Clone(nameOf(doc)), types.UID(strings.Clone(meta.Get("uid").Text()))
	if node.Name == "" {
		return diag.Errorf(doc.Pos(), "a Node has no metadata.name")
	}
	node.ResourceVersion = strings.Clone(meta.Get("resourceVersion").Text())
	node.Labels, node.Annotations = textMap(meta.Get("labels")), textMap(meta.Get("annotations"))
	if err := doc.Get("spec").Into(&node.Spec); err != nil {
		return err
	}
	kept := values.NewMap(status.Pos(), status.Field("allocatable"), status.Field("capacity"), status.Field("conditions"), status.Field("nodeInfo"))
	if err := kept.Into(&node.Status); err != nil {
		return err
	}
	o.addTyped(node, doc)
	return nil
}

// upgrade rewrites a ResourceSlice of resource.k8s.io/v1beta1, whose devices
// keep their attributes under "basic", in the form of the later versions.
func upgrade(doc *values.Value) *values.Value {
	devices := doc.Get("spec", "devices")
	if doc.Get("apiVersion").Text() != resourcev1.GroupName+"/v1beta1" || devices.Kind() != values.List {
		return doc
	}
	var flat []*values.Value
	for _, d := range devices.Items() {
		flat = append(flat, values.Merge(d.Without("basic"), d.Get("basic")))
	}
	return doc.With([]string{"spec", "devices"}, values.NewList(devices.Pos(), flat...))
}

func readDeviceClass(class *resourcev1.DeviceClass, doc *values.Value) site.DeviceClass {
	c := site.DeviceClass{Name: class.Name, Pos: doc.Pos(), Ours: class.Labels[site.LabelManagedBy] == site.ManagedByUs}
	c.Resource = site.Given("", "DeviceClass "+class.Name+" extendedResourceName", doc.Locate("spec", "extendedResourceName"))
	if name := class.Spec.ExtendedResourceName; name != nil {
		c.Resource.Value = *name
	}
	for _, s := range class.Spec.Selectors {
		if s.CEL != nil {
			c.Selectors = append(c.Selectors, s.CEL.Expression)
		}
	}
	return c
}

// withoutDetails leaves of a DaemonSet's manifest only what is read. The rest may
// hold placeholders where Kubernetes' types need numbers.
func withoutDetails(doc *values.Value) *values.Value {
	only := func(v *values.Value, keys ...string) *values.Value {
		fields := make([]values.Field, len(keys))
		for i, key := range keys {
			fields[i] = v.Field(key)
		}
		return values.NewMap(v.Pos(), fields...)
	}
	spec := doc.At("spec.template.spec")
	kept := only(spec, "nodeSelector", "affinity", "tolerations")
	for key, details := range map[string][]string{
		"containers": {"name", "image", "command", "args", "env", "envFrom"}, "initContainers": {"name", "image"}, "volumes": {"name", "configMap"},
	} {
		var items []*values.Value
		for _, item := range spec.Get(key).Items() {
			items = append(items, only(item, details...))
		}
		kept = kept.With([]string{key}, values.NewList(spec.Locate(key), items...))
	}
	return only(doc, "apiVersion", "kind", "metadata").With([]string{"spec", "template", "spec"}, kept)
}
