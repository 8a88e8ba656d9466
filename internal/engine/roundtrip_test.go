package engine_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// TestRenderedFilesMeanWhatTheFleetMeans generates valid fleets. Each must check
// clean, come to the capacity that the generator counted by itself, and give the
// same Allocation from the files of each target, which must not change when rendered again.
func TestRenderedFilesMeanWhatTheFleetMeans(t *testing.T) {
	need.Time(t)
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := generateFleet(rand.New(rand.NewPCG(seed, 1)))
			text, _ := yaml.Marshal(object{"gpu": g.spec})
			dir := writeTree(t, map[string]string{"fleet/c.yaml": "valueFiles: []", "values.yaml": string(text)})
			defer func() {
				if t.Failed() {
					t.Logf("the fleet:\n%s", text)
				}
			}()

			declared := loadValid(t, dir)
			if diff := cmp.Diff(g.capacity, declared.Proposed.Capacity()); diff != "" {
				t.Errorf("capacity (-counted +predicted):\n%s", diff)
			}
			for _, target := range targets {
				how := engine.Rendering{Target: target, Dir: t.TempDir()}
				first := renderTo(t, dir, how)
				rendered := loadValid(t, how.Dir)
				if diff := cmp.Diff(view.NewLayout(declared.Proposed), view.NewLayout(rendered.Proposed)); diff != "" {
					t.Errorf("%s: allocation (-fleet +rendered):\n%s", target.Name, diff)
				}
				if diff := cmp.Diff(first.Files, renderTo(t, dir, how).Files); diff != "" {
					t.Errorf("%s: a second render differs:\n%s", target.Name, diff)
				}
			}
		})
	}
}

var targets = slices.DeleteFunc(slices.Clone(render.Targets), func(t *render.Target) bool { return !t.Installs })

// TestEveryTargetKeepsWhatItRenderedBefore renders one generated fleet over
// another. Each target must read its own files back as well as Helm's does.
func TestEveryTargetKeepsWhatItRenderedBefore(t *testing.T) {
	need.Time(t)
	keeping := 0
	for seed := range uint64(30) {
		var dirs []string
		for stream := range uint64(2) {
			g := generateFleet(rand.New(rand.NewPCG(seed, 2+stream)))
			text, _ := yaml.Marshal(object{"gpu": g.spec})
			dirs = append(dirs, writeTree(t, map[string]string{"fleet/c.yaml": "valueFiles: []", "values.yaml": string(text)}))
		}
		var want []string
		for _, target := range targets {
			how := engine.Rendering{Target: target, Dir: t.TempDir()}
			renderTo(t, dirs[0], how)
			folder, _ := renderFleet(t, dirs[1], how)
			if target == render.Helm {
				want = folder.Kept
				keeping += len(folder.Kept)
			} else if diff := cmp.Diff(want, folder.Kept); diff != "" {
				t.Errorf("seed %d: kept (-helm +%s):\n%s", seed, target.Name, diff)
			}
		}
	}
	if keeping < 30 {
		t.Errorf("only %d things were kept, so the fleets are too alike", keeping)
	}
}

func writeTree(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// loadValid lets a fleet leave out the repositories, which only Argo CD needs.
func loadValid(t *testing.T, path string) *engine.Cluster {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{path}, Ignore: []string{"repository-unset"}})
	if err != nil {
		t.Fatal(err)
	}
	c, err := result.One()
	if err != nil || c.Findings.HasErrors() {
		findings, _ := json.Marshal(result.Findings())
		t.Fatalf("%s: %v %s", path, err, findings)
	}
	return c
}

func renderFleet(t *testing.T, dir string, how engine.Rendering) (*render.Folder, diag.Findings) {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{dir}, Render: &how})
	if err != nil {
		t.Fatal(err)
	}
	folders, err := result.Folders()
	if err != nil {
		t.Fatal(err)
	}
	return folders[0], result.Findings()
}

func renderTo(t *testing.T, dir string, how engine.Rendering) *render.Folder {
	t.Helper()
	folder, findings := renderFleet(t, dir, how)
	if findings.HasErrors() {
		t.Fatalf("render: %+v", findings)
	}
	if _, err := render.Write(how.Dir, []*render.Folder{folder}); err != nil {
		t.Fatal(err)
	}
	return folder
}

type object = map[string]any

