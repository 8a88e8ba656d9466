package check_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// TestEveryRuleHasExamples runs testdata/rules/<rule>.txtar. Each folder in it
// is one input, and its name begins with the verdict: error, warning or pass.
// The archive's comment has a line "<folder>: <text>" for each one that fails,
// with text that the finding must contain. An input that passes has no error at all.
//
// A file fleet.yaml is short for a fleet of one cluster that declares both
// charts, and the files in folders beside it are that fleet's. An element there
// needs no Chart.yaml. A file named render has a target to render for. Files are templates with the delimiters «», and the functions below.
func TestEveryRuleHasExamples(t *testing.T) {
	for _, rule := range check.Rules() {
		if rule.ChartOnly {
			continue
		}
		t.Run(rule.ID, func(t *testing.T) {
			archive, err := txtar.ParseFile(filepath.Join("testdata", "rules", rule.ID+".txtar"))
			if err != nil {
				t.Fatal(err)
			}
			verdicts := map[string]bool{}
			for name, paths := range writeExamples(t, archive) {
				verdict, _, _ := strings.Cut(name, "-")
				verdicts[verdict] = true
				t.Run(name, func(t *testing.T) {
					result, err := engine.Load(t.Context(), engine.Request{Paths: paths, Render: renderingOf(archive, name), Drift: rule.ID == check.RuleFleetDrift})
					if err != nil {
						t.Fatal(err)
					}
					_, want, _ := strings.Cut("\n"+string(archive.Comment), "\n"+name+": ")
					want, _, _ = strings.Cut(want, "\n")
					wantVerdict(t, rule, verdict, want, findingsOf(t, rule, result))
				})
			}
			if !verdicts["pass"] || !verdicts[string(rule.Severity)] || rule.Severity == diag.Warning && verdicts["error"] {
				t.Errorf("the rule needs an example that passes, and its worst must be %s; it has %v", rule.Severity, verdicts)
			}
			if rule.Why == "" || rule.Fix == "" {
				t.Error("the rule needs a reason and a fix")
			}
		})
	}
}

func renderingOf(archive *txtar.Archive, example string) *engine.Rendering {
	for _, f := range archive.Files {
		if f.Name == example+"/render" {
			i := slices.IndexFunc(render.Targets, func(t *render.Target) bool { return t.Name == string(bytes.TrimSpace(f.Data)) })
			return &engine.Rendering{Target: render.Targets[i]}
		}
	}
	return nil
}

func findingsOf(t *testing.T, rule check.Rule, result *engine.Result) diag.Findings {
	t.Helper()
	if !rule.PlanOnly {
		return result.Findings()
	}
	plan, err := result.Clusters[0].Plan(plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return plan.Findings
}

func wantVerdict(t *testing.T, rule check.Rule, verdict, want string, findings diag.Findings) {
	t.Helper()
	all, _ := json.MarshalIndent(findings, "", " ")
	own := slices.DeleteFunc(slices.Clone(findings), func(f diag.Finding) bool { return f.Rule != rule.ID })
	if verdict == "pass" {
		if len(own) > 0 || findings.HasErrors() {
			t.Errorf("want nothing of this rule and no error, got %s", all)
		}
		return
	}
	if len(own) != 1 || string(own[0].Severity) != verdict || verdict == "warning" && findings.HasErrors() && rule.Severity == diag.Error {
		t.Fatalf("want one %s of this rule, got %s", verdict, all)
	}
	f := own[0]
	if text := f.Message + "\n" + f.Fix; want == "" || !strings.Contains(text, want) {
		t.Errorf("want a finding with %q, got:\n%s", want, text)
	}
	if f.Line == 0 && !rule.PlanOnly || f.Fix == "" {
		t.Errorf("the finding lacks a file, a line or a fix: %+v", f)
	}
}

const baseFleet = `gpu:
  components:
    gpu-operator: {version: v26.7.0}
    nvidia-dra-driver-gpu: {version: 0.4.1}
`

// writeExamples returns the paths to check for each folder of the archive.
func writeExamples(t *testing.T, archive *txtar.Archive) map[string][]string {
	t.Helper()
	root, examples := t.TempDir(), map[string][]string{}
	write := func(data []byte, elements ...string) string {
		file := filepath.Join(append([]string{root}, elements...)...)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, data, 0o644); err != nil {
			t.Fatal(err)
		}
		return file
	}
	for _, f := range archive.Files {
		var text bytes.Buffer
		if err := template.Must(template.New(f.Name).Delims("«", "»").Funcs(shorthands).Parse(string(f.Data))).Execute(&text, nil); err != nil {
			t.Fatal(err)
		}
		name, below, _ := strings.Cut(f.Name, "/")
		if below == "render" {
			continue
		}
		if strings.Contains(below, "/") {
			write(text.Bytes(), name, "f", below)
			if isElement, _ := path.Match("stack/*/values.yaml", below); isElement {
				write([]byte(chart(path.Base(path.Dir(below)), "3.4.0")), name, "f", path.Dir(below), "Chart.yaml")
			}
			continue
		}
		if path.Base(f.Name) != "fleet.yaml" {
			examples[name] = append(examples[name], write(text.Bytes(), f.Name))
			continue
		}
		write([]byte("valueFiles: []\n"), name, "f", "fleet", "c.yaml")
		write(text.Bytes(), name, "f", "values", "clusters", "c.yaml")
		examples[name] = append(examples[name], filepath.Dir(write([]byte(baseFleet), name, "f", "values.yaml")))
	}
	return examples
}

