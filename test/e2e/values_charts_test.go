//go:build charts

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A policySchema is the part of a CRD's schema that decides what is stored.
type policySchema struct {
	Type       string
	Default    any
	Items      *policySchema
	Properties map[string]policySchema
}

// helmObjects returns the objects that a helm command prints.
func helmObjects(t *testing.T, args ...string) []map[string]any {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need.Program(t, "helm"), args...)
	var problem strings.Builder
	cmd.Stderr = &problem
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("helm %v: %s", args, &problem)
	}
	var objects []map[string]any
	for document := range strings.SplitSeq(string(text), "\n---") {
		var object map[string]any
		check(t, yaml.Unmarshal([]byte(document), &object))
		if object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

// store does to an object what an API server would: it drops nulls and unknown fields, and fills in defaults.
func store(object map[string]any, schema policySchema) {
	if schema.Properties == nil {
		return
	}
	maps.DeleteFunc(object, func(key string, v any) bool {
		_, known := schema.Properties[key]
		return v == nil || !known
	})
	for key, field := range schema.Properties {
		if object[key] == nil && field.Default != nil {
			object[key] = field.Default
		}
		if below, isMap := object[key].(map[string]any); isMap {
			store(below, field)
		}
	}
}

// everyValue sets each field of the schema that the chart reads: to something other than its default, or to nothing.
func everyValue(release *nvidia.Release, tree *values.Value, path string, schema policySchema, empty bool) *values.Value {
	for _, key := range slices.Sorted(maps.Keys(schema.Properties)) {
		tree = everyValue(release, tree, strings.TrimPrefix(path+"."+key, "."), schema.Properties[key], empty)
	}
	for _, moved := range nvidia.Moved {
		path = strings.Replace(path, moved.InSpec, moved.InValues, 1)
	}
	// A fleet always sets the MIG default, and the charts refuse some combinations of the others.
	fixed := []string{"migManager.config.default", "driver.nvidiaDriverCRD.enabled", "cdi.nriPluginEnabled"}
	if schema.Properties != nil || !release.Keys().Has(path) || slices.Contains(fixed, path) {
		return tree
	}
	usual := release.Defaults().At(path).Text()
	var changed, emptied any
	switch {
	case schema.Type == "boolean":
		changed, emptied = usual != "true", false
	case schema.Type == "integer":
		changed, emptied = 77, 0
	case schema.Type == "object":
		changed, emptied = map[string]string{"cpu": path}, map[string]string{}
	case schema.Type == "array" && schema.Items.Type == "string":
		changed, emptied = []string{path}, []string{}
	case schema.Type == "array":
		changed, emptied = []map[string]string{{"name": path, "value": "on"}}, []string{}
	default:
		changed, emptied = path, ""
	}
	if empty {
		changed = emptied
	}
	v, _ := values.From(diag.Pos{}, changed)
	return tree.With(strings.Split(path, "."), v)
}

func compareWith(t *testing.T, object map[string]any, chart site.Chart, version string, tree *values.Value) change.Diff {
	t.Helper()
	list, err := values.From(diag.Pos{}, map[string]any{"apiVersion": "v1", "kind": "ObjectList", "items": []any{object}})
	check(t, err)
	var dump, render manifest.Input
	check(t, dump.Add(list))
	render.AddValues(chart, site.Install{Version: site.Given(version, "version", diag.Pos{})}, tree)
	installed, _ := dump.Sites("")
	_, rendered := render.Sites("")
	return change.Compare(change.Side{Site: installed}, rendered)
}

// Each release's own template and CRD are the judge of which values reach the ClusterPolicy, and in what form.
func TestChartsShowTheirValuesAsTheComparisonExpects(t *testing.T) {
	needCharts(t)
	t.Parallel()
	archives, err := filepath.Glob(filepath.Join(os.Getenv(testbed.ChartsVariable), "gpu-operator-v*.tgz"))
	check(t, err)
	for _, archive := range archives {
		version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(archive), "gpu-operator-"), ".tgz")
		t.Run(version, func(t *testing.T) {
			release, _ := nvidia.For(site.OperatorChart, version)
			var schema policySchema
			for _, object := range helmObjects(t, "show", "crds", archive) {
				crd, err := values.From(diag.Pos{}, object)
				check(t, err)
				if crd.At("spec.names.kind").Text() == site.KindClusterPolicy {
					text, _ := crd.At("spec.versions").Items()[0].At("schema.openAPIV3Schema.properties.spec").MarshalJSON()
					check(t, json.Unmarshal(text, &schema))
				}
			}
			changed := everyValue(release, nil, "", schema, false)
			policies := map[string]map[string]any{}
			for name, tree := range map[string]*values.Value{
				"defaults": values.MustParse("{}"), "changed": changed, "emptied": everyValue(release, nil, "", schema, true),
				"under NVIDIADriver": values.Merge(changed, values.MustParse("driver: {enabled: true, nvidiaDriverCRD: {enabled: true}}")),
			} {
				file := filepath.Join(t.TempDir(), "values.yaml")
				check(t, os.WriteFile(file, tree.YAML(), 0o644))
				policies[name] = helmObjects(t, "template", archive, "--values", file, "--show-only", "templates/clusterpolicy.yaml")[0]
				store(policies[name]["spec"].(map[string]any), schema)
				for _, d := range compareWith(t, policies[name], site.OperatorChart, version, tree).Differences {
					t.Errorf("with the values %s, a false difference: %s", name, d.Sentence())
				}
			}
			expectEachNamed(t, release, changed, compareWith(t, policies["defaults"], site.OperatorChart, version, changed))
		})
	}
}

