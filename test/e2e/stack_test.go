package e2e

import (
	"fmt"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestMIGManagerFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("absent, stuck, failing and partitioning wrongly", draSevens, 2, func(_ *testing.T, r *rig) {
		set := func(faults sim.Faults) { r.Sim.SetFaults("a", faults) }
		set(sim.Faults{MIGAbsent: true})
		r.Settle()
		r.timesOut("MIG manager", "the node was not changed")
		r.expectAt(whole, "a", "b")

		set(sim.Faults{MIGHold: sim.MIGApply, MIGFails: true})
		r.timesOut("(it is pending)", "stays cordoned")
		r.expectCordoned("a", "pending")

		set(sim.Faults{MIGFails: true})
		r.timesOut("failed to apply", "stays cordoned")

		set(sim.Faults{MIGWrongDevices: true})
		r.timesOut("6 1g.18gb by DRA", "restarting the advertiser once", "stays cordoned")
		r.expectCordoned("a", `"restarted":true`)
		r.expectAt(whole, "b")

		set(sim.Faults{})
		r.want(whole)
		r.finish(whole)
	})
	scenario("already running, unseen", draSevens, 1, func(_ *testing.T, r *rig) {
		// A restarted MIG manager has recorded device-plugin=true, and its labels show no run yet.
		r.Sim.SetFaults("a", sim.Faults{MIGHold: sim.MIGAssert})
		r.Sim.Reboot("a")
		r.Eventually(func() error {
			if step := r.Sim.Truth("a").MIGStep; step != sim.MIGAssert {
				return fmt.Errorf("the MIG run is at %q", step)
			}
			return nil
		})
		r.Settle()
		p := r.apply("--timeout=1m").until(after("reshape"))
		r.Sim.SetFaults("a", sim.Faults{})
		p.expect(0)
		r.expectAt(draSevens, "a")
	})
	scenario("a mount that lags", draSevens, 1, func(_ *testing.T, r *rig) {
		r.Sim.SetFaults("a", sim.Faults{MountsLag: true})
		r.want(draHalves)
		r.apply().start().expect(0, "failed to apply", "restarting the MIG manager")
		r.expectAt(draHalves, "a")
	})
}

func TestAdvertiserFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("never advertises", pluginMIG, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("withdraw"))
		r.Sim.SetFaults("a", sim.Faults{NeverAdvertises: true})
		p.kill()
		r.expireLease()
		r.timesOut("it advertises nothing", "stays cordoned")
		r.Sim.SetFaults("a", sim.Faults{})
		r.finish(pluginMIG)
	})
	scenario("a stale ResourceSlice", draWhole, 1, func(_ *testing.T, r *rig) {
		r.finish(draWhole)
		r.Sim.SetFaults("a", sim.Faults{StaleSlices: true})
		r.want(whole)
		r.timesOut("stop advertising 2 whole by DRA", "put back as it was")
		r.expectAt(draWhole, "a")
		r.want(draSevens)
		r.timesOut("(it advertises 2 whole by DRA)", "stays cordoned")
		r.Sim.SetFaults("a", sim.Faults{})
		r.finish(draSevens)
	})
	scenario("the MPS binary is missing, and the old replicas look the same", timeSliced, 1, func(_ *testing.T, r *rig) {
		r.finish(timeSliced)
		r.Sim.SetFaults("a", sim.Faults{NoMPSBinary: true})
		r.want(mps)
		r.timesOut("to advertise 8 nvidia.com/gpu.shared", "stays cordoned")
		r.want(timeSliced)
		r.finish(timeSliced)
	})
}
