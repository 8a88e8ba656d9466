package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/testbed"
)

func TestPlanOfALiveClusterBeforeAndAfterTheInstall(t *testing.T) {
	bed := testbed.New(t)
	bed.Load("../../../examples/campus/snapshots/campus.yaml")
	kubeconfig := bed.Kubeconfig(bed.User("planner", "system:masters"))
	run := func(command string, args ...string) []byte {
		t.Helper()
		var stdout bytes.Buffer
		root := newRoot()
		root.SetOut(&stdout)
		root.SetArgs(append([]string{command, "../../../examples/campus", "--cluster", "campus", "--live", "--kubeconfig", kubeconfig}, args...))
		if err := root.ExecuteContext(t.Context()); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, &stdout)
		}
		return stdout.Bytes()
	}
	expect := func(wantChecks string) {
		t.Helper()
		var made plan.Plan
		if err := json.Unmarshal(run("plan", "-o", "json"), &made); err != nil {
			t.Fatal(err)
		}
		drained := map[string]bool{}
		for _, n := range made.Nodes {
			drained[n.Name] = n.Drain
		}
		var checks []plan.Check
		for _, r := range made.Refusals {
			checks = append(checks, r.Check)
		}
		got := fmt.Sprint(drained, made.Stranded, slices.Compact(checks))
		if want := "map[gh-21:true gh-22:true gh-23:true gh-24:true l40-05:false l40-06:true] [ml/finetune-0] " + wantChecks; got != want {
			t.Errorf("got %s\nwant %s\n%s", got, want, run("plan"))
		}
	}
	expect("[installed stranded]")

	dir := t.TempDir()
	run("render", "--out", dir)
	bed.InstallRendered(filepath.Join(dir, "campus"), "gpu-operator", "gpu-dra")
	bed.Settle()
	expect("[stranded]")
}
