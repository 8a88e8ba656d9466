package kustomize_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/flux"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var readers = []repo.Reader{kustomize.Reader, flux.Reader, chart.Reader}

func TestReader(t *testing.T) { repotest.Run(t, readers...) }

const policy = "apiVersion: nvidia.com/v1\nkind: ClusterPolicy\nmetadata: {name: gpus}\nspec: {mig: {strategy: single}}\n"

func enter(t testing.TB, archive *txtar.Archive) {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(archive, dir); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
}

func deploy(t *testing.T, files map[string]string) string {
	t.Helper()
	archive := &txtar.Archive{}
	for name, text := range files {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(text)})
	}
	enter(t, archive)
	return repotest.Describe(repotest.Deploy(t, ".", readers...))
}

func TestOpensNoConnectionRunsNoProgramAndPrintsNothing(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	programs := t.TempDir()
	for _, name := range []string{"git", "helm", "plugin"} {
		if err := os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\n: > \"$0.ran\"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	printed, err := os.Create(filepath.Join(t.TempDir(), "printed"))
	if err != nil {
		t.Fatal(err)
	}
	stderr := os.Stderr
	os.Stderr = printed
	log.SetOutput(printed)
	defer func() {
		os.Stderr = stderr
		log.SetOutput(stderr)
	}()
	plugin := func(key, kind, rest string) string {
		return fmt.Sprintf("%s: [%q]", key, "apiVersion: builtin\nkind: "+kind+"\nmetadata: {name: p}\n"+rest)
	}
	entries := []string{
		"bases: [URL/a.yaml, URL/org/repo.git//base, 'git::URL/org/repo', file:///org/repo]",
		"components: [URL/org/repo//part]",
		"crds: [URL/crd.json]\nconfigurations: [URL/config.yaml]\nopenapi: {path: URL/schema.json}",
		"configMapGenerator: [{name: a, files: [URL/a, b=URL/b], envs: [URL/env], env: URL/env, FILES: [URL/c]}]",
		"secretGenerator: [{name: a, files: [URL/a]}]",
		"patches: [{path: URL/p.yaml}, {PATH: URL/p.yaml, target: {kind: ClusterPolicy}}]",
		"patchesStrategicMerge: [URL/p.yaml]\npatchesJson6902: [{path: URL/p.yaml, target: {name: gpus}}]",
		"replacements: [{path: URL/r.yaml}, {Path: URL/r.yaml, targets: [{select: {name: gpus}}]}]",
		"generators: [URL/g.yaml]\ntransformers: [URL/t.yaml, function.yaml]\nvalidators: [URL/v.yaml, function.yaml]",
		"helmCharts: [{name: gpu-operator, repo: URL, valuesFile: URL/values.yaml, additionalValuesFiles: [URL/more.yaml]}]",
		"commonLabels: {a: b}\nimageTags: [{name: a, newTag: b}]\nvars: [{name: A, objref: {apiVersion: nvidia.com/v1, kind: ClusterPolicy, name: gpus}}]",
		plugin("transformers", "PatchTransformer", "path: URL/p.yaml"),
		plugin("transformers", "PatchJson6902Transformer", "path: URL/p.yaml\ntarget: {name: gpus}"),
		plugin("transformers", "PatchStrategicMergeTransformer", "paths: [URL/p.yaml]"),
		plugin("transformers", "ReplacementTransformer", "replacements: [{path: URL/r.yaml}]"),
		plugin("transformers", "ValueAddTransformer", "targetFilePath: URL/targets.yaml"),
		plugin("generators", "ConfigMapGenerator", "files: [URL/a]"),
		plugin("generators", "HelmChartInflationGenerator", "name: a\nrepo: URL"),
	}
	for _, path := range []string{"", programs} {
		t.Setenv("PATH", path)
		for _, entry := range entries {
			got := deploy(t, map[string]string{
				"kustomization.yaml": "namespace: gpu\nresources: [policy.yaml]\n" + strings.ReplaceAll(entry, "URL", server.URL),
				"policy.yaml":        policy,
				"function.yaml": "apiVersion: example.org/v1\nkind: F\nmetadata:\n  name: f\n  annotations:\n" +
					"    config.kubernetes.io/function: 'exec: {path: " + filepath.Join(programs, "plugin") + "}'\n",
			})
			if !strings.Contains(got, "ClusterPolicy") || strings.Contains(got, "refused") {
				t.Errorf("%s: the policy is neither read nor called unread:\n%s", entry, got)
			}
			if requests.Swap(0) > 0 {
				t.Errorf("%s: a connection was opened", entry)
			}
		}
	}
	if ran, _ := filepath.Glob(filepath.Join(programs, "*.ran")); len(ran) > 0 {
		t.Errorf("programs were run: %v", ran)
	}
	if text, _ := os.ReadFile(printed.Name()); len(text) > 0 {
		t.Errorf("the library printed %s", text)
	}
}

func TestRefusesWhatLoopsOrExplodes(t *testing.T) {
	doubling := map[string]string{"0/kustomization.yaml": "resources: [policy.yaml]", "0/policy.yaml": policy}
	var copies, replacements, objects strings.Builder
	for i := 1; i <= 40; i++ {
		doubling[fmt.Sprintf(".%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../.%d, ../.%[1]d]", i-1)
		fmt.Fprintf(&copies, "{op: copy, from: /spec, path: /spec/k%d},", i)
		fmt.Fprintf(&replacements, "{source: {kind: ClusterPolicy, fieldPath: spec}, targets: [{select: {name: gpus}, fieldPaths: [spec.k%d], options: {create: true}}]},", i)
	}
	doubling[".0/kustomization.yaml"] = "resources: [../0]"
	doubling["kustomization.yaml"] = "resources: [.40]"
	for i := range 2001 {
		fmt.Fprintf(&objects, "---\n{apiVersion: nvidia.com/v1, kind: NVIDIADriver, metadata: {name: d%d}}\n", i)
	}
	beside := func(kustomization, resource string) map[string]string {
		return map[string]string{"kustomization.yaml": "resources: [r.yaml]\n" + kustomization, "r.yaml": resource}
	}
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"bases that double":        {doubling, "limit of 256 includes"},
		"patches that copy":        {beside("patches: [{target: {name: gpus}, patch: '["+copies.String()+"]'}]", policy), "limit of 4096 copies"},
		"replacements that double": {beside("replacements: ["+replacements.String()+"]", policy), "limit of 4096 copies"},
		"too many objects":         {beside("namespace: gpu", objects.String()), "limit of 2000 objects"},
		"a cycle":                  {beside("bases: [.]", policy), "includes itself"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := deploy(t, c.files); !strings.Contains(got, c.want) {
				t.Errorf("want %q in\n%.500s", c.want, got)
			}
		})
	}
}

// TestBuildsWhatKubectlBuilds compares each root of the archives named built-* with the whole build.
func TestBuildsWhatKubectlBuilds(t *testing.T) {
	need.Program(t, "kubectl")
	paths, _ := filepath.Glob("testdata/built-*.txtar")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			enter(t, archive)
			compared := 0
			for _, root := range repotest.Deploy(t, ".", kustomize.Reader).Roots {
				if root.Implicit {
					compared += compare(t, root)
				}
			}
			if compared == 0 {
				t.Error("nothing was built")
			}
		})
	}
}

func compare(t *testing.T, root *repo.Root) (compared int) {
	text, err := exec.CommandContext(t.Context(), "kubectl", "kustomize", filepath.Dir(root.Path)).Output()
	if err != nil {
		t.Fatalf("%s: %v", root.Path, err)
	}
	theirs, err := repo.ParseDocuments("kubectl", text)
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range root.Parts {
		for _, ours := range part.Objects {
			compared++
			if !slices.ContainsFunc(theirs, func(object *values.Value) bool { return values.Equal(object, ours) }) {
				t.Errorf("%s gives\n%s\nand kubectl\n%s", root.Path, ours.YAML(), text)
			}
		}
	}
	return compared
}
