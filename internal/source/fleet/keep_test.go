package fleet_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

const (
	sevenths = "mig: [{slices: {1g.10gb: 7}}]"
	halves   = "mig: [{slices: {3g.40gb: 2}}]"
)

func pool(keys string) string { return "pools: {p: {nodes: [a, b], P, " + keys + "}}" }

var fleets = map[string]string{
	"none":       "",
	"whole":      pool(""),
	"tainted":    pool("taints: [{key: team, value: x, effect: NoExecute}]"),
	"shared":     pool("sharing: {strategy: time-slicing, replicas: 4}"),
	"mps":        pool("sharing: {strategy: mps, replicas: 2}"),
	"mixed":      pool(sevenths),
	"single":     "migStrategy: single, " + pool(halves),
	"single-mps": "migStrategy: single, " + pool("sharing: {strategy: mps, replicas: 2}"),
	"dra":        pool("advertiser: dra, taints: [{key: lab, effect: NoExecute}], " + halves),
}

// unsafe lists the changes for which no chart values work for both the changed and the unchanged nodes.
var unsafe = []string{"mixed to single", "single to mixed", "mps to mixed", "mixed to mps", "single-mps to mixed", "mixed to single-mps"}

// settled returns a cluster that has fully changed to a fleet, and the folder of its last render.
func settled(t *testing.T, keys string) (w *world, out string) {
	w, out = newWorld(t, "{}", ""), t.TempDir()
	w.follow(w.fleet(keys), out)
	return w, out
}

func (w *world) wantSameFiles(what string, want, got *render.Folder) {
	w.Helper()
	for _, f := range slices.Concat(want.Files, got.Files) {
		// The commands also say who owns a release and what to delete, which only a cluster shows.
		if diff := cmp.Diff(string(want.File(f.Name)), string(got.File(f.Name))); diff != "" && f.Name != render.InstallFile {
			w.Fatalf("%s: %s differs:\n%s", what, f.Name, diff)
		}
	}
}

func (w *world) wantUnsafeChange(fix, out string, paths ...string) {
	w.Helper()
	_, errs := w.render(out, false, paths...)
	if len(errs) == 0 {
		w.Fatal("the change was taken for a safe one")
	}
	for _, f := range errs {
		if f.Rule != "no-safe-widening" || !strings.Contains(f.Fix, fix) {
			w.Fatalf("got %s: %s; fix: %s\nwant the fix %q", f.Rule, f.Message, f.Fix, fix)
		}
	}
}

func TestEveryChangeOfFleetKeepsTheOldConfigSafelyOrIsRefused(t *testing.T) {
	need.Time(t)
	for _, from := range slices.Sorted(maps.Keys(fleets)) {
		for _, to := range slices.Sorted(maps.Keys(fleets)) {
			change := from + " to " + to
			if from == to {
				continue
			}
			t.Run(change, func(t *testing.T) {
				t.Parallel()
				w, out := settled(t, fleets[from])
				target := w.fleet(fleets[to])
				if slices.Contains(unsafe, change) {
					const fix = "no mig and no MPS in a plugin pool"
					w.wantUnsafeChange(fix, out, target)
					w.wantUnsafeChange(fix, "", target, w.dump())
					strategy, _, _ := strings.Cut(fleets[to], "pools")
					w.follow(w.fleet(strategy+pool("")), out)
				} else {
					w.wantEitherSourceToServe(target, out)
				}
				w.follow(target, out)
				w.wantSameFiles("pruned", w.mustRender("", false, target), w.mustRender(out, true, target, w.dump()))
			})
		}
	}
}

// wantEitherSourceToServe checks that the earlier folder alone, and the dump
// alone, are each enough to keep the old config.
func (w *world) wantEitherSourceToServe(target, out string) {
	w.Helper()
	dump, fresh := w.dump(), w.TempDir()
	byFolder, byDump := w.mustRender(out, false, target), w.mustRender(fresh, false, target, dump)
	w.wantSameFiles("again by the folder", byFolder, w.mustRender(out, false, target))
	w.wantSameFiles("again by the dump", byDump, w.mustRender(fresh, false, target, dump))
	w.wantSameFiles("again without the dump", byDump, w.mustRender(fresh, false, target))
	for _, folder := range []*render.Folder{byFolder, byDump} {
		installed := w.installed
		w.installQuietly(folder)
		w.installed = installed
	}
}

const draByHand = `{gpuResourcesEnabledOverride: true, nvidiaDriverRoot: /run/nvidia/driver, resources: {computeDomains: {enabled: false}}`

const sharedByDefault = `devicePlugin: {config: {create: true, name: sharing, default: four, data: {
  four: "{sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}}", plain: "version: v1"}}}`

func TestTheImportedFleetIsAWayRoundAnUnsafeChange(t *testing.T) {
	for name, tc := range map[string]struct {
		operator, dra, fix string
		labels             map[string]string
	}{
		"a DRA-only cluster gains a plugin pool":        {"devicePlugin: {enabled: false}", draByHand + "}", "advertisers that the nodes have today", nil},
		"a node leaves a DRA selector of its own":       {"{}", draByHand + ", kubeletPlugin: {nodeSelector: {dra: 'yes'}}}", "advertisers that the nodes have today", map[string]string{"dra": "yes", site.LabelDeployPlugin: "false"}},
		"the nodes leave a default that shares":         {sharedByDefault, "", "share as the nodes do today", nil},
		"one node leaves it, and the other is unshared": {sharedByDefault, "", "share as the nodes do today", map[string]string{site.LabelPluginConfig: "plain"}},
	} {
		t.Run(name, func(t *testing.T) {
			w, out := newWorld(t, tc.operator, tc.dra), t.TempDir()
			maps.Copy(w.nodes["a"].labels, tc.labels)
			target := w.fleet(fleets["whole"])
			w.wantUnsafeChange(tc.fix, "", target, w.dump())

			_, before := w.state()
			w.follow(w.imported(), out)
			if _, after := w.state(); after != before {
				t.Fatalf("the imported fleet changed the nodes from\n%s\nto\n%s", before, after)
			}
			w.follow(target, out)
			w.wantSameFiles("pruned", w.mustRender("", false, target), w.mustRender(out, true, target, w.dump()))
		})
	}
}

