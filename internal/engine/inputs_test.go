package engine_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func application(name, destination, source string) string {
	return fmt.Sprintf("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: %s}\nspec:\n  destination: {name: %s}\n  %s\n", name, destination, source)
}

func operatorApp(destination, helm string) string {
	return application("gpus", destination, "source: {chart: gpu-operator, targetRevision: v26.7.0, helm: "+helm+"}")
}

func helmRelease(spec string) string {
	return "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: gpus}\nspec:\n  " + spec + "\n"
}

const (
	operatorChart = "chart: {spec: {chart: gpu-operator, version: v26.7.0}}\n  "
	mixed         = "mig: {strategy: mixed}\n"
	none          = "mig: {strategy: none}\n"
	draValues     = "gpuResourcesEnabledOverride: true\n"
)

// strategies walks a repository, and returns each cluster's MIG strategy with
// the file that set it, and whether the cluster has the DRA driver.
func strategies(t *testing.T, files map[string]string, each string) map[string]string {
	t.Helper()
	t.Chdir(writeTree(t, files))
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{"."}, Each: each})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, c := range result.Clusters {
		s := c.Proposed.Site
		switch op := s.Operator; {
		case op == nil:
			got[c.Name] = "no operator"
		case !op.Strategy.Known:
			got[c.Name] = "unknown"
		default:
			got[c.Name] = strings.TrimSpace(op.Strategy.Value + " " + filepath.ToSlash(op.Strategy.Pos.File))
		}
		if s.DRA != nil {
			got[c.Name] += ", dra"
		}
	}
	return got
}

type files = map[string]string

