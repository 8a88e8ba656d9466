package nvidia

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var update = flag.Bool("update", false, "rewrite the files that tests compare against")

func upstream(t *testing.T, path string) *values.Value {
	t.Helper()
	shared := need.Shared(t)
	data, err := os.ReadFile(filepath.Join(shared, "upstream", path))
	if err != nil {
		t.Fatal(err)
	}
	tree, err := values.ParseLayers(diag.Pos{File: path, Line: 1}, data)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// passedOn are the keys whose content a chart hands to Kubernetes, or to a component, as it is.
var passedOn = []string{
	"affinity", "annotations", "env", "labels", "nodeSelector", "podSecurityContext", "resources", "securityContext",
	"startupProbe", "livenessProbe", "readinessProbe", "strategy", "tolerations", "updateStrategy", "serviceMonitor",
}

func open(path string) bool {
	last := path[strings.LastIndex(path, ".")+1:]
	nfd := strings.HasPrefix(path, "node-feature-discovery.") || strings.HasPrefix(path, "nfd.")
	return path != "resources" && path != "mig.strategy" && slices.Contains(passedOn, last) || nfd && last == "config"
}

// valuePaths lists the paths of a chart's default values.
func valuePaths(prefix string, v *values.Value) []string {
	if v.Kind() == values.Map && (len(v.Fields()) == 0 || open(prefix)) {
		return []string{prefix + ".*"}
	}
	if v.Kind() != values.Map {
		return []string{prefix}
	}
	var paths []string
	for _, f := range v.Fields() {
		paths = append(paths, valuePaths(strings.TrimPrefix(prefix+"."+f.Key, "."), f.Value)...)
	}
	return paths
}

// schemaPaths lists the paths of an OpenAPI schema.
func schemaPaths(prefix string, schema *values.Value) []string {
	if schema.Get("additionalProperties") != nil || schema.Get("properties") != nil && open(prefix) {
		return []string{prefix + ".*"}
	}
	if schema.Get("properties") == nil {
		return []string{prefix}
	}
	var paths []string
	for _, f := range schema.Get("properties").Fields() {
		paths = append(paths, schemaPaths(strings.TrimPrefix(prefix+"."+f.Key, "."), f.Value)...)
	}
	return paths
}

func TestKnownKeysAreThoseOfNVIDIAsFiles(t *testing.T) {
	chart := func(prefix, name string) []string {
		return valuePaths(prefix, upstream(t, "chart-values/"+name+".values.yaml"))
	}
	crd := upstream(t, "crds/nvidia/nvidia.com_clusterpolicies.yaml")
	policy := schemaPaths("", crd.At("spec.versions").Items()[0].At("schema.openAPIV3Schema.properties.spec"))
	// The chart's templates pass on many fields of the ClusterPolicy that its default values do not list.
	for name, paths := range map[string][]string{
		"clusterpolicy": policy,
		"gpu-operator": slices.Concat(chart("", "gpu-operator-v26.7.0"), chart("node-feature-discovery", "node-feature-discovery-0.19.0"), policy,
			[]string{"global.*", "nameOverride", "fullnameOverride", "dcgmExporter.config.*", "operator.labels.*", "operator.version", "operator.defaultGPUMode"}),
		"dra-driver-nvidia-gpu": slices.Concat(chart("", "dra-driver-nvidia-gpu-0.4.1"), chart("", "dra-driver-nvidia-gpu-0.5.0-dev"),
			[]string{"global.*", "namespace", "nvidiaCtkPath"}),
		"nvidia-device-plugin": slices.Concat(chart("", "nvidia-device-plugin-0.20.0"), chart("nfd", "node-feature-discovery-0.19.0"),
			[]string{"global.*", "nfd.enabled", "nvidiaDevRoot"}),
	} {
		file, want := filepath.Join("data", name+".keys"), strings.Join(slices.Compact(slices.Sorted(slices.Values(paths))), "\n")+"\n"
		if *update {
			if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, _ := os.ReadFile(file)
		if diff := cmp.Diff(want, string(got)); diff != "" {
			t.Errorf("%s is out of date; run this test with -update:\n%s", file, diff)
		}
	}
}
