package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
)

func TestASuggestionDrainsOnlyItsNodesAndServesTheWaitingPods(t *testing.T) {
	t.Parallel()
	r := newRig(t, testbed.Start(t), whole, "a", "b", "c")
	r.apply().start().expect(0)
	r.runPod("kept", "a", protected, usesGPU)
	r.runPod("first", "b", "", usesGPU)
	r.runPod("second", "b", "", usesGPU)
	r.runStatefulSet("mover", 1, usesGPU+", affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: "+
		"[{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [c]}]}}]}}")
	waiting := map[string]string{"small": "1g.18gb", "half": "3g.72gb"}
	for name, profile := range waiting {
		r.Apply(fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml}, "+
			"spec: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/mig-%s: 1}}}]}}", name, profile))
		r.awaitUnschedulable(name)
	}

	out := filepath.Join(t.TempDir(), "suggested")
	run := r.command(readers, "suggest", r.fleet, "--out", out, "-o", "json").start().expect(0)
	run.expectNoWrites()
	var suggested struct {
		Unserved, Evicted int
		Optimal           bool
		Nodes             []struct{ Name string }
	}
	check(t, json.Unmarshal([]byte(run.output.String()), &suggested))
	if !suggested.Optimal || suggested.Unserved != 0 || suggested.Evicted != 1 || len(suggested.Nodes) != 1 || suggested.Nodes[0].Name != "c" {
		t.Fatalf("want c drained with one pod evicted, and got %s", run.output.String())
	}

	r.fleet = out
	r.install("lab")
	var written []string
	for _, w := range r.careful().start().expect(0).proxy.Writes() {
		if w.Resource == "nodes" && !slices.Contains(written, w.Name) {
			written = append(written, w.Name)
		}
	}
	if !slices.Equal(written, []string{"c"}) {
		t.Errorf("apply wrote to the nodes %v, want c alone", written)
	}
	for name := range waiting {
		if node := r.AwaitRunning("ml", name).Spec.NodeName; node != "c" {
			t.Errorf("pod %s runs on %s, want c", name, node)
		}
	}
	r.awaitPods("mover", 1)
	for _, name := range []string{"kept", "first", "second"} {
		r.expectRunning(name)
	}
}
