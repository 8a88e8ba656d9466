package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestPodFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("a PodDisruptionBudget that allows no eviction, first for good and then for a while", draSevens, 1, func(_ *testing.T, r *rig) {
		setPDB := func(minAvailable string) {
			r.Apply([]byte("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep-one, namespace: ml}, " +
				"spec: {minAvailable: " + minAvailable + ", selector: {matchLabels: {app: trainer}}}}"))
		}
		r.runPod("trainer", "a", "", usesGPU)
		setPDB("1")
		r.timesOut("allows no eviction of ml/trainer", "--drain-timeout", "keep-one", "put back as it was")
		r.expectRunning("trainer")
		r.expectAt(whole, "a")
		p := r.apply().start().says("allows no eviction of ml/trainer")
		setPDB("0")
		p.expect(0)
		r.expectAt(draSevens, "a")
	})
	scenario("a finalizer blocks the drain only until the pod has stopped", draSevens, 1, func(_ *testing.T, r *rig) {
		r.Sim.SetFaults("a", sim.Faults{PodsLinger: true})
		r.runPod("trainer", "a", "finalizers: [example.org/checkpoint],", usesGPU)
		r.timesOut("ml/trainer to terminate", "put back as it was")
		r.expectAt(whole, "a")
		r.Sim.SetFaults("a", sim.Faults{})
		r.finish(draSevens)
	})
	scenario("a protected pod of the same name takes the place of the pod that is being evicted", draSevens, 1, func(t *testing.T, r *rig) {
		r.runPod("trainer", "a", "", usesGPU)
		p := r.apply().until(before("evict"))
		check(t, r.Client.CoreV1().Pods("ml").Delete(t.Context(), "trainer", *metav1.NewDeleteOptions(0)))
		r.runPod("trainer", "a", protected, usesGPU)
		p.expect(3, "ml/trainer to finish")
		r.expectRunning("trainer")
		r.finishPod("trainer")
		r.finish(draSevens)
	})
	scenario("a late arrival that tolerates the cordon", draSevens, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("withdraw"))
		r.runPod("late", "a", "", "tolerations: [{operator: Exists}], "+usesNoGPU)
		p.expect(0, "evicting ml/late")
	})
	scenario("--force and --delete-emptydir-data are required at once, and again before each cordon", draSevens, 2, func(_ *testing.T, r *rig) {
		r.runPod("notebook", "a", unowned, "volumes: [{name: v, emptyDir: {}}], "+usesGPU)
		r.apply().start().expect(1, "--force", "--delete-emptydir-data").expectNoWrites()
		r.finishPod("notebook")
		p := r.apply("--force").until(after("cordon"))
		r.runPod("moved", "b", "", "volumes: [{name: v, emptyDir: {}}], "+usesNoGPU)
		p.expect(1, "ml/moved would lose its emptyDir data")
		r.expectAt(whole, "b")
		r.finish(draSevens, "--delete-emptydir-data")
	})
	scenario("without eviction", draSevens, 4, func(t *testing.T, r *rig) {
		flags := []string{"--evict=none", "--max-unavailable=2"}
		for _, node := range r.nodes[:3] {
			r.runPod("trainer-"+node, node, "", usesGPU)
		}
		r.runPod("bystander", "d", "", usesNoGPU)
		r.apply(flags...).start().expect(3, "ml/trainer-a to finish", "--max-unavailable 2")
		r.expectAt(draSevens, "d")
		r.expectCordoned("a", "")
		r.expectAt(whole, "c")
		if holder := r.leaseHolder(); holder != "" {
			t.Errorf("%s still holds the Lease", holder)
		}
		r.command(readers, "plan", r.fleet, "--evict=none").start().expect(0, "ml/trainer-a to finish")

		p := r.apply(append(flags, "--wait")...).start().says("ml/trainer-b to finish")
		for _, node := range r.nodes[:3] {
			r.expectRunning("trainer-" + node)
			r.finishPod("trainer-" + node)
		}
		p.expect(0)
		r.expectAt(draSevens, r.nodes...)
		r.expectRunning("bystander")
	})
}
