package apply_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestPodDisruptionBudgets(t *testing.T) {
	inWorld(t, "one at zero for good puts the node back", func(t *testing.T, w *world) {
		nodes := w.fleet(2, whole)
		nodes[0].with("trainer").with("web", noGPU).blockedByPDB = true
		w.process().expect(draSevens, "failed: --drain-timeout 10m0s ran out: a PodDisruptionBudget allows no eviction of ml/trainer", "pending")
		nodes[0].expectEvicted("web")
		nodes[0].expectAt(whole)
		if w.reads > 10 {
			t.Errorf("the node was read %d times while it waited", w.reads)
		}
	})
	inWorld(t, "one that recovers is waited for", func(t *testing.T, w *world) {
		m, p := w.add("n", whole).with("trainer"), w.process()
		m.blockedByPDB = true
		w.after(9*time.Minute, func() { m.blockedByPDB = false })
		if p.expect(draSevens, "done"); !p.said("PodDisruptionBudget trainer") {
			t.Errorf("the wait did not name the PodDisruptionBudget: %+v", p.progress)
		}
	})
}

func TestAPodThatNeverTerminatesPutsTheNodeBack(t *testing.T) {
	inWorld(t, "finalizer", func(_ *testing.T, w *world) {
		m := w.add("n", whole).with("trainer")
		m.finalized = true
		w.process().expect(draSevens, "failed: waits for ml/trainer.n to terminate; the node was put back")
		m.expectAt(whole)
	})
}

func TestAPodThatChangesUnderItsEvictionIsEvaluatedAgain(t *testing.T) {
	for name, change := range map[string]func(*machine){
		"a protected namesake": func(m *machine) { m.schedule("trainer", protected) },
		"a new annotation":     func(m *machine) { m.putPod(m.pods["trainer"], protected) },
	} {
		inWorld(t, name, func(_ *testing.T, w *world) {
			m := w.add("n", whole).with("trainer")
			w.process().at(moment{3, false}, func(write) error { change(m); return nil }).expect(draSevens, "waiting: ml/trainer")
			m.expectEvicted()
		})
	}
}

func TestLateArrivals(t *testing.T) {
	arrive := func(m *machine, edits ...func(*corev1.Pod)) func() {
		return func() {
			m.late = map[string]time.Time{"late": time.Now()}
			m.schedule("late", edits...)
		}
	}
	for _, step := range writingSteps[:3] {
		inWorld(t, "are evicted after "+string(step), func(_ *testing.T, w *world) {
			m := w.add("n", whole)
			w.process().once(step, arrive(m)).expect(draSevens, "done")
			m.expectEvicted("late")
		})
	}
	inWorld(t, "that need a missing flag put the node back", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		w.process().once(rollout.Withdraw, arrive(m, bare)).expect(draSevens, "failed: needs --force; the node was put back")
		m.expectAt(whole)
	})
}

func TestTheNeededFlagsAreCheckedBeforeEachCordon(t *testing.T) {
	inWorld(t, "and the other nodes go on", func(_ *testing.T, w *world) {
		nodes := w.fleet(4, whole)
		w.process().once(rollout.Cordon, func() {
			nodes[1].schedule("moved", scratch)
			nodes[2].schedule("notebook", bare)
		}).expect(draSevens, "done", "failed: needs --delete-emptydir-data", "failed: needs --force", "done")
		nodes[1].expectUntouched()
		nodes[2].expectUntouched()
		w.settings.Force, w.settings.DeleteEmptyDirData = true, true
		w.finish(draSevens)
	})
}

