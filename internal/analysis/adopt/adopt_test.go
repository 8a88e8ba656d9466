package adopt_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/adopt"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, paths ...string) *engine.Result {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: paths})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantNoErrors(t *testing.T, what string, findings diag.Findings) {
	t.Helper()
	for _, f := range findings {
		if f.Severity == diag.Error {
			t.Errorf("%s: %s: %s", what, f.Rule, f.Message)
		}
	}
}

// importTo writes the fleet of the only cluster.
func importTo(t *testing.T, dir string, source *engine.Result) *adopt.Adoption {
	t.Helper()
	adoptions, err := analysis.Import(source.Evaluations(), "")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range adoptions[0].Files("") {
		write(t, filepath.Join(dir, f.Path), f.Data)
	}
	return adoptions[0]
}

func TestAdoptingAWorkingClusterTakesEveryNodeAndDisturbsNone(t *testing.T) {
	need.Time(t)
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, dir := generate(seed), t.TempDir()
			dump, fleetDir := write(t, filepath.Join(dir, "dump.yaml"), c.dump()), filepath.Join(dir, "imported")
			source := load(t, dump)
			wantNoErrors(t, "the generated cluster", source.Findings())

			a := importTo(t, fleetDir, source)
			defer func() {
				if t.Failed() {
					t.Logf("%+v\n%s", c, a.Files("")[1].Data)
				}
			}()
			if len(a.Outside)+len(a.Problems) > 0 {
				t.Fatalf("left out %v, with the problems %v", a.Outside, a.Problems)
			}
			adopted := load(t, fleetDir, dump).Clusters[0]
			wantNoErrors(t, "the fleet over its source", adopted.Findings)
			wantNoDrain(t, adopted)

			folder, err := render.Helm.Render(render.Input{Result: adopted.Result})
			if err != nil {
				t.Fatal(err)
			}
			wantSameInstall(t, c, folder)
			for _, n := range c.nodes {
				if got := adopted.Proposed.Node(n.name); got.Pool == nil || !maps.Equal(got.Resources(), c.resources(n)) {
					t.Errorf("in its pool %s offers %v, want %v", n.name, got.Resources(), c.resources(n))
				}
			}
			installed := install(t, dir, dump, folder)
			for _, n := range c.nodes {
				if got := installed.Proposed.Node(n.name).Resources(); !maps.Equal(got, c.resources(n)) {
					t.Errorf("with the render installed, %s offers %v, want %v", n.name, got, c.resources(n))
				}
			}
		})
	}
}

func wantNoDrain(t *testing.T, c *engine.Cluster) {
	t.Helper()
	plan, err := c.Plan(plan.Options{Parallel: 1})
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range plan.Nodes {
		if n.Drain {
			t.Errorf("%s is drained for %v", n.Name, n.Causes)
		}
	}
}

// wantSameInstall compares the settings that would restart the driver, or make a second install.
func wantSameInstall(t *testing.T, c *cluster, folder *render.Folder) {
	t.Helper()
	for file, wants := range map[string][]string{
		render.InstallFile:  {"--install gpu-stack gpu-operator", "--version v25.10.1 --namespace nvidia "},
		render.OperatorFile: {"name: sharing\n"},
	} {
		for _, want := range wants {
			if !bytes.Contains(folder.File(file), []byte(want)) {
				t.Errorf("%s lacks %q", file, want)
			}
		}
	}
	if values := folder.File(render.OperatorFile); bytes.Contains(values, []byte("key: example.com/team\n      operator: Exists")) ||
		c.customMIG != bytes.Contains(values, []byte("name: custom-mig\n")) {
		t.Errorf("the values gained a toleration, or lost the name of the MIG ConfigMap:\n%s", values)
	}
}

// install lays a render's values and objects over the dump, and leaves the nodes' labels as they are.
func install(t *testing.T, dir, dump string, folder *render.Folder) *engine.Cluster {
	t.Helper()
	// An Offering alone makes it a fleet's render, whose DRA chart has no resource name.
	paths := []string{dump}
	for _, f := range folder.Files {
		if f.Name != render.InstallFile && f.Name != render.PoolsFile {
			paths = append(paths, write(t, filepath.Join(dir, "rendered", f.Name), f.Data))
		}
	}
	installed := load(t, paths...).Clusters[0]
	if len(installed.Proposed.Site.Fleet.Pools) > 0 || slices.ContainsFunc(installed.Proposed.Site.Nodes, func(n *site.Node) bool { return n.Labels[site.LabelPool] != "" }) {
		t.Fatal("the nodes were moved")
	}
	return installed
}

func TestClusterNamesAreDistinctFileNames(t *testing.T) {
	called := []string{"", "clusters/prod", "a/gpu/values.yaml", "b/gpu/values.yaml", "https://10.0.0.1:6443", "..", "Prod", "east.values.yaml"}
	want := []string{"default", "prod", "gpu-values", "gpu-values-2", "10.0.0.1-6443", "default-2", "Prod-2", "east"}
	if got := adopt.ClusterNames(called); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
