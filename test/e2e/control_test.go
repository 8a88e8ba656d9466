package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestOutputAndSignals(t *testing.T) {
	scenario := scenarios(t)
	scenario("a stalled pipe blocks nothing but the output", timeSliced, 2, func(t *testing.T, r *rig) {
		p := r.apply("-o=json")
		reader := p.intoFullPipe()
		p.until(after("cordon")).resume()
		r.awaitLeaseFree()
		r.expectAt(timeSliced, "a", "b")

		go func() { _, _ = reader.WriteTo(&p.output) }()
		p.expect(0)
		r.Eventually(func() error {
			if !strings.Contains(p.output.String(), `"outcome":"complete"`) {
				return errors.New("the result has not come through the pipe")
			}
			return nil
		})
		if got := strings.Count(p.output.String(), `"step":"cordon"`); got != 2 {
			t.Errorf("%d cordons came through the pipe, want 2", got)
		}
	})
	scenario("with a stalled pipe, the second signal exits", draSevens, 1, func(_ *testing.T, r *rig) {
		r.Sim.SetFaults("a", sim.Faults{MIGHold: sim.MIGApply})
		p := r.apply("-o=json")
		p.intoFullPipe()
		p.until(after("reshape")).signal(syscall.SIGTERM).signal(os.Interrupt).expect(1)
		r.expectCordoned("a", "reshaped")
	})
	scenario("a closed pipe lets the node finish, and starts no other", timeSliced, 2, func(t *testing.T, r *rig) {
		p := r.apply("-o=json")
		reader, writer, err := os.Pipe()
		check(t, err)
		p.cmd.Stdout = writer
		p.until(after("cordon"))
		check(t, errors.Join(reader.Close(), writer.Close()))
		p.expect(1, "standard output was closed")
		r.expectStoppedAfterA()
	})
	scenario("so do any number of hangups", timeSliced, 2, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("cordon")).signal(syscall.SIGHUP)
		p.hasSaid("received SIGHUP: starting no new node").signal(syscall.SIGHUP).expect(1, "1 node done")
		r.expectStoppedAfterA()
	})
	scenario("under nohup a hangup stops nothing", timeSliced, 2, func(_ *testing.T, r *rig) {
		r.apply().afterShell(`trap "" HUP`).until(after("cordon")).signal(syscall.SIGHUP).expect(0)
		r.expectAt(timeSliced, "a", "b")
	})
}

func TestAnUnreliableAPIServer(t *testing.T) {
	scenario := scenarios(t)
	scenario("absent midway, and back", timeSliced, 1, func(_ *testing.T, r *rig) {
		var absent atomic.Bool
		p := r.apply().everyRequest(func() proxy.Fault { return map[bool]proxy.Fault{true: proxy.Drop}[absent.Load()] })
		p.until(after("withdraw"))
		absent.Store(true)
		p.proxy.DropWatches()
		p.says("waiting up to 10m0s for the API server")
		absent.Store(false)
		p.expect(0, "the run goes on")
		r.expectAt(timeSliced, "a")
	})
	scenario("silent at the start, and midway", timeSliced, 1, func(_ *testing.T, r *rig) {
		var silence sync.RWMutex
		p := r.apply().everyRequest(func() proxy.Fault {
			silence.RLock()
			defer silence.RUnlock()
			return proxy.Pass
		})
		inSilence := func(f func()) {
			silence.Lock()
			defer silence.Unlock()
			f()
		}
		p.breakpoint = after("cordon")
		inSilence(func() { p.start().hasSaid("no answer to GET /version") })
		p.hasSaid("answers promptly again")
		<-p.reached
		p.output.Reset()
		inSilence(func() { p.says("waiting for the API server") })
		p.expect(0, "1 node done")
	})
	scenario("slower than the Lease's renewals are frequent", timeSliced, 1, func(_ *testing.T, r *rig) {
		var renewals atomic.Int32
		p := r.apply()
		p.fate = func(w write) proxy.Fault {
			if w.step == "lease" {
				time.Sleep(3200 * time.Millisecond)
				renewals.Add(1)
			}
			return proxy.Pass
		}
		p.until(after("cordon"))
		// By then the first write of the Lease is too old to act on.
		r.Eventually(func() error { return map[bool]error{true: errors.New("too few renewals")}[renewals.Load() < 4] })
		p.expect(0, "waiting for the API server", "1 node done")
		r.expectAt(timeSliced, "a")
	})
}

