package testbed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// Apply server-side applies each document of a manifest, and creates namespaces as needed.
func (b *Bed) Apply(manifest []byte) {
	b.t.Helper()
	objects, err := decode(manifest)
	b.must(err)
	for _, object := range objects {
		b.apply(object)
	}
}

func (b *Bed) apply(object *unstructured.Unstructured) {
	b.t.Helper()
	client := b.clientFor(object)
	b.createNamespace(object.GetNamespace())
	if _, err := client.Apply(b.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "testbed", Force: true}); err != nil {
		b.t.Fatalf("applying %s %s: %v", object.GetKind(), object.GetName(), err)
	}
}

func (b *Bed) clientFor(object *unstructured.Unstructured) dynamic.ResourceInterface {
	b.t.Helper()
	kind := object.GroupVersionKind()
	mapping, err := b.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		b.mapper.Reset()
		mapping, err = b.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
	b.must(err)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return b.Dynamic.Resource(mapping.Resource)
	}
	return b.Dynamic.Resource(mapping.Resource).Namespace(cmp.Or(object.GetNamespace(), "default"))
}

func (b *Bed) createNamespace(name string) {
	b.t.Helper()
	if name == "" {
		return
	}
	_, err := b.Client.CoreV1().Namespaces().Create(b.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		b.must(err)
	}
}

// decode returns the objects of a YAML or JSON stream, with Lists and Snapshots unpacked.
func decode(manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifest), 4096); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) == 0 {
			continue
		}
		var document map[string]any
		if err := yaml.Unmarshal(raw.Raw, &document); err != nil {
			return nil, err
		}
		items, err := unpack(document)
		if err != nil {
			return nil, err
		}
		objects = append(objects, items...)
	}
}

func unpack(document map[string]any) ([]*unstructured.Unstructured, error) {
	items := []any{document}
	switch document["kind"] {
	case "List":
		items, _ = document["items"].([]any)
	case "Snapshot":
		items, _ = document["objects"].([]any)
	}
	var objects []*unstructured.Unstructured
	for _, item := range items {
		fields, _ := item.(map[string]any)
		object := &unstructured.Unstructured{Object: fields}
		if object.GetKind() == "" {
			return nil, fmt.Errorf("not a Kubernetes object: %.80v", item)
		}
		objects = append(objects, object)
	}
	return objects, nil
}
