package e2e

import (
	"fmt"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestDriverFaults(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)
	// Each scenario begins with one node that has been brought to the setup s.
	scenario := func(name string, s setup, test func(*testing.T, *driverRig)) {
		t.Run(name, func(t *testing.T) {
			r := newDriverRig(t, plane, "v26.7.0", "a")
			r.adopt("{" + pool("all", "a", s) + "}")
			test(t, r)
		})
	}
	install := func(r *driverRig, s setup, version, more string) {
		r.setValues(version, more)
		r.wantPools("{" + pool("all", "a", s) + "}")
	}
	scenario("the node reboots while its driver loads, and its MIG devices come back", pluginMIG, func(_ *testing.T, r *driverRig) {
		install(r, pluginMIG, newDriver, "")
		r.Sim.SetFaults("a", sim.Faults{DriverHangs: true})
		p := r.apply().start()
		r.awaitUnloaded("a")
		r.Sim.Reboot("a")
		r.Sim.SetFaults("a", sim.Faults{})
		p.expect(0)
		r.finish(pluginMIG)
	})
	scenario("a driver that never loads times out, and the earlier fleet brings the node back", mps, func(_ *testing.T, r *driverRig) {
		install(r, mps, newDriver, "")
		r.Sim.SetFaults("a", sim.Faults{DriverHangs: true})
		r.timesOut("pod-restart-required", "--timeout")
		r.expectCordoned("a", "failure")
		install(r, mps, oldDriver, "")
		r.Sim.SetFaults("a", sim.Faults{})
		r.finish(mps)
		r.expectDriver(oldDriver, 2, "a")
	})
	scenario("another driver is installed as the turn begins, and after it", whole, func(_ *testing.T, r *driverRig) {
		for i, step := range []string{"cordon", "turn", "hold"} {
			install(r, whole, fmt.Sprintf("595.99.1%d", i), "")
			r.apply().until(after(step)).kill()
			r.expireLease()
			version := fmt.Sprintf("595.99.2%d", i)
			install(r, whole, version, "")
			r.finish(whole)
			r.expectDriver(version, r.Sim.Truth("a").DriverLoads, "a")
		}
	})
	t.Run("an install is reverted, and the busy node then leaves the fleet", func(t *testing.T) {
		// This release would evict for the upgrade-required that the revert leaves behind.
		r := newDriverRig(t, plane, "v26.3.3", "a")
		r.adopt("{" + pool("all", "a", whole) + "}")
		r.runPod("trainer", "a", "", usesGPU)
		install(r, whole, newDriver, "")
		install(r, whole, oldDriver, "")
		r.expectIdle(r.apply())
		r.join("b")
		r.Settle()
		r.wantPools("{" + pool("all", "b", whole) + "}")
		r.apply().start().expect(0)
		r.expectState("upgrade-done", "a")
		r.expectDriver(oldDriver, 1, "a")
		r.expectRunning("trainer")
		if n := r.Node("a"); n.Labels[holdLabel] != "" || n.Annotations[holdOwner] != "" {
			t.Errorf("the node keeps its hold: %v %v", n.Labels, n.Annotations)
		}
	})
	scenario("a DRA node restarts in place under a pod with a claim", draSevens, func(_ *testing.T, r *driverRig) {
		r.runDRAPod("notebook")
		install(r, draSevens, oldDriver, restartOnly)
		r.finish(draSevens)
		r.expectRunning("notebook")
	})
	t.Run("a node that someone else cordoned keeps the cordon through its turn", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.7.0", "a")
		r.want(whole)
		r.finish(whole)
		install(r, whole, newDriver, "")
		r.audit.mark(theirCordon, "a")
		r.patchNode("a", `{"spec": {"unschedulable": true}}`)
		r.finish(whole, "--include-cordoned")
		r.expectDriver(newDriver, 2, "a")
	})
	t.Run("with autoUpgrade off, a cordon that the driver manager lifts is put back", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.7.0", "a")
		r.values = "dcgmExporter: {enabled: false}, driver: {upgradePolicy: {autoUpgrade: false}}"
		r.want(pluginMIG)
		r.audit.mark(disturbed, "a")
		p := r.apply().until(after("reshape"))
		r.Sim.Reboot("a")
		r.Settle()
		if r.Node("a").Spec.Unschedulable {
			t.Fatal("the driver manager left the cordon")
		}
		p.expect(0)
		r.rig.finish(pluginMIG)
	})
}

func (r *driverRig) awaitUnloaded(node string) {
	r.t.Helper()
	r.Eventually(func() error {
		if r.Sim.Truth(node).DriverLoaded {
			return fmt.Errorf("%s still has its driver", node)
		}
		return nil
	})
}