func TestADeletedLease(t *testing.T) {
	scenario := scenarios(t)
	scenario("is created again", timeSliced, 2, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("withdraw"))
		r.deleteLease()
		p.hasSaid("is gone: someone deleted it; this run has created it again")
		r.apply().start().expect(1, "another run is under way").expectNoWrites()
		p.expect(0)
		r.expectAt(timeSliced, "a", "b")
		r.expectIdle(r.apply())
	})
	scenario("that another run has created ends this one", timeSliced, 1, func(_ *testing.T, r *rig) {
		p := r.apply().until(after("withdraw")).signal(syscall.SIGSTOP)
		r.deleteLease()
		r.Apply([]byte("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: gpufleet, namespace: kube-system}, spec: {holderIdentity: other-run}}"))
		p.signal(syscall.SIGCONT).hasSaid("someone deleted it, and another run has created it again")
		p.expect(1, "Left cordoned")
		r.expireLease()
		r.finish(timeSliced)
	})
}

func TestANodeJoinsMidway(t *testing.T) {
	scenario := scenarios(t)
	joinDuring := func(p *process) *process {
		p.until(after("cordon"))
		p.join("b")
		p.Settle()
		return p
	}
	scenario("and is left for the next run", timeSliced, 1, func(_ *testing.T, r *rig) {
		joinDuring(r.apply()).expect(3, "b waiting: it joined", "1 node done, 1 node waiting")
		r.expectAt(whole, "b")
		r.nodes = append(r.nodes, "b")
		r.finish(timeSliced)
	})
	scenario("outside --nodes", timeSliced, 1, func(_ *testing.T, r *rig) {
		joinDuring(r.apply("--nodes=a")).expect(0, "1 node done.")
	})
	scenario("outside every pool", timeSliced, 1, func(_ *testing.T, r *rig) {
		r.wantPools("{named: {nodes: [a], model: gh200-144gb, gpus: 2, " + timeSliced.pool + "}}")
		joinDuring(r.apply()).expect(0, "1 node done.")
	})
	scenario("and a saved plan lacks it", timeSliced, 1, func(t *testing.T, r *rig) {
		plan := filepath.Join(t.TempDir(), "plan.json")
		r.command(readers, "plan", r.fleet, "--out", plan).start().expect(0)
		joinDuring(r.command(operators, "apply", "--plan", plan, "--yes")).expect(0, "make a new plan for b")
	})
}

// intoFullPipe makes the process's first write to stdout block, until the pipe is read.
func (p *process) intoFullPipe() (reader *os.File) {
	p.t.Helper()
	reader, writer, err := os.Pipe()
	check(p.t, err)
	p.t.Cleanup(func() { check(p.t, errors.Join(reader.Close(), writer.Close())) })
	for written := 0; written == 0; {
		check(p.t, writer.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		written, _ = writer.Write(make([]byte, 4<<20)) // It ends at the deadline, with the pipe full.
	}
	p.cmd.Stdout = writer
	return reader
}

// everyRequest lets fate choose the fault for both reads and writes.
func (p *process) everyRequest(fate func() proxy.Fault) *process {
	p.fate = func(write) proxy.Fault { return fate() }
	p.proxy.BeforeRead(func(proxy.Request) proxy.Fault { return fate() })
	return p
}

func (r *rig) deleteLease() {
	r.t.Helper()
	check(r.t, r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(r.t.Context(), "gpufleet", metav1.DeleteOptions{}))
}

func (r *rig) awaitLeaseFree() {
	r.t.Helper()
	r.Eventually(func() error {
		if holder := r.leaseHolder(); holder != "" {
			return fmt.Errorf("%s holds the Lease", holder)
		}
		return nil
	})
}

func (r *rig) expectStoppedAfterA() {
	r.t.Helper()
	r.expectAt(timeSliced, "a")
	r.expectAt(whole, "b")
	r.awaitLeaseFree()
}
