package e2e

import (
	"os"
	"syscall"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestProcessFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("killed before and after every write, each time while recovering", draSevens, 1, func(t *testing.T, r *rig) {
		r.runPod("trainer", "a", "", usesGPU)
		r.apply().until(before("lease")).kill()
		r.apply().until(after("lease")).kill()
		kills := 0
		for _, to := range []setup{draSevens, pluginMIG} {
			r.expireLease()
			r.want(to)
			for p := r.apply(); p.reaches(breakpoint{"*", kills%2 == 1}); p = r.apply() {
				p.kill()
				r.expireLease()
				kills++
			}
			r.finish(to)
		}
		if kills < 2*(6+5) {
			t.Errorf("only %d kills", kills)
		}
	})
	scenario("killed after its last write, and the Lease is waited out", draSevens, 1, func(_ *testing.T, r *rig) {
		r.apply().until(after("release")).kill()
		r.apply().start().expect(0, "holds the Lease")
		r.expectIdle(r.apply())
	})
	scenario("paused past its Lease, with a write on its way", draSevens, 1, func(_ *testing.T, r *rig) {
		paused := r.apply().until(before("reshape")).signal(syscall.SIGSTOP)
		r.want(draHalves)
		r.apply().start().expect(0)
		r.audit.mark(forbidden, "a")
		paused.resume()
		paused.signal(syscall.SIGCONT).expect(1, "another run took the Lease")
		r.expectAt(draHalves, "a")
	})
	scenario("the first Ctrl-C lets the node finish, and the second exits", draSevens, 2, func(_ *testing.T, r *rig) {
		r.apply().until(after("withdraw")).signal(os.Interrupt).says("starting no new node").expect(1, "1 node done")
		r.expectAt(draSevens, "a")
		r.expectAt(whole, "b")

		r.Sim.SetFaults("b", sim.Faults{MIGHold: sim.MIGApply})
		r.apply().start().says("pending").signal(os.Interrupt).says("starting no new node").signal(os.Interrupt).expect(1)
		r.expectCordoned("b", "reshaped")
		r.Sim.SetFaults("b", sim.Faults{})
		r.finish(draSevens)
	})
}

func TestStateFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("the fleet is reverted or changed after each step", draSevens, 1, func(_ *testing.T, r *rig) {
		for _, c := range []struct {
			step string
			then setup
		}{{"cordon", whole}, {"withdraw", whole}, {"reshape", whole}, {"advertise", whole}, {"reshape", draHalves}} {
			r.want(draSevens)
			r.apply().until(after(c.step)).kill()
			r.expireLease()
			r.want(c.then)
			r.finish(c.then)
		}
	})
	scenario("a corrupt or newer journal is refused", draSevens, 3, func(_ *testing.T, r *rig) {
		r.patchNode("a", `{"metadata": {"annotations": {"`+journal+`": "{\"version\": 4}"}}}`)
		r.patchNode("b", `{"metadata": {"annotations": {"`+journal+`": "\u001b[2J"}}}`)
		r.apply().start().expect(1, "has version 4", "is corrupt").expectNoWrites()
		r.apply("--nodes=c").start().expect(0)
	})
	scenario("a refusal blocks new nodes, but not one under way", draSevens, 2, func(_ *testing.T, r *rig) {
		r.apply().until(after("reshape")).kill()
		r.expireLease()
		r.runPod("notebook", "b", unowned, usesNoGPU)
		r.apply().start().expect(1, "--force", "1 node done")
		r.expectAt(draSevens, "a")
		r.expectAt(whole, "b")
	})
	scenario("a saved plan resumes, and is refused once stale", draSevens, 2, func(t *testing.T, r *rig) {
		file := t.TempDir() + "/plan.json"
		r.command(readers, "plan", r.fleet, "--out", file).start().expect(0)
		saved := func() *process { return r.command(operators, "apply", "--plan", file, "--yes") }
		r.Label("b", "nvidia.com/device-plugin.config=other")
		saved().start().expect(1, "stale").expectNoWrites()
		r.Label("b", "nvidia.com/device-plugin.config-")
		saved().until(after("reshape")).kill()
		r.expireLease()
		saved().start().expect(0)
		r.expectAt(draSevens, "a", "b")
		r.expectIdle(saved())
	})
	scenario("a node joins its pool later, and one leaves every pool", draSevens, 1, func(t *testing.T, r *rig) {
		r.finish(draSevens)
		r.join("b")
		r.nodes = append(r.nodes, "b")
		r.Settle()
		r.finish(draSevens)
		r.wantPools("{kept: {nodes: [b], model: gh200-144gb, gpus: 2, " + draSevens.pool + "}}")
		r.apply().start().expect(0)
		r.expectAt(whole, "a")
		r.expectAt(draSevens, "b")
		if labels := r.Node("a").Labels; labels["gpufleet.dev/pool"] != "" || labels[deployDRA] != "" {
			t.Errorf("the node keeps the labels %v", labels)
		}
	})
}