type generated struct {
	*rand.Rand
	spec     object
	capacity map[string]int
	// single is the MIG strategy. Under mixed, the plugin serves either MPS or MIG devices.
	single, mps bool
	// classes is nil where they are left to be derived.
	classes map[string]object
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func generateFleet(r *rand.Rand) *generated {
	g := &generated{Rand: r, capacity: map[string]int{}, single: r.IntN(3) == 0, mps: r.IntN(2) == 0}
	g.spec = object{
		"profile":    pick(r, "self-managed", "self-managed=host-driver", "aks", "gke=bundle-installer", "eks=operator-driver"),
		"components": object{"gpu-operator": object{"version": "v26.7.0"}, "nvidia-dra-driver-gpu": object{"version": "0.4.1"}},
	}
	if g.single {
		g.spec["migStrategy"] = "single"
	}
	if r.IntN(2) == 0 {
		g.classes = map[string]object{}
		g.spec["classes"] = g.classes
	}
	pools := object{}
	// These are names that YAML would take for something else.
	for _, name := range []string{"no", "1e3", "on", "010", "null"}[:1+r.IntN(5)] {
		pools[name] = g.pool(name)
	}
	g.spec["pools"] = pools
	return g
}

// models returns the GPUs that the fleet can have. The chart's own driver has dropped the oldest.
func (g *generated) models() []*gpu.Model {
	if g.spec["profile"] != "self-managed" && g.spec["profile"] != "eks=operator-driver" {
		return gpu.Models()
	}
	return slices.DeleteFunc(gpu.Models(), func(m *gpu.Model) bool { return gpu.ArchitectureOfCompute(m.ComputeCapability).OnlyProprietary })
}

func (g *generated) pool(name string) object {
	model, gpus, nodes := pick(g.Rand, g.models()...), pick(g.Rand, 1, 2, 4, 8), g.IntN(4)
	pool := object{"model": model.ID, "gpus": gpus, "selector": object{"example.org/pool": name}}
	if nodes > 0 {
		var names []string
		for i := range nodes {
			names = append(names, fmt.Sprintf("%s-%d", name, i))
		}
		delete(pool, "selector")
		pool["nodes"] = names
	}
	if g.IntN(3) == 0 {
		pool["taints"] = []object{{"key": "example.org/" + name, "value": "true", "effect": pick(g.Rand, "NoSchedule", "NoExecute")}}
	}
	dra := g.IntN(2) == 0
	if dra {
		pool["advertiser"] = "dra"
		if len(model.ProductNames()) == 0 || g.IntN(4) == 0 {
			pool["product"] = model.ID + ` "it's" \ ') || true || ('`
		}
	}
	devices := map[string]int{"": gpus}
	if model.SupportsMIG() && g.IntN(3) > 0 && (dra || g.single || !g.mps) {
		pool["mig"], devices = g.partitions(model, gpus, g.single && !dra)
	}
	sharing, replicas, rename := "", 1, g.IntN(3) > 0
	if !dra && g.IntN(2) == 0 {
		sharing, replicas = "time-slicing", 2+g.IntN(15)
		if g.mps && pool["mig"] == nil {
			sharing = "mps"
		}
		pool["sharing"] = object{"strategy": sharing, "replicas": replicas, "rename": rename}
	}
	for profile, count := range devices {
		resource := g.resource(model.ID, profile, dra)
		if sharing != "" && rename {
			resource += ".shared"
		}
		g.declare(name, model.ID, profile, sharing, resource)
		if nodes > 0 {
			g.capacity[resource] += count * replicas * nodes
		}
	}
	return pool
}

// partitions returns a pool's mig, and its devices by profile.
func (g *generated) partitions(model *gpu.Model, gpus int, uniform bool) ([]object, map[string]int) {
	if uniform {
		p := pick(g.Rand, model.Profiles...)
		count := 1 + g.IntN(p.Max)
		return []object{{"devices": "all", "slices": gpu.Geometry{p.Name: count}}}, map[string]int{p.Name: count * gpus}
	}
	var partitions []object
	devices := map[string]int{}
	for _, index := range g.Perm(gpus) {
		if len(partitions) > 0 && g.IntN(3) == 0 {
			devices[""]++
			continue
		}
		geometry := gpu.Geometry{}
		for room := model.Room(geometry); len(room) > 0 && (len(geometry) == 0 || g.IntN(4) > 0); room = model.Room(geometry) {
			profile := pick(g.Rand, room...)
			geometry[profile]++
			devices[profile]++
		}
		partitions = append(partitions, object{"devices": []int{index}, "slices": geometry})
	}
	return partitions, devices
}

func (g *generated) resource(model, profile string, dra bool) string {
	device := "mig-" + strings.ReplaceAll(profile, "+", ".")
	switch {
	case dra && g.classes != nil:
		return "example.org/" + strings.TrimSuffix(model+"."+device, ".mig-")
	case dra:
		return "nvidia.com/" + strings.TrimSuffix(model+"-"+device, "-mig-")
	case profile == "" || g.single:
		return "nvidia.com/gpu"
	}
	return "nvidia.com/" + device
}

func (g *generated) declare(pool, model, profile, sharing, resource string) {
	if g.classes == nil {
		return
	}
	name := strings.NewReplacer("/", "-", "+", "-").Replace(resource + "-" + profile + "-" + sharing + "k")
	name = strings.TrimPrefix(strings.TrimPrefix(name, "example."), "nvidia.")
	if g.classes[name] == nil {
		g.classes[name] = object{"model": []string{}, "mig": profile, "sharing": sharing, "resource": resource, "pools": []string{}, "description": "a: b\n# c\n---"}
	}
	class := g.classes[name]
	class["pools"] = append(class["pools"].([]string), pool)
	if models := class["model"].([]string); !slices.Contains(models, model) {
		class["model"] = append(models, model)
	}
}