// expectEachNamed checks that every value is a difference, or is one that the chart may leave out.
func expectEachNamed(t *testing.T, release *nvidia.Release, changed *values.Value, diff change.Diff) {
	t.Helper()
	for keys, f := range changed.Walk() {
		path := strings.Join(keys, ".")
		if f.Value.Kind() == values.Map || changed.At(path) == nil || !release.InPolicy(path) || nvidia.MayOmit(path, changed) {
			continue
		}
		if !slices.ContainsFunc(diff.Differences, func(d change.Difference) bool { return strings.HasPrefix(d.Key, path) }) {
			t.Errorf("the change of %s is missed", path)
		}
	}
}

func TestChartsOfTheDRADriverShowTheirValues(t *testing.T) {
	needCharts(t)
	t.Parallel()
	archives, err := filepath.Glob(filepath.Join(os.Getenv(testbed.ChartsVariable), "*dra-driver*.tgz"))
	check(t, err)
	plain := values.MustParse("gpuResourcesEnabledOverride: true")
	tuned := values.Merge(plain, values.MustParse(`
nvidiaDriverRoot: /run/nvidia/driver
resources: {computeDomains: {enabled: false}}
featureGates: {TimeSlicingSettings: true, MPSSupport: false}
kubeletPlugin: {nodeSelector: {team: ml}, priorityClassName: high, tolerations: [{key: team, operator: Exists, effect: NoSchedule}], affinity: null}`))
	for _, archive := range archives {
		version := strings.TrimSuffix(archive[strings.LastIndex(archive, "-gpu-")+len("-gpu-"):], ".tgz")
		compare := func(installed, rendered *values.Value) []change.Difference {
			file := filepath.Join(t.TempDir(), "values.yaml")
			check(t, os.WriteFile(file, installed.YAML(), 0o644))
			objects := helmObjects(t, "template", archive, "--values", file, "--namespace", "dra", "--kube-version", "1.34.0",
				"--api-versions", "resource.k8s.io/v1beta1", "--show-only", "templates/kubeletplugin.yaml")
			return compareWith(t, objects[0], site.DRAChart, version, rendered).Differences
		}
		for _, tree := range []*values.Value{plain, tuned} {
			for _, d := range compare(tree, tree) {
				t.Errorf("%s: a false difference: %s", version, d.Sentence())
			}
		}
		if found := compare(plain, tuned); len(found) < 5 {
			t.Errorf("%s: only these differences are found: %v", version, found)
		}
	}
}
