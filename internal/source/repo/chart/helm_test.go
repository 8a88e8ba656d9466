package chart_test

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const judged = `
-- Chart.yaml --
apiVersion: v2
name: top
version: 1.2.3
appVersion: "1.10"
dependencies:
- {name: sub, version: 0.1.0, alias: one, condition: 'one.absent,use.one', tags: [extra]}
- {name: sub, version: 0.1.0, alias: two, tags: [extra, other]}
- {name: sub, version: 0.1.0, alias: three, condition: 'one.absent, use.one', tags: [extra]}
- {name: sub, version: 0.1.0, alias: four}
-- values.yaml --
use: {one: true}
tags: {extra: false, other: true}
global: {site: top}
one: {size: 2}
four: {enabled: false}
apps:
  gpu-operator: {wave: 1, values: {mig: {strategy: single}, list: [a, 1, true]}}
  skipped: {skip: true}
  web: {}
defaults: {values: {mig: {strategy: none}, ratio: 0.5}}
text: 'for {{ .Chart.Name }}'
dropped: here
-- values-lab.yaml --
apps:
  gpu-operator: {values: {mig: {strategy: mixed}}}
dropped: null
one: {gone: null}
-- files/a.yaml --
version: v1
sharing: {}
-- files/b.txt --
one
two
-- templates/_helpers.tpl --
{{- define "labels" -}}
chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
app: {{ .Chart.AppVersion | quote }}
{{- end }}
-- templates/apps.yaml --
{{- $count := 0 }}
{{- range $name, $app := .Values.apps }}
{{- if $app.skip }}{{ continue }}{{ end }}
{{- $count = add1 $count }}
{{- $all := mergeOverwrite (deepCopy $.Values.defaults) $app }}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: {{ $name }}
  labels: {{- include "labels" $ | nindent 4 }}
  annotations:
    wave: {{ $app.wave | default 0 | quote }}
    count: "{{ $count }}"
    dug: {{ dig "values" "mig" "strategy" "unset" $app }}
    has: {{ hasKey $app "values" | ternary "with" "without" }}
spec:
  project: {{ tpl $.Values.text $ }}
  source:
    helm:
      {{- with $all.values }}
      valuesObject: {{ toJson . }}
      values: |
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
-- templates/files.yaml --
apiVersion: v1
kind: ConfigMap
metadata: {name: files}
data:
  dropped: {{ .Values.dropped | default "gone" }}
  lines: {{ .Files.Lines "files/b.txt" | join "," }}
  got: {{ .Files.Get "files/b.txt" | b64enc }}
  seen: "{{ .Values.two.size }}"
{{ (.Files.Glob "files/*.yaml").AsConfig | indent 2 }}
-- charts/sub/Chart.yaml --
apiVersion: v2
name: sub
version: 0.1.0
-- charts/sub/values.yaml --
size: 1
gone: here
global: {site: sub, own: sub}
-- charts/sub/templates/map.yaml --
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Chart.Name }}
data:
  all: "{{ .Values.size }} {{ .Values.gone }} {{ .Values.global.site }} {{ .Values.global.own }}"
`

func TestRendersAsHelmDoes(t *testing.T) {
	helm := need.Program(t, "helm")
	t.Chdir(t.TempDir())
	if err := txtar.Write(txtar.Parse([]byte(judged)), "."); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), helm, "template", ".", "--values", "values-lab.yaml").Output()
	if err != nil {
		t.Fatal(err)
	}
	want, err := repo.ParseDocuments("helm", out)
	if err != nil {
		t.Fatal(err)
	}
	got := repotest.Deploy(t, ".", chart.Reader).Roots[0].Parts[0].Objects
	if len(got) != len(want) || len(want) != 6 {
		t.Errorf("got %d objects, and Helm %d", len(got), len(want))
	}
	for _, object := range want {
		if !slices.ContainsFunc(got, func(ours *values.Value) bool { return values.Equal(ours, object) }) {
			t.Errorf("Helm makes\n%s\nwhich is not among\n%s", object.YAML(), values.NewList(object.Pos(), got...).YAML())
		}
	}
}
