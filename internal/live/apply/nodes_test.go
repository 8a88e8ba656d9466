package apply_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestSomeoneElsesCordon(t *testing.T) {
	inWorld(t, "is skipped, or with --include-cordoned kept", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		w.do(m.cordon)
		w.process().expect(draSevens, "skipped: someone else cordoned it")
		m.expectUntouched()
		w.settings.IncludeCordoned = true
		w.finish(draSevens)
	})
	inWorld(t, "is kept by a run that resumes without the flag", func(_ *testing.T, w *world) {
		w.do(w.add("n", whole).cordon)
		w.settings.IncludeCordoned = true
		w.killedAt(moment{3, true}, draSevens)
		w.settings.IncludeCordoned = false
		w.finish(draSevens)
	})
	inWorld(t, "wins a race with ours", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		w.process().at(moment{2, false}, func(write) error { m.cordon(); return nil }).expect(draSevens, "skipped")
		m.expectUntouched()
	})
}

func TestARemovedCordonOrAutoscalerAnnotationIsPutBack(t *testing.T) {
	inWorld(t, "and makes no room for another node meanwhile", func(_ *testing.T, w *world) {
		w.settings.MaxUnavailable = apply.Limit{N: 1}
		m := w.fleet(2, whole)[0]
		w.killedAt(moment{2, true}, draSevens)
		w.do(func() { m.uncordon(); m.label(site.LabelDriverUpgrade, "upgrade-required") })
		w.process().expect(draSevens, "waiting: driver upgrade", "waiting: --max-unavailable 1")
	})
	for _, step := range writingSteps {
		inWorld(t, "the cordon after "+string(step), func(t *testing.T, w *world) {
			m, p := w.add("n", whole), w.process()
			if p.once(step, m.uncordon).expect(draSevens, "done"); !p.said("removed midway") {
				t.Errorf("the cordon was not put back: %+v", p.progress)
			}
			m.expectAt(draSevens)
		})
		inWorld(t, "an autoscaler annotation after "+string(step), func(_ *testing.T, w *world) {
			m := w.add("n", whole)
			w.process().once(step, func() { m.editNode(func(n *corev1.Node) { delete(n.Annotations, autoscalerAnnotation) }) }).expect(draSevens, "done")
			m.expectAt(draSevens)
		})
	}
}

func TestADriverUpgradeIsWaitedFor(t *testing.T) {
	inWorld(t, "before the node is started", func(_ *testing.T, w *world) {
		nodes := w.fleet(2, whole)
		w.do(func() { nodes[0].label(site.LabelDriverUpgrade, "upgrade-required") })
		w.process().expect(draSevens, "waiting: the driver upgrade to end (upgrade-required)", "done")
		nodes[0].expectUntouched()
	})
	for _, step := range writingSteps {
		inWorld(t, "after "+string(step), func(_ *testing.T, w *world) {
			w.settings.Wait = true
			m := w.add("n", whole)
			w.process().once(step, func() {
				m.label(site.LabelDriverUpgrade, "pod-restart-required")
				w.after(time.Hour, func() { m.label(site.LabelDriverUpgrade, "upgrade-done") })
			}).expect(draSevens, "done")
		})
	}
}

func TestANodeThatGoes(t *testing.T) {
	for _, step := range writingSteps {
		inWorld(t, "deleted after "+string(step), func(_ *testing.T, w *world) {
			w.process().once(step, w.fleet(2, whole)[0].remove).expect(draSevens, "skipped: deleted", "done")
		})
		inWorld(t, "replaced after "+string(step), func(_ *testing.T, w *world) {
			m, get := w.add("n", whole), new(machine)
			w.process().once(step, func() { m.remove(); get = w.boot("n", whole) }).expect(draSevens, "waiting: a new node has taken its name")
			get.expectUntouched()
			w.finish(draSevens)
		})
	}
	inWorld(t, "deleted under a write", func(_ *testing.T, w *world) {
		m := w.fleet(2, whole)[0]
		w.process().at(moment{3, false}, func(write) error { m.remove(); return nil }).expect(draSevens, "skipped: deleted", "done")
	})
}

func TestANodeThatIsNotReady(t *testing.T) {
	inWorld(t, "is not started, and counts as unavailable", func(_ *testing.T, w *world) {
		w.settings.MaxUnavailable = apply.Limit{N: 1}
		nodes := w.fleet(2, whole)
		w.do(func() { nodes[0].setReady(corev1.ConditionUnknown) })
		w.process().expect(draSevens, "waiting: the node to be Ready", "waiting: --max-unavailable 1 (cordoned or NotReady: n0)")
	})
	inWorld(t, "is not released until it is", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		w.process().once(rollout.Reshape, func() { m.setReady(corev1.ConditionFalse) }).expect(draSevens, "failed: the node to be Ready; the node stays cordoned")
		w.do(func() { m.setReady(corev1.ConditionTrue) })
		w.finish(draSevens)
	})
	inWorld(t, "takes the room of one that was about to be cordoned", func(_ *testing.T, w *world) {
		w.settings.MaxUnavailable = apply.Limit{N: 1}
		m, other := w.add("n0", whole), w.add("n1", draSevens)
		w.do(func() { m.label(site.LabelMIGState, "pending") })
		w.after(time.Minute, func() { other.setReady(corev1.ConditionUnknown) })
		w.after(2*time.Minute, func() { m.label(site.LabelMIGState, "success") })
		w.process().expect(draSevens, "waiting: --max-unavailable 1")
	})
}

