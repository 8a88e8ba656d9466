package policystack_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

func TestLayersMergeAsInHelm(t *testing.T) {
	for _, c := range []struct{ defaults, first, second, want string }{
		{"{a: 1, l: [1]}", "{b: 2}", "{l: [2]}", `{"a":1,"l":[2],"b":2}`},
		{"{a: 1}", "{}", "{}", `{"a":1}`},
		{"{a: 1}", "{a: null}", "{}", `{}`},
		{"{a: 1}", "{b: 2}", "{b: null}", `{"a":1,"b":null}`},
		{"{a: 1}", "text", "{b: 2}", `{"a":1,"b":2}`},
		{"{a: {b: 1}}", "{a: null}", "{a: {c: 2}}", `{"a":{"b":1,"c":2}}`},
	} {
		stack, err := policystack.Open(write(t, "-- stack/a/Chart.yaml --\nname: a\n-- stack/a/values.yaml --\nx: "+c.defaults), nil)
		ok(t, err)
		_, merged := stack.Values(&policystack.Cluster{Layers: []*values.Value{tree(t, "x: "+c.first), tree(t, "x: "+c.second)}}, "a")
		if got := merged.Get("x").String(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// sample uses what differs most between text/template and Helm.
const sample = `apiVersion: v1
kind: ConfigMap
data:
  merged: {{ toJson .Values.random | quote }}
  scalars: "{{ range .Values.scalars }}{{ . }} {{ kindOf . }}, {{ end }}"
  missing: "<{{ .Values.none }}|{{ (.Values.none).deeper }}|{{ .Values.none | default 3 }}|{{ eq .Values.none "a" }}|{{ range .Values.none }}x{{ else }}e{{ end }}>"
  yaml: {{ toYaml .Values.scalars | quote }}
  nested: {{ dict "b" (list 1 (dict "c" "x\ny")) "a" nil 3 | toYaml | quote }}
  parsed: {{ list (fromYaml "a: 010") (fromYamlArray "[on]") (fromJson "{\"a\":1}") (fromJsonArray "[2]") (hasKey (fromYaml "[") "Error") | toJson | quote }}
  files: {{ list (.Files.Glob "f/**").AsConfig (.Files.Glob "f/*.{txt,md}").AsSecrets (.Files.Lines "f/a.txt") (.Files.Get "none") | toJson | quote }}
  tpl: {{ tpl "{{ define \"own\" }}{{ .Release.Name }}{{ end }}{{ include \"own\" . }}/{{ .Chart.Name }}" . }}
  loop: "{{ range $i := until 5 }}{{ if eq $i 1 3 }}{{ continue }}{{ end }}{{ printf "%02d" $i }}{{ end }}"
`

func randomTree(r *rand.Rand, depth int, nulls bool) string {
	switch n := r.IntN(8); {
	case n == 0 && nulls:
		return "null"
	case n == 1:
		return fmt.Sprintf("[%d]", r.IntN(9))
	case n == 2 || depth == 0:
		return fmt.Sprint(r.IntN(9))
	}
	var fields []string
	for _, key := range r.Perm(3)[:r.IntN(4)] {
		fields = append(fields, fmt.Sprintf("k%d: %s", key, randomTree(r, depth-1, nulls)))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func TestAConverterWritesWhatHelmWould(t *testing.T) {
	need.Time(t)
	need.Program(t, "helm")
	r := rand.New(rand.NewPCG(1, 2))
	random := func(nulls bool) string {
		text := "random:\n"
		for i := range 300 {
			text += fmt.Sprintf("  case%d: %s\n", i, randomTree(r, 3, nulls))
		}
		return text
	}
	defaults, first, second := random(false)+"scalars: [on, 010, 1.10, 10000000, 0x1f, '7', 2001-01-01]\n", random(true), random(true)
	const files = "-- f/a.txt --\none\ntwo\n-- f/deep/b.md --\nthree\n"

	chart := write(t, "-- Chart.yaml --\n{apiVersion: v2, name: a, version: 1.0.0}\n-- values.yaml --\n"+defaults+
		"-- first.yaml --\n"+first+"-- second.yaml --\n"+second+files+"-- templates/c.yaml --\n"+sample)
	out, err := exec.Command("helm", "template", "a-c", chart, "-f", filepath.Join(chart, "first.yaml"), "-f", filepath.Join(chart, "second.yaml")).Output()
	ok(t, err)

	element := strings.Replace(oneConverter, "policyNamespace:", defaults+"policyNamespace:", 1) + sample + strings.ReplaceAll(files, "-- f/", "-- stack/a/f/")
	stack, err := policystack.Open(write(t, element), nil)
	ok(t, err)
	rendered, err := stack.Render(&policystack.Cluster{Name: "c", Layers: []*values.Value{tree(t, first), tree(t, second)}})
	ok(t, err)
	got := tree(t, string(rendered[0].Data)).At("spec.policy-templates").Items()[0].At("objectDefinition.spec.object-templates").Items()[0].At("objectDefinition.data")

	want := tree(t, string(out)).Get("data")
	for _, f := range want.Without("merged").Fields() {
		if !values.Equal(f.Value, got.Get(f.Key)) {
			t.Errorf("%s: Helm gives %s, and we %s", f.Key, f.Value.Text(), got.Get(f.Key).Text())
		}
	}
	// Versions of Helm differ on whether a null that removes nothing is kept.
	ours, helms := tree(t, got.Get("merged").Text()).WithoutNulls(), tree(t, want.Get("merged").Text()).WithoutNulls()
	if !values.Equal(ours, helms) || len(helms.Fields()) == 0 {
		t.Errorf("Helm merges to\n%s\nand we to\n%s", helms.YAML(), ours.YAML())
	}
}
