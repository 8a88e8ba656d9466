package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
)

func TestTheCampusMovesToItsFleet(t *testing.T) {
	t.Parallel()
	r := bareRig(t, testbed.Start(t))
	check(t, os.CopyFS(r.fleet, os.DirFS("../../examples/campus")))
	r.Load(r.fleet + "/snapshots/campus.yaml")
	apply := func(flags ...string) *process {
		return r.command(operators, append([]string{"apply", r.fleet, "--cluster", "campus"}, flags...)...)
	}

	apply("--yes").start().expect(1, "DeviceClass", "ml/finetune-0", "--allow-stranded").expectNoWrites()
	r.install("campus")
	apply("--allow-stranded").start().expect(1, "--yes").expectNoWrites()
	run := apply("--allow-stranded", "--yes").start().expect(0, "6 nodes done")

	r.Settle()
	for node, want := range map[string]string{
		"gh-21": draWhole.truth, "gh-22": draSevens.truth, "gh-23": draSevens.truth, "gh-24": draHalves.truth,
		"l40-05": whole.truth, "l40-06": mps.truth,
	} {
		if n := r.Node(node); r.truthOf(node) != want || n.Spec.Unschedulable || n.Annotations[journal] != "" {
			t.Errorf("%s is %q with %+v and %v, want %q", node, r.truthOf(node), n.Spec, n.Annotations, want)
		}
	}
	writes := map[string]int{}
	for _, w := range run.proxy.Writes() {
		if w.Resource == "nodes" {
			writes[w.Name]++
		}
	}
	if _, touched := writes["cpu-01"]; touched || len(writes) != 6 || strings.Contains(run.output.String(), "\x1b") {
		t.Errorf("the writes went to %v, or the log has an escape sequence", slices.Sorted(maps.Keys(writes)))
	}
	events, err := r.Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=gh-22,source=gpufleet"})
	if check(t, err); len(events.Items) != 5 {
		t.Errorf("gh-22 has %d Events, want one for each of 5 writes: %+v", len(events.Items), events.Items)
	}

	r.Apply([]byte(`
apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: ml}
spec:
  containers: [{name: main, image: notebook, resources: {limits: {nvidia.com/gh200-mig-1g.18gb: 1}}}]`))
	if node := r.AwaitRunning("ml", "notebook").Spec.NodeName; node != "gh-22" && node != "gh-23" {
		t.Errorf("the scheduler bound the pod to %s", node)
	}
	r.expectIdle(apply("--allow-stranded", "--yes"))
}