// The shorthands write the items of a dump, which "list" begins.
var shorthands = template.FuncMap{
	"list":  func() string { return "apiVersion: v1\nkind: List\nitems:" },
	"node":  node,
	"chart": chart,
	// host is a whole document: the snapshot of one machine.
	"host": func(name, measured string) string {
		return "{apiVersion: gpufleet.dev/v1alpha1, kind: Snapshot, measurements: [{type: Host, subtypes: [{subtype: nodes, items: [{context: {node: " +
			name + "}, data: {" + measured + "}}]}]}]}"
	},
	// release is a whole document: a HelmRelease of that version of a chart.
	"release": func(chart, version, values string) string {
		return "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: " + chart + ", namespace: gpu}, spec: {chart: {spec: {chart: " +
			chart + ", version: '" + version + "'}}, values: " + values + "}}"
	},
	"policy": func(spec string) string {
		return "- {apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: cluster-policy}, spec: " + spec + "}"
	},
	"daemonset": func(name, podSpec string) string {
		return "- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: " + name + ", namespace: kube-system}, spec: {template: {spec: " + podSpec + "}}}"
	},
}

// chart returns the Chart.yaml of an element.
func chart(name, library string) string {
	return "{name: " + name + ", dependencies: [{name: policy-library, version: " + library + "}]}"
}

// node returns a discovered node that advertises its GPUs whole. Each change is
// KEY=VALUE for a label, which is under nvidia.com/ unless it has a slash or
// begins with gke, KEY- to remove one, taint:KEY:EFFECT, has:RESOURCE=COUNT in
// place of the GPUs, or the name of a field of nodeInfo and :VALUE.
func node(name, model string, gpus int, changes ...string) string {
	m := gpu.ByID(model)
	count, _ := json.Marshal(gpus)
	labels := map[string]string{site.LabelPCIPresent: "true", site.LabelGPUProduct: m.Products[0].Label(), site.LabelGPUCount: string(count)}
	allocatable, info := map[string]string{"cpu": "8", gpu.Resource: string(count)}, map[string]string{}
	var taints []map[string]string
	for _, change := range changes {
		verb, rest, _ := strings.Cut(change, ":")
		key, value, isLabel := strings.Cut(change, "=")
		if !strings.Contains(key, "/") && !strings.HasPrefix(key, "gke") {
			key = "nvidia.com/" + key
		}
		switch {
		case verb == "taint":
			key, effect, _ := strings.Cut(rest, ":")
			taints = append(taints, map[string]string{"key": key, "effect": effect})
		case verb == "has":
			resource, count, _ := strings.Cut(rest, "=")
			allocatable = map[string]string{"cpu": "8", gpu.Resource: "0"}
			maps.Copy(allocatable, map[string]string{resource: count})
		case rest != "":
			info[verb] = rest
		case isLabel:
			labels[key] = value
		default:
			delete(labels, strings.TrimSuffix(key, "-"))
		}
	}
	text, _ := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Node", "metadata": map[string]any{"name": name, "labels": labels},
		"spec": map[string]any{"taints": taints}, "status": map[string]any{"allocatable": allocatable, "nodeInfo": info},
	})
	return "- " + string(text)
}