func TestWhatWasSetByHandIsKeptUntilItsNodesHaveMoved(t *testing.T) {
	for name, tc := range map[string]struct {
		operator, dra, fleet string
		labels               map[string]string
		kept                 []string
	}{
		"a built-in MIG config beside a custom one": {
			"mig: {strategy: mixed}", "", "mixed", map[string]string{site.LabelMIGConfig: "all-balanced"}, []string{"MIG config all-balanced"},
		},
		"the strategy single, on the way to DRA": {
			"{}", "", "dra", map[string]string{site.LabelMIGConfig: "all-1g.10gb"}, []string{"mig.strategy: single", "MIG config all-1g.10gb"},
		},
		"a default and a label": {
			sharedByDefault, "", "shared", map[string]string{site.LabelPluginConfig: "plain"}, []string{"plugin config four", "plugin config plain", "default plugin config four"},
		},
		"a plugin that is off": {
			"devicePlugin: {enabled: false}", draByHand + "}", "dra", nil, []string{"devicePlugin.enabled: false", "the DRA driver's earlier node selector"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, out := newWorld(t, tc.operator, tc.dra), t.TempDir()
			maps.Copy(w.nodes["a"].labels, tc.labels)
			target := w.fleet(fleets[tc.fleet])
			withOld := w.mustRender(out, false, target, w.dump())
			if diff := cmp.Diff(tc.kept, withOld.Kept); diff != "" {
				t.Error(diff)
			}
			w.wantSameFiles("without the cluster", withOld, w.mustRender(out, false, target))
			w.wantSameFiles("pruned too early", withOld, w.mustRender(out, true, target, w.dump()))
			w.follow(target, out)
			w.wantSameFiles("pruned", w.mustRender("", false, target), w.mustRender(out, true, target, w.dump()))
		})
	}
}

func TestOnlyPruningDropsWhatNoNodeUses(t *testing.T) {
	for _, from := range []string{"tainted", "shared", "mps", "single", "dra"} {
		t.Run(from, func(t *testing.T) {
			w, out := settled(t, fleets[from])
			target := w.fleet(fleets["whole"])
			withOld := w.mustRender(out, false, target, w.dump())
			w.install(withOld)
			w.move(target)
			w.wantSameFiles("after the move", withOld, w.mustRender(out, false, target, w.dump()))
			if pruned := w.mustRender(out, true, target, w.dump()); len(withOld.Kept) == 0 || len(pruned.Kept) > 0 {
				t.Errorf("kept %q, and after pruning %q", withOld.Kept, pruned.Kept)
			}
		})
	}
}

func TestANodeOutsideEveryPoolKeepsItsDRADriver(t *testing.T) {
	w := newWorld(t, "{}", draByHand+", kubeletPlugin: {nodeSelector: {dra: 'yes'}}}")
	maps.Copy(w.nodes["a"].labels, map[string]string{"dra": "yes", site.LabelDeployPlugin: "false"})
	w.follow(w.fleet("pools: {p: {nodes: [b], P}}"), t.TempDir())
	if advertised, summary := w.state(); advertised["a"].DRA[""] != 2 {
		t.Errorf("the nodes are %s", summary)
	}
}

func TestAConfigMapOutlivesTheLastPoolThatNeededIt(t *testing.T) {
	const named = "components: {gpu-operator: {values: {devicePlugin: {config: {create: true, name: sharing}}, migManager: {config: {create: true, name: mig-configs}}}}}, "
	w, out := settled(t, named+pool(sevenths+", sharing: {strategy: time-slicing, replicas: 2}"))
	w.follow(w.fleet(named+pool("")), out)
	if advertised, summary := w.state(); advertised["a"].Plugin["nvidia.com/gpu"] != 2 {
		t.Errorf("the nodes are %s", summary)
	}
}

func TestAHandMadeConfigMapThatNoPoolNeedsIsLeftAlone(t *testing.T) {
	const named = "{devicePlugin: {config: {name: sharing}}}"
	w := newWorld(t, named, "")
	w.nodes["a"].labels[site.LabelPluginConfig] = "plain"
	w.installed = append(w.installed, w.parse([]byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: sharing}, data: {plain: "version: v1"}}`)))
	folder := w.mustRender("", false, w.fleet("components: {gpu-operator: {values: "+named+"}}, "+pool("")), w.dump())
	if values := string(folder.File(render.OperatorFile)); strings.Contains(values, "create") {
		t.Errorf("the chart takes it over:\n%s", values)
	}
}

func TestImportingAFleetsClusterGivesAFleetThatChangesNoNode(t *testing.T) {
	for name, keys := range fleets {
		if name == "none" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			w, _ := settled(t, keys)
			plan, err := w.load(w.imported(), w.dump()).Plan(plan.Options{Parallel: 1})
			w.must(err)
			for _, n := range plan.Nodes {
				if diff := cmp.Diff(n.Before, n.After); n.Drain || diff != "" {
					t.Errorf("%s is drained for %v, or changes:\n%s", n.Name, n.Causes, diff)
				}
			}
		})
	}
}
