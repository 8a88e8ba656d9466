package cli

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/testbed"
)

const operatorByHand = `
devicePlugin:
  config:
    create: true
    name: sharing
    default: quarters
    data:
      plain: "version: v1"
      quarters: "{version: v1, sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}}"
`

const draByHand = `
gpuResourcesEnabledOverride: true
nvidiaDriverRoot: /run/nvidia/driver
resources: {computeDomains: {enabled: false}}
kubeletPlugin: {nodeSelector: {example.com/dra: "true"}}
`

func TestAdoptingALiveClusterChangesNothingThatItsNodesServe(t *testing.T) {
	bed := testbed.New(t)
	bed.AddNode(testbed.Node{Name: "shared", Model: "l40", GPUs: 2})
	bed.AddNode(testbed.Node{Name: "plain", Model: "l40", GPUs: 2, Labels: map[string]string{site.LabelPluginConfig: "plain"}})
	bed.AddNode(testbed.Node{Name: "mig", Model: "gh200-144gb", GPUs: 2, Labels: map[string]string{site.LabelMIGConfig: "all-1g.18gb"}})
	bed.AddNode(testbed.Node{Name: "claimed", Model: "l40", GPUs: 2, Labels: map[string]string{"example.com/dra": "true", site.LabelDeployPlugin: "false"}})
	bed.InstallOperator("nvidia", []byte(operatorByHand))
	bed.InstallDRA("nvidia", []byte(draByHand))
	bed.Settle()
	if got := bed.Allocatable("mig")["nvidia.com/gpu"]; got != 56 {
		t.Fatalf("the MIG node has %d replicas, want 56", got)
	}
	bed.Sim.TakeChanges()

	kubeconfig := bed.Kubeconfig(bed.User("adopter", "system:masters"))
	run := func(args ...string) string {
		t.Helper()
		var output bytes.Buffer
		root := newRoot()
		root.SetOut(&output)
		root.SetErr(&output)
		root.SetArgs(append(args, "--cluster", "c", "--kubeconfig", kubeconfig))
		if err := root.ExecuteContext(t.Context()); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, &output)
		}
		return output.String()
	}
	repo, out := t.TempDir(), t.TempDir()
	install := func(flags ...string) string {
		t.Helper()
		report := run(append([]string{"render", repo, "--live", "--out", out}, flags...)...)
		bed.InstallRendered(filepath.Join(out, "c"), "nvidia", "nvidia")
		bed.Settle()
		return report
	}
	if report := run("import", "--live", "--out", repo); !strings.Contains(report, "4 pools") || strings.Contains(report, "in no pool") {
		t.Fatal(report)
	}
	before := map[string]string{}
	for _, name := range []string{"shared", "plain", "mig", "claimed"} {
		before[name] = fmt.Sprint(bed.Allocatable(name), bed.Advertised(name))
	}
	install()
	run("apply", repo, "--yes", "--assume-dra-gate")
	if report := install("--narrow"); strings.Contains(report, "kept") {
		t.Errorf("--narrow left something:\n%s", report)
	}

	for _, change := range bed.Sim.TakeChanges() {
		if change.Repartitioned() || change.Cordoned {
			t.Errorf("%s was disturbed: %+v", change.Node, change)
		}
	}
	for name, want := range before {
		if got := fmt.Sprint(bed.Allocatable(name), bed.Advertised(name)); got != want || bed.Node(name).Labels[site.LabelPool] == "" {
			t.Errorf("%s serves %s in the pool %q, and served %s", name, got, bed.Node(name).Labels[site.LabelPool], want)
		}
	}
}
