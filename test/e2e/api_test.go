package e2e

import (
	"sync"
	"sync/atomic"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

func TestAPIFaults(t *testing.T) {
	scenario := scenarios(t)
	scenario("every write fails in every way, and then loses its reply", draSevens, 1, func(_ *testing.T, r *rig) {
		r.runPod("trainer", "a", "", usesGPU)
		faults := []proxy.Fault{proxy.Conflict, proxy.Throttle, proxy.ServerError, proxy.Drop, proxy.LoseReply}
		p, tries := r.apply(), map[string]int{}
		var mu sync.Mutex
		p.fate = func(w write) proxy.Fault {
			mu.Lock()
			defer mu.Unlock()
			if tries[w.step]++; w.step == "" || tries[w.step] > len(faults) {
				return proxy.Pass
			}
			return faults[tries[w.step]-1]
		}
		var reads atomic.Int32
		p.proxy.BeforeRead(func(proxy.Request) proxy.Fault {
			return map[bool]proxy.Fault{true: proxy.Unavailable}[reads.Add(1)%7 == 0]
		})
		p.start().expect(0)
		r.expectAt(draSevens, "a")
		r.expectIdle(r.apply())
	})
	scenario("a denial midway", draSevens, 2, func(_ *testing.T, r *rig) {
		denying := func(step string) *process {
			p := r.apply()
			p.fate = func(w write) proxy.Fault { return map[bool]proxy.Fault{true: proxy.Deny}[w.step == step] }
			return p.start()
		}
		denying("reshape").expect(1, "put back as it was")
		r.expectAt(whole, "a", "b")
		denying("advertise").expect(1, "stays cordoned")
		r.expectCordoned("a", `"step":"advertise"`)
		r.expectAt(whole, "b")
		denying("").expect(0, "Events could not be recorded")
		r.expectAt(draSevens, "a", "b")
	})
	scenario("watches are dropped", draSevens, 2, func(_ *testing.T, r *rig) {
		p := r.apply("--parallel=2")
		p.fate = func(w write) proxy.Fault {
			if w.step == "reshape" {
				p.proxy.DropWatches()
			}
			return proxy.Pass
		}
		p.start().expect(0)
		r.expectAt(draSevens, "a", "b")
	})
	scenario("a reader cannot apply", draSevens, 1, func(_ *testing.T, r *rig) {
		r.command(readers, "apply", r.fleet, "--yes", "--assume-dra-gate").start().expect(1, "forbidden")
		r.expectAt(whole, "a")
	})
}

func TestConflictingRuns(t *testing.T) {
	scenario := scenarios(t)
	scenario("a second run is refused", draSevens, 1, func(_ *testing.T, r *rig) {
		first := r.apply().until(after("withdraw"))
		r.apply().start().expect(1, "another run is under way").expectNoWrites()
		first.expect(0)
	})
	scenario("a person cordons one node and uncordons another", draSevens, 2, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("withdraw"))
		r.audit.mark(theirCordon, "b")
		r.patchNode("b", `{"spec": {"unschedulable": true}}`)
		r.patchNode("a", `{"spec": {"unschedulable": false}}`)
		p.expect(0, "removed midway", "someone else cordoned it")
		r.expectAt(draSevens, "a")
		r.expectAt(whole, "b")
		r.finish(draSevens, "--include-cordoned")
	})
	scenario("a driver upgrade starts", draSevens, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("withdraw"))
		r.Label("a", upgradeState+"=pod-restart-required")
		p.expect(3, "the driver upgrade to end")
		p = r.apply("--wait").start().says("the driver upgrade to end")
		r.Label("a", upgradeState+"=upgrade-done")
		p.expect(0)
		r.expectAt(draSevens, "a")
	})
}
