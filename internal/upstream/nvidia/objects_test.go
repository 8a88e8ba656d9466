package nvidia_test

import (
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func parse(t *testing.T, text string) *values.Value {
	t.Helper()
	tree, err := values.ParseYAML(diag.Pos{File: "values.yaml", Line: 1, Column: 1}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestSpecSaysWhatTheValuesSay(t *testing.T) {
	for _, c := range []struct{ name, given, path, want string }{
		{"a switch that the chart turns off stays off", `{}`, "dcgm", `{enabled: false}`},
		{"a value beats the base", `dcgm: {enabled: true}`, "dcgm", `{enabled: true}`},
		{"a required section outlives a null", `gfd: null`, "gfd", `{}`},
		{"a moved setting finds its place", `driver: {upgradePolicy: {gpuPodDeletion: {force: true}}}`, "driver.upgradePolicy", `{autoUpgrade: true, podDeletion: {force: true}}`},
		{"a version is text, and brings the rest of its image", `toolkit: {version: 1.10}`, "toolkit", `{version: "1.10", repository: nvcr.io/nvidia/k8s, image: container-toolkit}`},
		{"a mirror takes the chart's version", `gfd: {repository: mirror.example}`, "gfd", `{repository: mirror.example, image: k8s-device-plugin, version: v0.20.0}`},
		{"the validator is the operator's image", `validator: {repository: mirror.example}`, "validator.version", `v26.7.0`},
		{"a count that the chart quotes is text", `daemonsets: {rollingUpdate: {maxUnavailable: 2}}`, "daemonsets.rollingUpdate.maxUnavailable", `"2"`},
		{"open maps pass whole", `daemonsets: {labels: {a.b/c: d}}`, "daemonsets", `{labels: {a.b/c: d}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			spec, chartOnly, err := nvidia.Spec(parse(t, c.given), nvidia.Newest(site.OperatorChart).Version)
			if err != nil || len(chartOnly) > 0 || !values.Equal(spec.At(c.path), parse(t, c.want)) {
				t.Errorf("got %s, %v, %v; want %s", spec.At(c.path), chartOnly, err, c.want)
			}
		})
	}
}

func TestObjectsAreThoseThatTheChartMakes(t *testing.T) {
	objects, chartOnly, err := nvidia.Objects(parse(t, `
nfd: {enabled: false}
operator: {upgradeCRD: true, runtimeClass: nvidia}
migManager: {config: {create: true, name: mig, data: {config.yaml: a}}}
devicePlugin: {config: {create: false, name: mine, data: {a: b}}}
dcgmExporter: {config: {create: true, name: metrics, data: "x,y"}}
extraObjects: ["{apiVersion: v1, kind: Secret, metadata: {name: s}}"]`), nvidia.Newest(site.OperatorChart).Version, "ns")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, o.Get("kind").Text()+" "+o.At("metadata.namespace").Text()+"/"+o.At("metadata.name").Text()+" "+strings.Join(o.Get("data").Keys(), ","))
	}
	if want := []string{"ConfigMap ns/mig config.yaml", "ConfigMap ns/metrics dcgm-metrics.csv", "Secret ns/s ", "ClusterPolicy /gpu-cluster-policy "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := []string{"nfd", "operator.upgradeCRD"}; !slices.Equal(chartOnly, want) {
		t.Errorf("left out %q, want %q", chartOnly, want)
	}
}

func TestObjectsRefuseWhatOnlyTheChartCanMake(t *testing.T) {
	for given, want := range map[string]string{
		`driver: {nvidiaDriverCRD: {enabled: true}}`:                  "default NVIDIADriver",
		`extraObjects: [{metadata: {name: "{{ .Release.Name }}"}}]`:   "is a template",
		`extraObjects: [{kind: Secret}]`:                              "needs an apiVersion",
		`gfd: {repository: mirror.example}`:                           "also needs gfd.version",
		`vgpuManager: {repository: mirror.example, image: a-manager}`: "also needs vgpuManager.version",
	} {
		if _, _, err := nvidia.Objects(parse(t, given), "v25.3.9", "ns"); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "values.yaml:1:") {
			t.Errorf("%s: got %v, want an error at its line with %q", given, err, want)
		}
	}
}
