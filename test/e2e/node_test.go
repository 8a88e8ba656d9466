package e2e

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestNodeFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("deleted at each step", draSevens, 5, func(_ *testing.T, r *rig) {
		for i, step := range []string{"cordon", "withdraw", "reshape", "advertise", "release"} {
			p := r.apply("--nodes=" + r.nodes[i]).until(breakpoint{step, i%2 == 1})
			r.deleteNode(r.nodes[i])
			p.expect(0, "the node was deleted")
		}
	})
	scenario("replaced by a node of the same name", draSevens, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(before("reshape"))
		r.audit.mark(disturbed, "a")
		r.deleteNode("a")
		r.join("a")
		p.expect(3, "a new node has taken its name")
		r.expectAt(whole, "a")
		r.finish(draSevens)
	})
	scenario("NotReady during the reshape", draSevens, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("reshape"))
		r.Sim.SetFaults("a", sim.Faults{NotReady: true})
		p.resume()
		r.Settle()
		r.expectCordoned("a", "reshaped")
		r.Sim.SetFaults("a", sim.Faults{})
		p.expect(0)
		r.expectAt(draSevens, "a")
	})
	scenario("rebooted during the MIG run", draSevens, 1, func(_ *testing.T, r *rig) {
		r.Sim.SetFaults("a", sim.Faults{MIGHold: sim.MIGRestore})
		p := r.apply().start().says("pending")
		r.Settle()
		r.Sim.Reboot("a")
		r.Sim.SetFaults("a", sim.Faults{})
		p.expect(0)
		r.expectAt(draSevens, "a")
	})
}
