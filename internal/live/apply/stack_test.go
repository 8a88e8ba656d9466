package apply_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestAFaultyGPUStack(t *testing.T) {
	for name, c := range map[string]struct {
		faults   faults
		from, to state
		// cordoned is whether the node stays cordoned, rather than as it was.
		cordoned bool
		status   string
	}{
		"MIG manager absent":      {faults{noManager: true}, whole, draSevens, false, "a pod of the MIG manager; the node was not changed"},
		"MIG manager silent":      {faults{silentManager: true}, whole, draSevens, true, "the MIG manager to apply sevens"},
		"MIG run always fails":    {faults{unknownKeys: 1000}, whole, draSevens, true, "failed to apply sevens"},
		"success, wrong slices":   {faults{wrongGeometry: true}, whole, draSevens, true, "(it advertises 1 whole by DRA, 3 2g.36gb by DRA)"},
		"plugin never advertises": {faults{mute: true}, draWhole, whole, true, "2 nvidia.com/gpu (it advertises nothing)"},
		"MPS binary missing":      {faults{noMPS: true}, timeSliced, mps, true, "8 nvidia.com/gpu.shared (it advertises nothing)"},
		"stale ResourceSlice":     {faults{stickySlice: true}, draWhole, whole, false, "stop advertising 2 whole by DRA; the node was put back"},
	} {
		for _, then := range []state{c.to, c.from} {
			inWorld(t, name+", fixed and taken to "+then.name, func(_ *testing.T, w *world) {
				nodes := w.fleet(2, c.from)
				m := nodes[0]
				w.do(func() { m.faults = c.faults; m.changed() })
				w.process().expect(c.to, "failed: "+c.status, "pending")
				if nodes[1].expectUntouched(); c.cordoned {
					m.expectCordoned(`"failure"`)
				} else {
					m.expectAt(c.from)
				}
				w.do(func() { m.faults = faults{}; m.changed() })
				w.finish(then)
			})
		}
	}
}

func TestAFailedMIGRunIsTriedAgain(t *testing.T) {
	inWorld(t, "until the mount has the key", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		m.unknownKeys = 3
		w.finish(draSevens)
		m.expectEvicted(managerDaemon, managerDaemon, managerDaemon)
	})
	for _, at := range []moment{{5, false}, {5, true}, {6, false}, {6, true}} {
		inWorld(t, "killed "+at.String(), func(_ *testing.T, w *world) {
			w.add("n", whole).unknownKeys = 1
			w.killedAt(at, draSevens)
			w.finish(draSevens)
		})
	}
	inWorld(t, "with back-off", func(t *testing.T, w *world) {
		w.pace = pace{request: time.Millisecond}
		m := w.add("n", whole)
		m.unknownKeys = 1 << 20
		if w.process().expect(draSevens, "failed"); len(m.evicted) < 10 || len(m.evicted) > 50 {
			t.Errorf("the manager was restarted %d times in %s", len(m.evicted), w.settings.Timeout)
		}
	})
	inWorld(t, "when the key is already set", func(_ *testing.T, w *world) {
		m := w.add("n", draSevens)
		w.do(func() { m.cordon(); m.geometry = migConfigs["halves"]; m.putSlice(m.geometry); m.uncordon() })
		w.finish(draSevens)
		if m.expectEvicted(managerDaemon); m.nodeWrites != 5 {
			m.tb.Errorf("%d writes, want 5", m.nodeWrites)
		}
	})
	inWorld(t, "when it succeeds and leaves a component paused", func(_ *testing.T, w *world) {
		m := w.add("n", draSevens)
		w.do(func() { m.manager.partitionedOnce = true; m.label(labelDeployGFD, "paused-for-mig-change") })
		renamed := pluginMIG
		renamed.mig = "sevens-renamed"
		w.finish(renamed)
	})
}

func TestAMIGRunThatWasAlreadyUnderWay(t *testing.T) {
	inWorld(t, "is waited for", func(_ *testing.T, w *world) {
		m := w.add("n", whole)
		w.process().once(rollout.Cordon, func() { m.label(site.LabelMIGConfig, "halves") }).expect(draSevens, "done")
		m.expectAt(draSevens)
	})
	// The run shows itself only after our writes, restores the plugin, and supplies a "new" success.
	for _, notice := range []time.Duration{5 * time.Second, 20 * time.Second, time.Minute} {
		for _, to := range []state{draSevens, pluginMIG} {
			inWorld(t, "and unseen for "+notice.String()+" on the way to "+to.name, func(_ *testing.T, w *world) {
				w.pace.migNotice = notice
				m := w.add("n", whole)
				w.process().once(rollout.Cordon, func() { m.runManager("all-disabled") }).expect(to, "done")
				m.expectAt(to)
			})
		}
	}
}

func TestAnAdvertiserThatStartedTooEarlyIsRestartedOnce(t *testing.T) {
	inWorld(t, "after a success that was not ours", func(t *testing.T, w *world) {
		w.pace.migNotice = 30 * time.Second
		m, p := w.add("n", draWhole), w.process()
		if p.once(rollout.Reshape, func() { m.label(site.LabelMIGState, "success") }).expect(draSevens, "done"); !p.said("is partitioning the GPUs") {
			t.Errorf("there was no restart: %+v", p.progress)
		}
		m.expectAt(draSevens)
	})
	inWorld(t, "when its devices stay wrong", func(t *testing.T, w *world) {
		m, p := w.add("n", whole), w.process()
		m.mute = true
		p.after = func(write) error {
			m.mute = !strings.Contains(journalOf(m.node), `"restarted"`)
			return nil
		}
		if p.expect(draSevens, "done"); !p.said("restarting the advertiser once") {
			t.Errorf("there was no restart: %+v", p.progress)
		}
	})
}

func TestNoNodeStartsUntilTheStackIsUpToDate(t *testing.T) {
	updating := func(w *world) (m *machine, update func()) {
		m = w.add("n", whole)
		ds := &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "gpu-operator", Name: managerDaemon, UID: "owner", Annotations: map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}},
			Status:     appsv1.DaemonSetStatus{DesiredNumberScheduled: 2},
		}
		w.stack = append(w.stack, ds)
		return m, func() {
			for _, p := range m.pods {
				m.putPod(p, func(p *corev1.Pod) { p.Labels["pod-template-generation"] = "2" })
			}
		}
	}
	inWorld(t, "though another node never gets there", func(t *testing.T, w *world) {
		_, update := updating(w)
		w.after(time.Minute, update)
		began := time.Now()
		w.process().once(rollout.Cordon, func() {
			if time.Since(began) < time.Minute {
				t.Error("the node was started under an old MIG manager")
			}
		}).expect(draSevens, "done")
	})
	inWorld(t, "or the run gives up, having changed nothing", func(t *testing.T, w *world) {
		m, _ := updating(w)
		if _, err := w.process().apply(draSevens); err == nil || !strings.Contains(err.Error(), "DaemonSet gpu-operator/nvidia-mig-manager") {
			t.Errorf("the run ended with %v", err)
		}
		m.expectUntouched()
	})
	inWorld(t, "but a node under way goes on", func(_ *testing.T, w *world) {
		updating(w)
		stack := w.stack
		w.stack = nil
		w.killedAt(moment{2, true}, draSevens)
		w.stack = stack
		w.finish(draSevens)
	})
}
