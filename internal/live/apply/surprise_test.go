package apply_test

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestADrainIsNotBegunOnANodeThatChangedSinceThePlan(t *testing.T) {
	inWorld(t, "by another run", func(t *testing.T, w *world) {
		m := w.add("n", whole)
		planned := w.plan(draSevens)
		w.finish(mps)
		m.with("trainer")
		if result, _ := w.process().run(planned); result.Outcome() != apply.Unfinished {
			t.Errorf("the stale target gave %+v", result)
		}
		m.expectEvicted()
		m.expectAt(mps)
	})
}

func TestABusyNodeWhosePluginIsRestarting(t *testing.T) {
	inWorld(t, "is waited for, and then only relabelled", func(t *testing.T, w *world) {
		m, renamed := w.add("n", whole).with("trainer"), whole
		renamed.name = "renamed"
		time.Sleep(time.Minute)
		w.do(func() { m.putAllocatable(nil) })
		planned := w.plan(renamed)
		planned[0].Repair, w.settings.Wait = true, true
		w.after(time.Hour, func() { m.putAllocatable(whole.advertises) })
		if result, err := w.process().run(planned); result.Outcome() != apply.Complete || m.nodeWrites != 1 {
			t.Errorf("%d writes gave %+v, %v", m.nodeWrites, result, err)
		}
		m.expectEvicted()
	})
}

func TestTheEarlierPoolsTaintGoesBeforeTheAdvertiserIsAwaited(t *testing.T) {
	inWorld(t, "while the node is still cordoned", func(t *testing.T, w *world) {
		m, tainted := w.add("n", whole), whole
		tainted.name, tainted.taints = "tainted", []corev1.Taint{{Key: "example.org/pool", Effect: corev1.TaintEffectNoSchedule}}
		w.finish(tainted)
		w.process().once(rollout.Advertise, func() {
			for _, taint := range m.node.Spec.Taints {
				if taint.Key == "example.org/pool" {
					t.Errorf("the advertiser was started under %v", taint)
				}
			}
		}).expect(draSevens, "done")
	})
}

func TestAnExpiredTokenIsTriedAgain(t *testing.T) {
	inWorld(t, "on a write", func(_ *testing.T, w *world) {
		w.add("n", whole)
		expired := apierrors.NewGenericServerResponse(http.StatusUnauthorized, "PATCH", corev1.Resource("nodes"), "n", "", 0, false)
		w.process().at(moment{3, false}, func(write) error { return expired }).expect(draSevens, "done")
	})
}

func TestAMIGRunAfterTheAdvertiserStartedRestartsIt(t *testing.T) {
	for _, busy := range []string{"pending", "rebooting"} {
		inWorld(t, busy, func(t *testing.T, w *world) {
			m, p, starts := w.add("n", whole), w.process(), 0
			p.after = func(x write) error {
				if x.kind == "node" && x.step == rollout.Advertise {
					starts++
				}
				return nil
			}
			p.once(rollout.Advertise, func() {
				m.label(site.LabelMIGState, busy)
				w.after(time.Minute, func() { m.label(site.LabelMIGState, "success") })
			}).expect(draSevens, "done")
			if starts != 2 {
				t.Errorf("the advertiser was started %d times, want 2", starts)
			}
		})
	}
}