func TestEvictGPULeavesOtherPods(t *testing.T) {
	inWorld(t, "running", func(_ *testing.T, w *world) {
		w.settings.Evict = rollout.EvictGPU
		m := w.add("n", whole).with("trainer").with("web", noGPU)
		w.finish(draSevens)
		m.expectEvicted("trainer")
	})
	inWorld(t, "unless a new taint would delete them", func(_ *testing.T, w *world) {
		w.settings.Evict = rollout.EvictGPU
		m, tainted := w.add("n", whole).with("web", noGPU), whole
		tainted.taints = []corev1.Taint{{Key: "example.org/pool", Effect: corev1.TaintEffectNoExecute}}
		w.finish(tainted)
		m.expectEvicted("web")
	})
	inWorld(t, "a pod that is protected for a time is evicted when that is over", func(t *testing.T, w *world) {
		m := w.add("n", whole).with("trainer")
		started := metav1.Now()
		w.do(func() {
			m.putPod(m.pods["trainer"], func(p *corev1.Pod) {
				p.Annotations["karpenter.sh/do-not-disrupt"] = "3h"
				p.Status.StartTime = &started
			})
		})
		w.process().expect(draSevens, "waiting: ml/trainer.n")
		m.expectEvicted()
		w.settings.Wait = true
		w.process().expect(draSevens, "done")
		m.expectEvicted("trainer")
		if took := time.Since(started.Time); took < 3*time.Hour || took > 4*time.Hour {
			t.Errorf("the node was done after %v of simulated time", took)
		}
	})
}

func TestAPodThatComesBackPastTheCordonEndsTheDrain(t *testing.T) {
	inWorld(t, "after three evictions", func(_ *testing.T, w *world) {
		m, p := w.add("n", whole).with("web", noGPU), w.process()
		p.after = func(x write) error {
			if x.kind == "eviction" {
				m.schedule("web", noGPU)
			}
			return nil
		}
		p.expect(draSevens, "failed: keep coming back past the cordon")
		m.expectEvicted("web", "web", "web")
		m.expectAt(whole)
	})
}

func TestWithoutEviction(t *testing.T) {
	week := func(w *world) []*machine {
		w.settings.Evict, w.settings.MaxUnavailable = rollout.EvictNone, apply.Limit{N: 2}
		nodes := w.fleet(5, whole)
		for _, m := range nodes[:3] {
			m.with("trainer")
		}
		nodes[4].with("web", noGPU)
		return nodes
	}
	inWorld(t, "idle nodes go first, busy ones wait, and the next run carries on", func(t *testing.T, w *world) {
		nodes := week(w)
		result := w.process().expect(draSevens, "waiting: ml/trainer.n0 to finish", "waiting: ml/trainer.n1", "waiting: --max-unavailable 2", "done", "done")
		if result.Outcome() != apply.Unfinished || w.holder() != "" {
			t.Errorf("the run is %s, and %q holds the Lease", result.Outcome(), w.holder())
		}
		nodes[0].expectCordoned("")
		nodes[2].expectUntouched()
		w.do(func() { nodes[1].finishPod("trainer") })
		w.process().expect(draSevens, "waiting", "done", "waiting: ml/trainer.n2")
	})
	inWorld(t, "--wait stays, past every timeout", func(_ *testing.T, w *world) {
		w.settings.Wait = true
		for i, m := range week(w)[:3] {
			w.after(time.Duration(i+1)*time.Hour, func() { m.finishPod("trainer") })
		}
		w.finish(draSevens)
	})
	inWorld(t, "reverting the fleet releases a waiting node at once", func(_ *testing.T, w *world) {
		w.settings.Evict = rollout.EvictNone
		m := w.add("n", whole).with("trainer")
		w.process().expect(draSevens, "waiting")
		w.finish(whole)
		m.expectEvicted()
	})
	inWorld(t, "a protected pod is waited for, and its neighbours run on", func(_ *testing.T, w *world) {
		m := w.add("n0", whole).with("trainer", protected).with("web", noGPU)
		w.add("n1", whole)
		w.process().expect(draSevens, "waiting: ml/trainer.n0", "done")
		m.expectEvicted()
		w.do(func() { m.finishPod("trainer") })
		w.finish(draSevens)
		m.expectEvicted("web")
	})
}
