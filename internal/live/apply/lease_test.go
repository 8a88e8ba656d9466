package apply_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestASlowServerMakesASlowRollout(t *testing.T) {
	for _, trip := range []time.Duration{2 * time.Second, 3200 * time.Millisecond, 6 * time.Second, 12 * time.Second, 25 * time.Second} {
		inWorld(t, fmt.Sprint(trip, " from the start"), func(_ *testing.T, w *world) {
			w.pace.request = trip
			w.add("n", whole).with("trainer")
			w.finish(draSevens)
		})
		inWorld(t, fmt.Sprint(trip, " from the cordon on"), func(t *testing.T, w *world) {
			m := w.add("n", whole).with("trainer")
			w.process().once(rollout.Cordon, func() { w.pace.request = trip }).expect(draSevens, "done")
			m.expectAt(draSevens)
			if w.holder() != "" {
				t.Errorf("%s still holds the Lease", w.holder())
			}
		})
	}
	inWorld(t, "and a second run is still refused", func(t *testing.T, w *world) {
		w.pace.request = 12 * time.Second
		w.fleet(2, whole)
		first, second := w.process(), w.process()
		done := make(chan struct{})
		go func() {
			defer close(done)
			first.expect(draSevens, "done", "done")
		}()
		time.Sleep(2 * time.Minute)
		if _, err := second.apply(draHalves); err == nil || second.writes > 0 {
			t.Errorf("the second run made %d writes, and ended with %v", second.writes, err)
		}
		<-done
	})
}

func TestAnAbsentServerIsNamed(t *testing.T) {
	inWorld(t, "and waited for", func(t *testing.T, w *world) {
		w.add("n", whole)
		p := w.process()
		p.once(rollout.Reshape, func() { p.absentUntil = time.Now().Add(time.Minute) }).expect(draSevens, "done")
		if !p.said("waiting up to 5m0s for the API server") || !p.said("the run goes on") {
			t.Errorf("the run said %+v", p.progress)
		}
	})
	inWorld(t, "and given up on after --timeout", func(t *testing.T, w *world) {
		m := w.add("n", whole)
		p := w.process()
		result, err := p.once(rollout.Reshape, func() { p.absentUntil = time.Now().Add(time.Hour) }).apply(draSevens)
		if err == nil || !strings.Contains(err.Error(), errAbsent.Error()) || !result.Nodes[0].Cordoned {
			t.Errorf("the run ended with %v: %+v", err, result)
		}
		m.expectCordoned("reshaped")
		w.finish(draSevens)
	})
}

func TestADeletedLease(t *testing.T) {
	inWorld(t, "is created again", func(t *testing.T, w *world) {
		w.fleet(2, whole)
		p := w.process()
		p.once(rollout.Withdraw, func() { w.lease = nil }).expect(draSevens, "done", "done")
		if !p.said("someone deleted it") {
			t.Errorf("the run said %+v", p.progress)
		}
	})
	inWorld(t, "ends a run that was paused past its term", func(t *testing.T, w *world) {
		m := w.add("n", whole)
		p := w.process()
		_, err := p.once(rollout.Reshape, func() {
			w.lease = nil
			p.frozenUntil = time.Now().Add(time.Minute)
		}).apply(draSevens)
		if err == nil || !strings.Contains(err.Error(), "someone deleted it while this run was paused") {
			t.Errorf("the run ended with %v", err)
		}
		m.expectCordoned("reshaped")
		w.finish(draSevens)
	})
}
