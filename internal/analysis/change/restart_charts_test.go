//go:build charts

package change_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// manyValues sets something of every kind that reaches a pod.
const manyValues = `{daemonsets: {labels: {a: b}, annotations: {a: b}, priorityClassName: high, tolerations: [{operator: Exists}]},
	hostPaths: {rootFS: /host, driverInstallDir: /d, kubeletRootDir: /k}, operator: {runtimeClass: r}, mig: {strategy: mixed},
	cdi: {enabled: true, nriPluginEnabled: true}, gds: {enabled: true, env: [{name: A, value: a}]}, gdrcopy: {enabled: true, version: v9},
	driver: {version: "580", repository: r.example, imagePullPolicy: Always, imagePullSecrets: [s], kernelModuleType: open, useOpenKernelModules: true,
		env: [{name: A, value: a}], args: [a], secretEnv: s, hostNetwork: true, resources: {limits: {cpu: 1}}, startupProbe: {periodSeconds: 5},
		livenessProbe: {periodSeconds: 5}, rdma: {enabled: true, useHostMofed: true}, repoConfig: {configMapName: c}, certConfig: {name: c},
		licensingConfig: {configMapName: c}, virtualTopology: {config: c}, kernelModuleConfig: {name: c},
		nvidiaDriverCRD: {driverType: vgpu, nodeSelector: {nvidia.com/gpu.deploy.driver: "true"}}, manager: {version: v9, imagePullPolicy: Always, env: [{name: A, value: a}]}},
	validator: {version: v9, env: [{name: A, value: a}], plugin: {env: [{name: A, value: a}]}, driver: {env: [{name: A, value: a}]}, cuda: {env: [{name: A, value: a}]}},
	toolkit: {installDir: /t, env: [{name: A, value: a}]}, gfd: {args: [a], version: v9}, dcgm: {enabled: true}, nodeStatusExporter: {enabled: true},
	devicePlugin: {config: {name: c, default: d}, mps: {root: /m}, env: [{name: A, value: a}]},
	migManager: {config: {name: c}, gpuClientsConfig: {name: c}, env: [{name: A, value: a}]},
	dcgmExporter: {config: {name: c, create: true, data: x}, hostPID: true, annotations: {a: b}, enablePodLabels: true}}`

// TestRestartsAgreeWithTheCharts runs under make test-charts, on each of the operator's charts that GPUFLEET_CHARTS has.
func TestRestartsAgreeWithTheCharts(t *testing.T) {
	charts, _ := filepath.Glob(filepath.Join(os.Getenv("GPUFLEET_CHARTS"), "gpu-operator-v*.tgz"))
	if len(charts) == 0 {
		t.Fatal("GPUFLEET_CHARTS has no chart of the operator")
	}
	for _, chart := range charts {
		version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(chart), "gpu-operator-"), ".tgz")
		for _, byResource := range []bool{false, true} {
			t.Run(fmt.Sprint(version, "/", byResource), func(t *testing.T) {
				plain := flow(fmt.Sprintf("{driver: {nvidiaDriverCRD: {enabled: %t}}}", byResource))
				many := values.Merge(flow(manyValues), plain)
				stored := map[*values.Value][]*values.Value{plain: storedObjects(t, chart, plain), many: storedObjects(t, chart, many)}
				install := func(objects []*values.Value, given *values.Value) *change.Restarts {
					text, _ := given.MarshalJSON()
					return installing(clusterInput(t, objects...), version, string(text))
				}
				for given, objects := range stored {
					if r := install(objects, given); len(r.Components)+len(r.Drivers)+len(r.Unknown) > 0 {
						t.Errorf("the installed values restart something: %s", causes(r))
					}
					var recorded []*values.Value
					for _, object := range objects {
						recorded = append(recorded, manifest.RecordObject(object))
					}
					if r := install(recorded, given); r.Any() {
						t.Errorf("the installed values restart something in a snapshot: %s", causes(r))
					}
				}
				predict := func(objects []*values.Value) *allocation.Allocation {
					s, _ := clusterInput(t, objects...).Sites("")
					return allocation.Predict(s)
				}
				want := causes(change.Restarted(predict(stored[plain]), predict(stored[many])))
				if got := causes(install(stored[plain], many)); got != want {
					t.Errorf("by the values:\n%s\nby the chart's output:\n%s", got, want)
				}
			})
		}
	}
}

func causes(r *change.Restarts) string {
	text := fmt.Sprint(r.Components, r.Unknown)
	for _, d := range r.Drivers {
		text += fmt.Sprint(d.Effect, d.Settings, d.Undecided)
	}
	return text
}

// storedObjects returns the chart's ClusterPolicy and NVIDIADriver, as its CRDs make the API server store them.
func storedObjects(t *testing.T, chart string, given *values.Value) []*values.Value {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "helm", "template", "g", chart, "--include-crds", "--values", "-")
	cmd.Stdin = strings.NewReader(string(given.YAML()))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	schemas := map[string]*values.Value{}
	var objects []*values.Value
	for document := range strings.SplitSeq(string(out), "\n---\n") {
		if !strings.Contains(document, "kind: ClusterPolicy\n") && !strings.Contains(document, "kind: NVIDIADriver\n") {
			continue
		}
		doc := values.MustParse(document)
		if doc.Get("kind").Text() == "CustomResourceDefinition" {
			schemas[doc.At("spec.names.kind").Text()] = doc.At("spec.versions").Items()[0].At("schema.openAPIV3Schema.properties.spec")
			continue
		}
		doc = values.Merge(doc, flow("{metadata: {uid: u, resourceVersion: '1'}}"))
		objects = append(objects, doc.With([]string{"spec"}, prunedAndDefaulted(doc.Get("spec"), schemas[doc.Get("kind").Text()])))
	}
	return objects
}

func prunedAndDefaulted(v, schema *values.Value) *values.Value {
	if !v.IsSet() {
		return schema.Get("default")
	}
	if schema.Get("properties") == nil {
		return v
	}
	var fields []values.Field
	for _, property := range schema.Get("properties").Fields() {
		fields = append(fields, values.F(property.Key, prunedAndDefaulted(v.Get(property.Key), property.Value)))
	}
	return values.NewMap(v.Pos(), fields...)
}