func TestFindsTheValuesThatAReleaseGets(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"bare":                          {files{"v.yaml": mixed, "other.yaml": "driver: {enabled: true}"}, "mixed v.yaml"},
		"in several documents":          {files{"v.yaml": "---\n---\n" + none + "---\n" + mixed}, "mixed v.yaml"},
		"under an umbrella":             {files{"v.yaml": "global: {}\ngpu-operator:\n  enabled: true\n  " + mixed}, "mixed v.yaml"},
		"under an alias":                {files{"v.yaml": "gpus:\n  " + mixed}, "mixed v.yaml"},
		"umbrella, turned off":          {files{"v.yaml": "gpu-operator:\n  enabled: false\n  " + mixed, "d.yaml": draValues}, "no operator, dra"},
		"in a wrapper of the same name": {files{"v.yaml": "gpu-operator:\n  gpu-operator:\n    " + mixed}, "mixed v.yaml"},
		"in an app of apps":             {files{"v.yaml": "gpuOperator:\n  version: 1\n  values:\n    " + mixed}, "mixed v.yaml"},
		"turned off by a condition": {files{"Chart.yaml": "apiVersion: v2\nname: stack\ndependencies: [{name: gpu-operator, condition: gpus.on}]",
			"values.yaml": "gpus: {on: false}\ngpu-operator:\n  " + mixed, "dra/v.yaml": draValues}, "no operator, dra"},
		"beside another chart's": {files{"v.yaml": mixed, "x/values.yaml": "toolkit: {enabled: true}\nreplicas: 1\ningress: {}\nnvidia: {migStrategy: none}"}, "mixed v.yaml"},
		"beside an archive":      {files{"v.yaml": mixed, ".old/v.yaml": none}, "mixed v.yaml"},
		"beside a DaemonSet with placeholders": {files{"v.yaml": mixed, "d.yaml": "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: exporter}\nspec:\n  template:\n    spec:\n" +
			"      nodeSelector: {nvidia.com/gpu.present: 'true'}\n      containers: [{image: x, ports: [{containerPort: '${PORT}'}]}]"}, "mixed v.yaml"},
		"K3s":                            {files{"h.yaml": "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: g}\nspec:\n  chart: gpu-operator\n  valuesContent: |\n    " + mixed}, "mixed h.yaml"},
		"Kustomize":                      {files{"x/kustomization.yaml": "helmCharts: [{name: gpu-operator, valuesFile: v.yaml}]", "x/v.yaml": mixed}, "mixed x/v.yaml"},
		"Argo CD, from the root":         {files{"apps/a.yaml": operatorApp("x", "{valueFiles: [$v/values.yaml]}"), "values.yaml": mixed, "apps/web/values.yaml": "a: b", "apps/values.yaml": "a: b"}, "mixed values.yaml"},
		"Argo CD, not a stranger's file": {files{"apps/a.yaml": operatorApp("x", "{valueFiles: [prod.yaml]}"), "web/prod.yaml": "a: b"}, "unknown"},
		"beside a template":              {files{"v.yaml": mixed, "templates/x.yaml": "{{- if .Values.x }}\nnvidia.com/gpu: [\n{{- end }}"}, "mixed v.yaml"},
		"beside Kyverno":                 {files{"v.yaml": mixed, "k.yaml": "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: k}"}, "mixed v.yaml"},

		"Argo CD, no values":             {files{"a.yaml": operatorApp("x", "{}")}, "single"},
		"Argo CD, values":                {files{"a.yaml": operatorApp("x", `{values: "mig: {strategy: mixed}"}`)}, "mixed a.yaml"},
		"Argo CD, valuesObject wins":     {files{"a.yaml": operatorApp("x", `{values: "mig: {strategy: mixed}", valuesObject: {a: b}}`)}, "single"},
		"Argo CD, parameters are last":   {files{"a.yaml": operatorApp("x", "{valuesObject: {mig: {strategy: mixed}}, parameters: [{name: mig.strategy, value: none}]}")}, "none a.yaml"},
		"Argo CD, files in their order":  {files{"a.yaml": operatorApp("x", "{valueFiles: [$v/env/z.yaml, $v/env/b.yaml]}"), "env/z.yaml": none, "env/b.yaml": mixed}, "mixed env/b.yaml"},
		"Argo CD, a later file missing":  {files{"a.yaml": operatorApp("x", "{valueFiles: [$v/env/z.yaml, $v/env/b.yaml]}"), "env/z.yaml": none}, "unknown"},
		"Argo CD, inline over a missing": {files{"a.yaml": operatorApp("x", "{valueFiles: [$v/gone.yaml], valuesObject: {mig: {strategy: mixed}}}")}, "mixed a.yaml"},
		"Argo CD, several sources": {files{"a.yaml": application("gpus", "x", "sources: [{ref: v}, {chart: gpu-operator, targetRevision: v26.7.0, helm: {valueFiles: [$v/op.yaml]}}, {repoURL: 'oci://example.org/dra-driver-nvidia-gpu', targetRevision: 0.4.1}]"),
			"op.yaml": mixed}, "mixed op.yaml, dra"},
		"Argo CD, an umbrella in Git": {files{"apps/a.yaml": application("stack", "x", "source: {path: charts/stack, helm: {valueFiles: [prod.yaml]}}"),
			"charts/stack/values.yaml": "gpu-operator:\n  " + none, "charts/stack/prod.yaml": "gpu-operator:\n  " + mixed}, "mixed charts/stack/prod.yaml"},

		"Flux, values": {files{"h.yaml": helmRelease(operatorChart + "values: {mig: {strategy: mixed}}")}, "mixed h.yaml"},
		"Flux, valuesFrom": {files{"h.yaml": helmRelease(operatorChart + "valuesFrom: [{kind: ConfigMap, name: v}]"),
			"c.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: v}\ndata:\n  values.yaml: |\n    " + mixed}, "mixed c.yaml"},
		"Flux, a target path is last": {files{"h.yaml": helmRelease(operatorChart + "values: {mig: {strategy: mixed}}\n  valuesFrom: [{kind: ConfigMap, name: v, valuesKey: s, targetPath: mig.strategy}]"),
			"c.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: v}\ndata: {s: none}"}, "none c.yaml"},
		"Flux, a Secret": {files{"h.yaml": helmRelease(operatorChart + "valuesFrom: [{kind: Secret, name: v}]")}, "unknown"},
		"Flux, a generated ConfigMap": {files{"h.yaml": helmRelease(operatorChart + "valuesFrom: [{kind: ConfigMap, name: v}]"),
			"kustomization.yaml": "resources: [h.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml=./helm/v.yaml], options: {disableNameSuffixHash: true}}]", "helm/v.yaml": mixed}, "mixed helm/v.yaml"},
		"Flux, chartRef": {files{"h.yaml": helmRelease("chartRef: {kind: OCIRepository, name: src}"),
			"s.yaml": "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: src}\nspec: {url: 'oci://example.org/charts/gpu-operator', ref: {tag: v26.7.0}}"}, "single"},
		"Flux, chartRef known by its values": {files{"h.yaml": helmRelease("chartRef: {kind: OCIRepository, name: src}\n  values: {mig: {strategy: mixed}}")}, "mixed h.yaml"},
		"Flux, a patch alone":                {files{"h.yaml": helmRelease("values: {toolkit: {enabled: false}}")}, "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(map[string]string{"": c.want}, strategies(t, c.files, "")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNeverMergesConflictingValues(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		each  string
		want  map[string]string
	}{
		"by folder": {
			files: files{"clusters/a/op/v.yaml": mixed, "clusters/a/dra/v.yaml": draValues, "clusters/b/op/v.yaml": none, "docs/x.yaml": "a: b"},
			want:  map[string]string{"clusters/a": "mixed clusters/a/op/v.yaml, dra", "clusters/b/op": "none clusters/b/op/v.yaml"},
		},
		"by file": {
			files: files{"dev.yaml": mixed, "prod.yaml": none},
			want:  map[string]string{"dev.yaml": "mixed dev.yaml", "prod.yaml": "none prod.yaml"},
		},
		"by destination": {
			files: files{
				"apps.yaml": operatorApp("east", "{valueFiles: [$v/east.yaml]}") + "---\n" + operatorApp("west", "{}"),
				"east.yaml": mixed,
				"dra.yaml":  application("dra", "west", "source: {chart: nvidia-dra-driver-gpu, targetRevision: 25.8.0}"),
			},
			want: map[string]string{"east": "mixed east.yaml", "west": "single, dra"},
		},
		"by folder, where each cluster has its own Argo CD": {
			files: files{"a/app.yaml": operatorApp("in-cluster", "{}"), "b/app.yaml": operatorApp("in-cluster", "{valuesObject: {mig: {strategy: none}}}")},
			want:  map[string]string{"a": "single", "b": "none b/app.yaml"},
		},
		"by the name of the folders": {
			files: files{"clusters/a/v.yaml": mixed, "clusters/b/v.yaml": draValues},
			want:  map[string]string{"clusters/a": "mixed clusters/a/v.yaml", "clusters/b": "no operator, dra"},
		},
		"by pattern": {
			files: files{"clusters/a/1.yaml": none, "clusters/a/2.yaml": mixed, "clusters/b/dra.yaml": draValues},
			each:  "clusters/*",
			want:  map[string]string{"clusters/a": "mixed clusters/a/2.yaml", "clusters/b": "no operator, dra"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, strategies(t, c.files, c.each)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

const campusSnapshot = "../../examples/campus/snapshots/campus.yaml"

func layoutOf(t testing.TB, data []byte) (view.Layout, *site.Site) {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{"-"}, Stdin: bytes.NewReader(data)})
	if err != nil {
		t.Fatal(err)
	}
	return view.NewLayout(result.Clusters[0].Proposed), result.Clusters[0].Proposed.Site
}

func TestADumpMeansTheSameHoweverItIsSaved(t *testing.T) {
	original, err := os.ReadFile(campusSnapshot)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := layoutOf(t, original)
	if got := want.Clusters[0].Capacity; got["nvidia.com/gpu"] != 12 {
		t.Fatalf("the snapshot has the capacity %v", got)
	}
	_, objects, _ := strings.Cut(string(original), "objects:\n")
	// A comment makes it large enough to be read an item at a time.
	list := "apiVersion: v1\nitems:\n" + strings.Repeat("# padding\n", 30000) + objects + "kind: List\n"
	asJSON, _ := yaml.YAMLToJSON([]byte(list))
	asArray, _ := yaml.YAMLToJSON([]byte(objects))
	var wide bytes.Buffer
	_ = binary.Write(&wide, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+strings.ReplaceAll(list, "\n", "\r\n"))))
	for name, data := range map[string][]byte{
		"a large List": []byte(list), "JSON": asJSON, "a JSON array": asArray, "from PowerShell": wide.Bytes(),
		"with a BOM": append([]byte("\uFEFF"), original...),
	} {
		t.Run(name, func(t *testing.T) {
			got, s := layoutOf(t, data)
			if diff := cmp.Diff(want, got); diff != "" || !s.HasAll(site.KindDaemonSet) || len(s.Cluster.Pods) != 3 {
				t.Errorf("contains %v and %d pods\n%s", s.Cluster.Kinds, len(s.Cluster.Pods), diff)
			}
		})
	}
}

