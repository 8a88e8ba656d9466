package e2e

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// restartOnly changes the driver's pod, and not its digest.
const restartOnly = "daemonsets: {annotations: {example.org/team: ml}}"

func TestDriverUpgrade(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)
	t.Run("one pool goes first and waits for a protected pod, and then the rest", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.7.0", "a", "b", "c")
		pools := "{" + pool("canary", "a, b", whole) + pool("rest", "c", whole) + "}"
		r.adopt(pools)
		r.runPod("trainer-a", "a", "", usesGPU)
		r.runPod("week-long", "b", protected, usesGPU)
		r.runPod("trainer-c", "c", "", usesGPU)

		r.setValues(newDriver, "")
		r.wantPools(pools)
		r.expectState("upgrade-required", r.nodes...)
		r.expectDriver(oldDriver, 1, r.nodes...)
		r.expectRunning("trainer-a")

		r.apply("--pool=canary").start().expect(3, "ml/week-long to finish")
		r.expectDriver(newDriver, 2, "a")
		r.expectDriver(oldDriver, 1, "b", "c")
		r.expectCordoned("b", "")
		r.expectRunning("week-long")

		r.finishPod("week-long")
		r.apply("--pool=canary").start().expect(0)
		r.expectDriver(newDriver, 2, "a", "b")
		r.expectDriver(oldDriver, 1, "c")
		r.expectRunning("trainer-c")

		r.finish(whole)
		r.expectDriver(newDriver, 2, r.nodes...)
	})
	t.Run("a driver that fails stops the run, and the earlier fleet brings the node back", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.7.0", "a", "b")
		pools := "{" + pool("all", "a, b", whole) + "}"
		r.adopt(pools)
		r.runPod("trainer", "b", "", usesGPU)
		r.Sim.SetFaults("a", sim.Faults{DriverFails: newDriver})

		r.setValues(newDriver, "")
		r.wantPools(pools)
		r.apply().start().expect(1, "upgrade-failed")
		r.expectCordoned("a", "upgrade-failed")

		r.setValues(oldDriver, "")
		r.wantPools(pools)
		r.killEverywhere(false, "turn", "hold")
		r.rig.finish(whole)
		r.expectDriver(oldDriver, 2, "a")
		r.expectDriver(oldDriver, 1, "b")
		r.expectRunning("trainer")
		r.expectNoOperatorEvictions()
	})
	t.Run("a restart in place evicts nothing, wherever apply is killed", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.7.0", "a")
		pools := "{" + pool("all", "a", whole) + "}"
		r.adopt(pools)
		r.runPod("week-long", "a", protected, usesGPU)
		r.runPod("web", "a", "", usesNoGPU)
		r.setValues(oldDriver, restartOnly)
		r.wantPools(pools)
		r.expectState("upgrade-required", "a")
		r.killEverywhere(true, "turn", "hold")
		r.finish(whole)
		r.expectDriver(oldDriver, 1, "a")
		r.expectRunning("week-long")
		r.expectRunning("web")
	})
	t.Run("before v26.7.0 a restart leaves a busy node, unless it is named", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.3.3", "a", "b")
		pools := "{" + pool("all", "a, b", whole) + "}"
		r.adopt(pools)
		r.runPod("web", "a", "", usesNoGPU)
		r.runPod("trainer", "b", "", usesGPU)
		r.setValues(oldDriver, restartOnly)
		r.wantPools(pools)
		r.apply().start().expect(0, "ml/trainer", "--nodes")
		r.expectState("upgrade-done", "a")
		r.expectState("upgrade-required", "b")
		r.expectRunning("web")
		r.expectRunning("trainer")
		r.finish(whole, "--nodes=b")
	})
	t.Run("render refuses until the nodes are held, and the plan names what the operator evicts", func(t *testing.T) {
		r := newDriverRig(t, plane, "v26.7.0", "a", "b")
		r.runPod("trainer-a", "a", "", usesGPU)
		r.runPod("trainer-b", "b", "", usesGPU)
		r.runPod("web", "b", "", usesNoGPU)
		r.setValues(newDriver, "")
		r.writeFleet("{" + pool("all", "a, b", whole) + "}")
		render := []string{"render", r.fleet, "--live", "--out", r.rendered}
		r.command(readers, render...).start().expect(1, "--hold-drivers", "--allow-driver-reload")

		r.apply("--hold-drivers", "--nodes=a").start().expect(0)
		var plan struct{ Restarts struct{ Evicts []string } }
		planning := r.command(readers, "plan", r.fleet, "--output=json")
		planning.cmd.Stderr = nil
		check(t, json.Unmarshal([]byte(planning.start().expect(0).output.String()), &plan))
		r.command(readers, render...).start().expect(1, "ml/trainer-b")
		r.command(readers, append(render, "--allow-driver-reload")...).start().expect(0)
		r.audit.mark(disturbed, "b")
		r.InstallRendered(filepath.Join(r.rendered, "lab"), "gpu-operator", "gpu-dra")
		r.expectDriver(oldDriver, 1, "a")
		r.expectDriver(newDriver, 2, "b")
		r.expectRunning("trainer-a")
		if diff := cmp.Diff(r.controller.Evicted(), plan.Restarts.Evicts); diff != "" {
			t.Errorf("-evicted +planned:\n%s", diff)
		}
	})
}

func TestDriverTurnIsKilled(t *testing.T) {
	t.Parallel()
	r := newDriverRig(t, testbed.Start(t), "v26.7.0", "a")
	r.runPod("trainer", "a", "", usesGPU)
	r.want(whole)
	r.killEverywhere(true, "hold")
	r.finish(whole)
	watchHolds(t, r.Bed)

	// The first DRA pool changes the driver's digest. The node is drained once, for both.
	r.want(draSevens)
	r.killEverywhere(false, "turn", "hold")
	r.finish(draSevens)
	r.expectDriver(oldDriver, 2, "a")

	// The operator would pass over this pod, and its validator never passes on a DRA node.
	r.runDRAPod("notebook")
	r.setValues(newDriver, "")
	r.want(draSevens)
	r.killEverywhere(true, "evict", "turn", "hold")
	r.finish(draSevens)
	r.expectDriver(newDriver, 3, "a")
}

// killEverywhere kills apply before and after each of its writes, which must include those of steps. If
// settle is set, the operator gets as far as it can before each new run. Otherwise they race.
func (r *driverRig) killEverywhere(settle bool, steps ...string) {
	r.t.Helper()
	killed := map[breakpoint]bool{}
	for committed := false; ; committed = !committed {
		p := r.apply()
		if !p.reaches(breakpoint{"*", committed}) {
			p.expect(0)
			break
		}
		p.kill()
		killed[breakpoint{p.pausedAt, committed}] = true
		r.expireLease()
		if settle {
			r.Settle()
		}
	}
	for _, step := range steps {
		if !killed[before(step)] || !killed[after(step)] {
			r.t.Errorf("apply was not killed before and after %s, only at %v", step, killed)
		}
	}
}
