// Package chart turns Helm values into the objects that the charts of the GPU Operator and the DRA
// driver would install. It covers only the objects that affect GPU allocation.
package chart

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// read merges the user's values over the chart's defaults, and also decodes the result into typed.
func read(defaults, user []byte, typed any) (map[string]any, error) {
	base, err := parse(defaults)
	if err != nil {
		return nil, err
	}
	overlay, err := parse(user)
	if err != nil {
		return nil, fmt.Errorf("reading values: %w", err)
	}
	values := merge(base, overlay)
	return values, runtime.DefaultUnstructuredConverter.FromUnstructured(values, typed)
}

func parse(text []byte) (map[string]any, error) {
	data, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	var values map[string]any
	err = utiljson.Unmarshal(data, &values)
	return values, err
}

// merge merges values as Helm does: maps merge, null removes a key, and anything else replaces.
func merge(base, overlay map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, base)
	for key, value := range overlay {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case map[string]any:
			inner, _ := merged[key].(map[string]any)
			merged[key] = merge(inner, value)
		default:
			merged[key] = value
		}
	}
	return merged
}

// A release is one installation of a chart.
type release struct{ name, namespace, chart, version string }

func (r release) object(apiVersion, kind, name string, fields map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: fields}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetName(name)
	if kind != "ClusterPolicy" && kind != "DeviceClass" {
		object.SetNamespace(r.namespace)
	}
	object.SetLabels(map[string]string{
		"helm.sh/chart":                r.chart + "-" + r.version,
		"app.kubernetes.io/name":       r.chart,
		"app.kubernetes.io/instance":   r.name,
		"app.kubernetes.io/version":    r.version,
		"app.kubernetes.io/managed-by": "Helm",
	})
	object.SetAnnotations(map[string]string{"meta.helm.sh/release-name": r.name, "meta.helm.sh/release-namespace": r.namespace})
	return object
}