func TestParallelAndMaxUnavailableAreReachedAndNotExceeded(t *testing.T) {
	for _, c := range []struct {
		parallel, want int
		limit          apply.Limit
	}{{4, 4, apply.Limit{N: 9}}, {9, 3, apply.Limit{N: 25, Percent: true}}} {
		inWorld(t, c.limit.String(), func(t *testing.T, w *world) {
			w.settings.Parallel, w.settings.MaxUnavailable = c.parallel, c.limit
			nodes, p, most := w.fleet(9, whole), w.process(), 0
			p.after = func(write) error {
				most = max(most, len(slices.DeleteFunc(slices.Clone(nodes), func(m *machine) bool { return !m.node.Spec.Unschedulable })))
				return nil
			}
			if p.expect(draSevens, slices.Repeat([]string{"done"}, 9)...); most != c.want {
				t.Errorf("at most %d nodes were cordoned at once, want %d", most, c.want)
			}
		})
	}
}

func TestAFailedNode(t *testing.T) {
	failed := func(w *world) []*machine {
		nodes := w.fleet(3, whole)
		nodes[1].mute = true
		if result, _ := w.process().apply(draSevens, "n1"); result.Outcome() != apply.Stopped {
			w.tb.Fatalf("the run did not fail: %+v", result)
		}
		return nodes
	}
	inWorld(t, "goes first, and no other starts until it is done", func(_ *testing.T, w *world) {
		nodes := failed(w)
		w.settings.Parallel = 3
		w.process().expect(draSevens, "pending", "failed: stays cordoned", "pending")
		w.do(func() { nodes[1].mute = false })
		w.finish(draSevens)
	})
	inWorld(t, "counts against --parallel when it is left out", func(t *testing.T, w *world) {
		failed(w)
		if result, _ := w.process().apply(draSevens, "n0"); result.Outcome() != apply.Unfinished {
			t.Errorf("with --parallel 1 the run gave %+v", result)
		}
		w.settings.Parallel = 2
		if result, _ := w.process().apply(draSevens, "n0", "n2"); result.Outcome() != apply.Complete {
			t.Errorf("with --parallel 2 the run gave %+v", result)
		}
	})
}

func TestAJournalThatCannotBeReadIsNeverOverwritten(t *testing.T) {
	for journal, want := range map[string]string{`{"version":`: "is corrupt", `{"version":4,"cordon":7}`: "has version 4"} {
		inWorld(t, want, func(_ *testing.T, w *world) {
			m := w.add("n", whole)
			w.process().once(rollout.Cordon, func() {
				m.editNode(func(n *corev1.Node) { n.Annotations[site.AnnotationJournal] = journal })
			}).expect(draSevens, "failed: "+want)
			m.expectCordoned(journal)
		})
	}
}

func TestAChangeThatKeepsTheDevicesDrainsNothing(t *testing.T) {
	renamed := pluginMIG
	renamed.name, renamed.mig = "renamed", "sevens-renamed"
	inWorld(t, "a new pool and a taint take one write", func(t *testing.T, w *world) {
		m, tainted := w.add("n", whole).with("trainer"), whole
		tainted.name, tainted.taints = "tainted", []corev1.Taint{{Key: "example.org/pool", Effect: corev1.TaintEffectNoSchedule}}
		w.finish(tainted)
		w.finish(whole)
		if m.expectEvicted(); m.nodeWrites != 2 {
			t.Errorf("%d writes there and back, want 2", m.nodeWrites)
		}
	})
	for _, at := range []moment{{2, true}, {3, true}, {4, true}, {99, true}} {
		inWorld(t, "a renamed key is seen through a lagging mount, killed "+at.String(), func(_ *testing.T, w *world) {
			m := w.add("n", pluginMIG).with("trainer")
			m.unknownKeys = 1
			w.killedAt(at, renamed)
			w.finish(renamed)
			m.expectEvicted(managerDaemon)
		})
	}
	inWorld(t, "unless the node has changed since the plan", func(t *testing.T, w *world) {
		m := w.add("n", pluginMIG)
		planned := w.plan(renamed)
		w.finish(mps)
		writes := m.nodeWrites
		if result, _ := w.process().run(planned); result.Outcome() != apply.Unfinished || m.nodeWrites != writes {
			t.Errorf("the stale target gave %+v", result)
		}
	})
}
