package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// addNode decodes only the fields that gpufleet uses. It keeps a label's text as
// written, so that 22.10 does not become 22.1.
func (o *objects) addNode(doc *values.Value) error {
	meta := doc.Get("metadata")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: nameOf(doc), UID: types.UID(meta.Get("uid").Text()), ResourceVersion: meta.Get("resourceVersion").Text(),
		Labels: o.texts.mapOf(meta.Get("labels")), Annotations: o.texts.mapOf(meta.Get("annotations")),
	}}
	if node.Name == "" {
		return &diag.InputError{Pos: doc.Pos(), Err: errNoName}
	}
	if err := doc.Get("spec").Into(&node.Spec); err != nil {
		return err
	}
	var status nodeStatus
	if err := doc.Get("status").Without("images").Into(&status); err != nil {
		return err
	}
	node.Status = status.full()
	o.addTyped(node, doc)
	return nil
}

// texts interns the strings that nodes have in common, so that each is stored once.
type texts map[string]string

func (t *texts) mapOf(v *values.Value) map[string]string {
	if *t == nil {
		*t = texts{}
	}
	m := make(map[string]string, len(v.Fields()))
	for _, f := range v.Fields() {
		m[t.shared(f.Key)] = t.shared(f.Value.Text())
	}
	return m
}

func (t *texts) shared(s string) string {
	if kept, has := (*t)[s]; has {
		return kept
	}
	(*t)[s] = s
	return s
}

// addQuota skips a quota that cannot be decoded, since an unknown quota must not cause a workload to be refused.
func (o *objects) addQuota(doc *values.Value) {
	tree := withoutPlaceholders(only(doc, "metadata", "spec", "status").Without("metadata", "managedFields"))
	quota := &corev1.ResourceQuota{}
	if err := tree.Into(quota); err == nil {
		o.addTyped(quota, doc)
	}
}

// upgrade rewrites an object of resource.k8s.io/v1alpha3 or v1beta1 in the form of the later
// versions, where a device has no "basic" and a request has "exactly".
func upgrade(doc *values.Value) *values.Value {
	if version := doc.Get("apiVersion").Text(); version != resourcev1.GroupName+"/v1beta1" && version != resourcev1.GroupName+"/v1alpha3" {
		return doc
	}
	if spec, isClaim := claimSpecs[doc.Get("kind").Text()]; isClaim {
		return mapItems(doc, slices.Concat(spec, []string{"devices", "requests"}), func(r *values.Value) *values.Value {
			if r.Get("firstAvailable").IsSet() {
				return r
			}
			return only(r, "name").With([]string{"exactly"}, r.Without("name"))
		})
	}
	return mapItems(doc, []string{"spec", "devices"}, func(d *values.Value) *values.Value {
		return values.Merge(d.Without("basic"), d.Get("basic"))
	})
}

func mapItems(doc *values.Value, path []string, change func(*values.Value) *values.Value) *values.Value {
	list := doc.Get(path...)
	if list.Kind() != values.List {
		return doc
	}
	var items []*values.Value
	for _, item := range list.Items() {
		items = append(items, change(item))
	}
	return doc.With(path, values.NewList(list.Pos(), items...))
}

func readDeviceClass(class *resourcev1.DeviceClass, doc *values.Value) site.DeviceClass {
	c := site.DeviceClass{Name: class.Name, Pos: doc.Pos(), Config: class.Spec.Config, Ours: class.Labels[site.LabelManagedBy] == site.ManagedByUs}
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

// withoutDetails reduces a DaemonSet's manifest to the fields that gpufleet reads.
// The other fields may contain placeholders where Kubernetes' types need numbers.
func withoutDetails(doc *values.Value) *values.Value {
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
