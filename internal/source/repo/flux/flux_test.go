package flux_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/flux"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

func TestReader(t *testing.T) { repotest.Run(t, kustomize.Reader, flux.Reader, chart.Reader) }

func deploy(t testing.TB, archive string) *repo.Outcome {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte(archive)), dir); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	return repotest.Deploy(t, ".", kustomize.Reader, flux.Reader)
}

func onlyRelease(t *testing.T, outcome *repo.Outcome) *helm.Release {
	t.Helper()
	var releases []*helm.Release
	for _, root := range outcome.Roots {
		for _, part := range root.Parts {
			releases = append(releases, part.Releases...)
		}
	}
	if len(releases) != 1 {
		t.Fatalf("want one release, got\n%s", repotest.Describe(outcome))
	}
	return releases[0]
}

const (
	kustomization = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: gpu}\nspec:\n  path: ./gpu\n"
	helmRelease   = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: gpus}\nspec:\n"
)

func TestAConfigInGeneratedValuesHasTheLinesOfItsFileAndOfItsVariables(t *testing.T) {
	r := onlyRelease(t, deploy(t, "-- sync.yaml --\n"+kustomization+`  postBuild:
    substitute:
      REPLICAS: "1"
-- gpu/kustomization.yaml --
resources: [release.yaml]
configMapGenerator: [{name: values, files: [values.yaml], options: {disableNameSuffixHash: true}}]
-- gpu/release.yaml --
`+helmRelease+`  chart: {spec: {chart: nvidia-device-plugin}}
  valuesFrom: [{kind: ConfigMap, name: values}]
-- gpu/values.yaml --
config:
  map:
    shared: |
      sharing:
        timeSlicing:
          resources:
            - name: nvidia.com/gpu
              replicas: ${REPLICAS:=4}
`))
	config, err := r.Merge().All.At("config.map.shared").Document()
	if err != nil {
		t.Fatal(err)
	}
	resource := config.At("sharing.timeSlicing.resources").Items()[0]
	got := fmt.Sprint(resource.Locate("name"), " ", resource.Locate("replicas"), " ", resource.Get("replicas").Kind())
	if want := filepath.FromSlash("gpu/values.yaml:7:21 sync.yaml:8:17 a number"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRecognisesThePatchThatTakesThePluginsNameOffTheClass(t *testing.T) {
	for patch, want := range map[string]bool{
		"{kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {extendedResourceName: null}}":                true,
		"{kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {extendedResourceName: null, selectors: []}}": false,
		"{kind: DeviceClass, metadata: {name: mig.nvidia.com}, spec: {extendedResourceName: null}}":                false,
	} {
		r := onlyRelease(t, deploy(t, "-- release.yaml --\n"+helmRelease+
			"  chart: {spec: {chart: dra-driver-nvidia-gpu}}\n  postRenderers: [{kustomize: {patches: [{patch: '"+patch+"'}]}}]\n"))
		if isWhole := len(r.Merge().Missing) == 0; r.DropsGPUResource != want || isWhole != want {
			t.Errorf("%s: drops the name: %t; has all its values: %t", patch, r.DropsGPUResource, isWhole)
		}
	}
}

func TestRefusesVariablesThatExplode(t *testing.T) {
	got := repotest.Describe(deploy(t, "-- sync.yaml --\n"+kustomization+"  postBuild: {substitute: {A: "+strings.Repeat("a", 1<<16)+"}}\n"+
		"-- gpu/release.yaml --\n"+helmRelease+"  chart: {spec: {chart: gpu-operator}}\n  values:\n    text: "+strings.Repeat("${A}", 1<<12)+"\n"))
	if want := "limit of 16 MiB"; !strings.Contains(got, want) {
		t.Errorf("want %q in %.300s", want, got)
	}
}

func TestAReleaseOfADumpKeepsItsFailureAndIsNotRefusedForWhatTheDumpLacks(t *testing.T) {
	objects, err := repo.ParseDocuments("dump.yaml", []byte(helmRelease+`  chart: {spec: {chart: gpu-operator}}
  valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: more, optional: true}]
status:
  conditions: [{status: "False", reason: UpgradeFailed, message: timed out}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {other: a}}
---
`+strings.Replace(kustomization, "./gpu", "./gpu-operator", 1)))
	if err != nil {
		t.Fatal(err)
	}
	outcome, err := repo.Deploy(t.Context(), []repo.Reader{flux.Reader}, repo.Input{Given: []repo.Given{{Path: "dump.yaml", Objects: objects, Live: true}}})
	if err != nil {
		t.Fatal(err)
	}
	r := onlyRelease(t, outcome)
	got := repotest.Describe(outcome)
	if r.Failure.Message != "timed out" || len(r.Merge().Missing) != 2 || strings.Contains(got, "refused") || strings.Contains(got, "unread") {
		t.Errorf("failure %q, and\n%s", r.Failure.Message, got)
	}
}