// seedFromRules adds the inputs that the rules' own examples use.
func seedFromRules(f *testing.F, fleets bool) {
	paths, _ := filepath.Glob("../analysis/check/testdata/rules/*.txtar")
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		for _, file := range strings.Split(string(data), "\n-- ")[1:] {
			if name, text, _ := strings.Cut(file, " --\n"); strings.HasSuffix(name, "fleet.yaml") == fleets && !strings.Contains(text, "«") {
				f.Add([]byte(text))
			}
		}
	}
}

// FuzzDocuments checks that any input gives findings with a message and a fix, or an error.
func FuzzDocuments(f *testing.F) {
	seedFromRules(f, false)
	snapshot, _ := os.ReadFile(campusSnapshot)
	f.Add(snapshot)
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := engine.Load(t.Context(), engine.Request{Paths: []string{"-"}, Stdin: bytes.NewReader(data)})
		if err == nil {
			present(t, result)
		}
	})
}

// FuzzFleet checks the same for a fleet, and that one without errors renders to files without errors.
func FuzzFleet(f *testing.F) {
	seedFromRules(f, true)
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := writeTree(t, files{
			"fleet/c.yaml": "valueFiles: []", "values/clusters/c.yaml": string(data),
			"values.yaml": "gpu: {components: {gpu-operator: {version: v26.7.0}, nvidia-dra-driver-gpu: {version: 0.4.1}}}",
		})
		result, err := engine.Load(t.Context(), engine.Request{Paths: []string{dir}})
		if err != nil {
			return
		}
		present(t, result)
		c := result.Clusters[0]
		unsupplied := slices.ContainsFunc(c.Findings, func(f diag.Finding) bool { return f.Rule == "value-missing" || f.Rule == "configmap-taken-over" })
		if !c.Findings.HasErrors() && !unsupplied && len(c.Fleet.Pools) > 0 && len(c.Fleet.Spec.Waivers) == 0 {
			out := t.TempDir()
			renderTo(t, dir, engine.Rendering{Target: render.Helm, Dir: out})
			loadValid(t, out)
		}
	})
}

func present(t *testing.T, result *engine.Result) {
	var text bytes.Buffer
	for _, c := range result.Clusters {
		_ = view.NewLayout(c.Proposed).Text(&text, view.Style{})
	}
	_ = view.Report{Findings: result.Findings()}.Text(&text, view.Style{})
	if strings.ContainsAny(text.String(), "\x1b\r\x00") {
		t.Errorf("a control character reached the output: %q", text.String())
	}
	for _, finding := range result.Findings() {
		if finding.Message == "" || finding.Fix == "" {
			t.Errorf("a finding lacks a message or a fix: %+v", finding)
		}
	}
}
