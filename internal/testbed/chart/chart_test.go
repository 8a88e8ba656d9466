package chart_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gpufleet.dev/gpufleet/internal/testbed/chart"
)

func TestChartsRefuseWhatTheRealOnesDo(t *testing.T) {
	for _, c := range []struct {
		render                  func(string, []byte) ([]*unstructured.Unstructured, error)
		namespace, values, want string
	}{
		{chart.DRA, "dra", "", "gpuResourcesEnabledOverride"},
		{chart.DRA, "default", "gpuResourcesEnabledOverride: true", "allowDefaultNamespace"},
		{chart.Operator, "gpu", "devicePlugin: {config: {create: true, name: plugin}}", "name and data"},
		{chart.Operator, "gpu", "{cdi: {nriPluginEnabled: true}, toolkit: {enabled: false}}", "toolkit"},
		{chart.Operator, "gpu", "- a list", "reading values"},
	} {
		if _, err := c.render(c.namespace, []byte(c.values)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.values, err, c.want)
		}
	}
}

func TestThePolicyHasOnlyWhatTheChartRenders(t *testing.T) {
	objects, err := chart.Operator("gpu", []byte(`
devicePlugin:
  version: null
  mps: {root: /elsewhere}
  config: {create: true, name: plugin, data: {key: "version: v1"}}
`))
	if err != nil || len(objects) != 2 {
		t.Fatalf("got %d objects, %v", len(objects), err)
	}
	got, _, _ := unstructured.NestedMap(objects[1].Object, "spec", "devicePlugin")
	want := map[string]any{"enabled": true, "config": map[string]any{"name": "plugin", "default": ""}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
