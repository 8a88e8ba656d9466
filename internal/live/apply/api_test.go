package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
)

var (
	passingErrors = []error{
		errors.New("connection reset"), conflict("nodes"),
		apierrors.NewTooManyRequests("slow down", 1), apierrors.NewInternalError(errors.New("etcd")),
	}
	errDenied = apierrors.NewForbidden(corev1.Resource("nodes"), "n", errors.New("policy says no"))
)

func TestAFailedRequestOrALostReplyChangesNothing(t *testing.T) {
	for _, at := range moments(t, whole, draSevens) {
		for _, failure := range passingErrors {
			inWorld(t, fmt.Sprint(failure, " ", at), func(t *testing.T, w *world) {
				m := w.add("n", whole).with("trainer")
				w.process().at(at, func(write) error { return failure }).expect(draSevens, "done")
				w.finish(draSevens)
				if m.nodeWrites != 5 {
					t.Errorf("%d writes took effect, want 5", m.nodeWrites)
				}
			})
		}
	}
}

func TestADenial(t *testing.T) {
	deny := func(p *process, denied func(write) bool) *process {
		p.before = func(w write) error { return map[bool]error{true: errDenied}[denied(w)] }
		return p
	}
	inWorld(t, "of an eviction puts the node back", func(_ *testing.T, w *world) {
		nodes := w.fleet(2, whole)
		nodes[0].with("trainer")
		deny(w.process(), func(w write) bool { return w.kind == "eviction" }).expect(draSevens, "failed: put back as it was", "pending")
		nodes[0].expectAt(whole)
	})
	inWorld(t, "of the GPUs' reconfiguration turns the advertiser back on", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		deny(w.process(), func(w write) bool { return w.step == rollout.Reshape }).expect(draSevens, "failed: policy says no")
		m.expectAt(whole)
	})
	inWorld(t, "of every later write is reported, and the next run carries on", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		deny(w.process(), func(w write) bool { return w.kind == "node" && m.nodeWrites >= 3 }).expect(draSevens, "failed: could not be recorded")
		m.expectCordoned("reshaped")
		w.finish(draSevens)
	})
	inWorld(t, "of the Lease changes nothing", func(t *testing.T, w *world) {
		m := w.add("n", whole)
		if _, err := deny(w.process(), func(write) bool { return true }).apply(draSevens); !apierrors.IsForbidden(err) {
			t.Errorf("the run ended with %v", err)
		}
		m.expectUntouched()
	})
}

func TestAServerThatKeepsFailingEndsTheStep(t *testing.T) {
	inWorld(t, "withdraw", func(_ *testing.T, w *world) {
		m, p := w.add("n", whole), w.process()
		p.before = func(w write) error { return map[bool]error{true: passingErrors[3]}[w.step == rollout.Withdraw] }
		p.expect(draSevens, "failed: put back as it was")
		m.expectAt(whole)
	})
}

func TestASlowWatchDelaysAndMisleadsNothing(t *testing.T) {
	inWorld(t, "a minute behind", func(_ *testing.T, w *world) {
		w.pace.watch, w.settings.Parallel, w.settings.MaxUnavailable = time.Minute, 3, apply.Limit{N: 2}
		for _, m := range w.fleet(5, whole) {
			m.with("trainer")
		}
		w.finish(draSevens)
	})
	inWorld(t, "a pod that it has not shown yet is still drained", func(_ *testing.T, w *world) {
		w.pace.watch = time.Minute
		m := w.add("n", whole)
		w.process().once(rollout.Cordon, func() { m.schedule("just-bound") }).expect(draSevens, "done")
		m.expectEvicted("just-bound")
	})
}

var errStale = errors.New("the plan is stale")

func TestOneRunAtATime(t *testing.T) {
	inWorld(t, "a second run is refused", func(t *testing.T, w *world) {
		w.fleet(2, whole)
		first, second, done := w.process(), w.process(), make(chan struct{})
		go func() {
			defer close(done)
			first.expect(draSevens, "done", "done")
		}()
		time.Sleep(time.Second)
		if _, err := second.apply(draHalves); err == nil || !strings.Contains(err.Error(), "run-1 holds the Lease") || second.writes > 0 {
			t.Errorf("the second run made %d writes, and ended with %v", second.writes, err)
		}
		<-done
	})
	inWorld(t, "a dead run's Lease is waited out", func(t *testing.T, w *world) {
		w.add("n", whole)
		w.killedAt(moment{2, true}, draSevens)
		killed, p := time.Now(), w.process()
		p.at(moment{1, true}, func(write) error {
			if waited := time.Since(killed); waited < 15*time.Second || waited > 17*time.Second {
				t.Errorf("the Lease was taken after %s", waited)
			}
			return nil
		}).expect(draSevens, "done")
	})
	for _, at := range moments(t, whole, draSevens)[:14] {
		inWorld(t, "a run paused past its Lease "+at.String()+" does no harm", func(t *testing.T, w *world) {
			m, paused, done := w.add("n", whole).with("trainer"), w.process(), make(chan error)
			frozen := make(chan struct{})
			paused.at(at, func(write) error {
				paused.frozenUntil = time.Now().Add(time.Hour)
				close(frozen)
				return nil
			})
			go func() {
				result, err := paused.apply(draSevens)
				if err == nil && result.Outcome() == apply.Unfinished {
					err = errStale // It saw that the node had changed before it saw that its Lease was gone.
				}
				done <- err
			}()
			<-frozen
			w.finish(mps)
			writes := m.nodeWrites
			if err := <-done; m.nodeWrites != writes || at.n < 7 && !errors.Is(err, errStale) && (err == nil || !strings.Contains(err.Error(), "another run took the Lease")) {
				t.Errorf("the paused run made %d more writes, and ended with %v", m.nodeWrites-writes, err)
			}
			m.expectAt(mps)
		})
	}
	inWorld(t, "a run that was disconnected goes on if nobody took its Lease", func(_ *testing.T, w *world) {
		w.add("n", whole)
		p := w.process()
		p.once(rollout.Withdraw, func() { p.frozenUntil = time.Now().Add(time.Minute) }).expect(draSevens, "done")
	})
}

func TestInterrupts(t *testing.T) {
	inWorld(t, "the first lets the nodes under way finish", func(t *testing.T, w *world) {
		w.settings.Parallel = 2
		nodes, p := w.fleet(3, whole), w.process()
		result := p.once(rollout.Reshape, func() { close(p.stop) }).expect(draSevens, "done", "done", "pending")
		nodes[2].expectUntouched()
		if result.Outcome() != apply.Stopped || w.holder() != "" {
			t.Errorf("the run is %s, and %q holds the Lease", result.Outcome(), w.holder())
		}
	})
	inWorld(t, "the first ends --wait", func(_ *testing.T, w *world) {
		w.settings.Wait = true
		w.add("n", whole).with("trainer", protected)
		p := w.process()
		w.after(time.Hour, func() { close(p.stop) })
		p.expect(draSevens, "waiting: ml/trainer")
	})
	inWorld(t, "the second ends the run at once", func(t *testing.T, w *world) {
		m, p := w.add("n", whole), w.process()
		var asked time.Time
		_, err := p.once(rollout.Reshape, func() { asked = time.Now(); p.cancel() }).apply(draSevens)
		if err == nil || time.Since(asked) > time.Second || w.holder() != "" {
			t.Errorf("the run ended after %s with %v, and %q holds the Lease", time.Since(asked), err, w.holder())
		}
		m.expectCordoned("reshaped")
		w.finish(draSevens)
	})
}
