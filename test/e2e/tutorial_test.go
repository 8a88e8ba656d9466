package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/upgrade"
)

var tutorialPart = regexp.MustCompile("(?ms)^## ([^\n]+)$|^```(sh|diff)\n(.*?)^```")

// TestTutorial follows docs/tutorial.md: it makes each edit and runs each command. The operator installs
// the driver, so the first DRA pool outdates the driver's pod on every node.
func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	check(t, err)
	a := newAdmin(t, testbed.Start(t))
	controller := upgrade.Start(t, a.Bed)
	// NVIDIA publishes no driver image for the Debian of these nodes.
	a.installOperator("{driver: {repository: registry.example.org/nvidia}, mig: {strategy: mixed}}")
	a.Load("../../examples/campus/snapshots/campus.yaml")
	a.Env = append(a.Env, "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.org", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.org")
	// What gh-24 really has, when the reader comes to each heading.
	truths := map[string]string{
		"Move nodes to DRA":  "whole | whole, plugin true, DRA false",
		"Partition the GPUs": "whole | whole, plugin false, DRA true",
		"Roll back":          "7x1g.18gb | whole, plugin false, DRA true",
		"Clean up":           "whole | whole, plugin true, DRA false",
	}
	first := a.workloads()
	var planned []string
	for _, part := range tutorialPart.FindAllStringSubmatch(string(page), -1) {
		switch heading, language, text := part[1], part[2], part[3]; language {
		case "diff":
			a.applyDiff(text)
		case "sh":
			for line := range strings.Lines(text) {
				if strings.HasPrefix(line, "gpufleet apply") {
					a.runEvicting(strings.TrimSpace(line), planned)
					planned = nil
				} else {
					a.runEvicting(strings.TrimSpace(line), nil)
				}
				if strings.HasPrefix(line, "gpufleet plan") {
					planned = a.plannedEvictions()
				}
				if _, into, found := strings.Cut(line, "&& cd "); found {
					a.Dir = filepath.Join(a.Dir, strings.TrimSpace(into))
				}
			}
		default:
			if want, told := truths[heading]; told {
				truth := a.Sim.Truth("gh-24")
				if got := fmt.Sprintf("%s, plugin %t, DRA %t", truth.Geometry, truth.PluginRuns, truth.DRARuns); got != want {
					t.Errorf("before %q gh-24 has %s, want %s", heading, got, want)
				}
				delete(truths, heading)
			}
			if heading == "Move nodes to DRA" {
				watchHolds(t, a.Bed)
			}
		}
	}
	if len(truths) > 0 {
		t.Errorf("the page lacks these sections: %v", truths)
	}
	for _, change := range a.Sim.TakeChanges() {
		if change.Repartitioned() && !change.Drained() {
			t.Errorf("%s was repartitioned under %v", change.Node, change.Pods)
		}
		if change.Reloaded() && (!change.Cordoned || len(change.GPUPods) > 0) {
			t.Errorf("%s had its driver reloaded with cordoned=%t under %v", change.Node, change.Cordoned, change.GPUPods)
		}
	}
	if pods := controller.Evicted(); len(pods) > 0 {
		t.Errorf("the operator evicted %v", pods)
	}
	last := a.workloads()
	for node, pod := range map[string]string{"gh-22": "ml/finetune-0", "l40-06": "viz/render-0"} {
		if first[pod] == "" || last[pod] != first[pod] || a.Sim.Truth(node).DriverLoads != 1 {
			t.Errorf("%s is in no plan, but its pod %s or its driver was replaced", node, pod)
		}
	}
	if loads := a.Sim.Truth("gh-24").DriverLoads; loads < 2 {
		t.Errorf("gh-24 had no turn: its driver was loaded %d times", loads)
	}
}

// plannedEvictions returns the pods that the plan says apply evicts.
func (a *admin) plannedEvictions() []string {
	a.t.Helper()
	path := filepath.Join(a.t.TempDir(), "plan.json")
	a.Run("gpufleet plan . --output json > " + path)
	text, err := os.ReadFile(path)
	check(a.t, err)
	var plan struct{ Nodes []struct{ Evicts []string } }
	check(a.t, json.Unmarshal(text, &plan))
	var pods []string
	for _, node := range plan.Nodes {
		pods = append(pods, node.Evicts...)
	}
	return pods
}

// runEvicting runs a command line, which may replace or remove only the pods in allowed.
func (a *admin) runEvicting(line string, allowed []string) {
	a.t.Helper()
	before := a.workloads()
	a.run(line)
	after := a.workloads()
	for pod, uid := range before {
		if after[pod] != uid && !slices.Contains(allowed, pod) {
			a.t.Errorf("%s evicted %s, and the plan allows it %v", line, pod, allowed)
		}
	}
}

// workloads returns the UID of each pod of a StatefulSet, which are all that the example has.
func (a *admin) workloads() map[string]types.UID {
	a.t.Helper()
	pods, err := a.Client.CoreV1().Pods("").List(a.t.Context(), metav1.ListOptions{})
	check(a.t, err)
	uids := map[string]types.UID{}
	for _, pod := range pods.Items {
		if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "StatefulSet" {
			uids[pod.Namespace+"/"+pod.Name] = pod.UID
		}
	}
	return uids
}

func (a *admin) applyDiff(diff string) {
	var before, after string
	for line := range strings.Lines(diff) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	a.replace(before, after)
}
