package apply_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

// installed installs a driver template, and lets the upgrade controller notice.
func (w *world) installed(s driverSpec) {
	w.install(s)
	time.Sleep(5 * time.Second)
}

func (m *machine) expectDriver(s driverSpec, reloads int) {
	m.tb.Helper()
	m.do(func() {
		if m.pod != s || m.reloads != reloads {
			m.tb.Errorf("%s has the driver pod %v after %d reloads, want %v after %d", m.node.Name, m.pod, m.reloads, s, reloads)
		}
	})
}

func (w *world) expectDriversCurrent() {
	w.tb.Helper()
	w.do(func() {
		for name, m := range w.machines {
			if m.pod != w.template {
				w.tb.Errorf("%s has the driver pod %v, want %v", name, m.pod, w.template)
			}
		}
	})
}

// now returns the node, for a test that has not locked the world.
func (m *machine) now() (n *corev1.Node) {
	m.do(func() { n = m.node })
	return n
}

func (m *machine) expectTrainerRunning() {
	m.tb.Helper()
	m.do(func() {
		if p := m.pods["trainer"]; p == nil || !m.live(p) {
			m.tb.Errorf("%s has lost its trainer", m.node.Name)
		}
	})
}

// expectGone checks that the pod was evicted once. The MIG manager may have been too.
func (m *machine) expectGone(name string) {
	m.tb.Helper()
	m.do(func() {
		m.evicted = slices.DeleteFunc(m.evicted, func(name string) bool { return name == managerDaemon })
	})
	m.expectEvicted(name)
}

// A turnCase is one node's way to another driver pod. Its pod is evicted only if evicts is set.
type turnCase struct {
	name     string
	from, to state
	driver   driverSpec
	pod      func(*corev1.Pod)
	evicts   bool
	reloads  int
}

var turnCases = []turnCase{
	{"a new driver", whole, whole, newDriver, ready, true, 1},
	{"a new driver under MIG devices", pluginMIG, pluginMIG, newDriver, ready, true, 1},
	{"a new driver under DRA", draSevens, draSevens, newDriver, ready, true, 1},
	{"a new driver on the way from DRA", draHalves, timeSliced, newDriver, ready, true, 1},
	{"a new manager on the way to DRA", whole, draSevens, newManager, ready, true, 1},
	{"a new manager beside no GPU pod", whole, whole, newManager, noGPU, false, 1},
	{"a new manager beside no GPU pod, under DRA", draSevens, draSevens, newManager, noGPU, false, 1},
	{"a restart in place", pluginMIG, pluginMIG, tolerant, ready, false, 0},
	{"a restart on the way out of the fleet", whole, unpooled, newManager, ready, true, 1},
}

func (c turnCase) begin(w *world) *machine {
	m := w.withDriver().add("n", c.from).with("trainer", c.pod)
	w.installed(c.driver)
	return m
}

func (c turnCase) end(m *machine) {
	m.tb.Helper()
	m.finish(c.to)
	m.expectDriver(c.driver, c.reloads)
	if c.evicts {
		m.expectGone("trainer")
	} else {
		m.expectTrainerRunning()
	}
}

func forEachTurnWrite(t *testing.T, test func(t *testing.T, c turnCase, at moment)) {
	for _, c := range turnCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			writes := 0
			inWorld(t, "unbroken", func(_ *testing.T, w *world) {
				m := c.begin(w)
				p := w.process()
				p.expect(c.to, "done")
				writes = p.writes
				c.end(m)
			})
			for n := 1; n <= writes; n++ {
				test(t, c, moment{n, false})
				test(t, c, moment{n, true})
			}
		})
	}
}

func TestKilledAtAnyWriteOfATurnEndsWhereAnUnbrokenRunEnds(t *testing.T) {
	need.Time(t)
	forEachTurnWrite(t, func(t *testing.T, c turnCase, at moment) {
		for _, pause := range []time.Duration{0, time.Hour} {
			inWorld(t, fmt.Sprint(at, " for ", pause), func(_ *testing.T, w *world) {
				m := c.begin(w)
				w.killedAt(at, c.to)
				time.Sleep(pause)
				c.end(m)
			})
		}
		inWorld(t, at.String()+", and again at each write of the recovery", func(_ *testing.T, w *world) {
			m := c.begin(w)
			w.killedAt(at, c.to)
			for range 10 {
				w.killedAt(moment{2, false}, c.to)
				w.killedAt(moment{2, true}, c.to)
			}
			c.end(m)
		})
	})
}

func TestTheDriverCanBeRolledBackAtAnyWrite(t *testing.T) {
	need.Time(t)
	forEachTurnWrite(t, func(t *testing.T, c turnCase, at moment) {
		if !at.after || c.to.leaves {
			return
		}
		inWorld(t, at.String(), func(_ *testing.T, w *world) {
			c.begin(w)
			w.killedAt(at, c.to)
			w.installed(oldDriver)
			w.finish(c.from)
			w.expectDriversCurrent()
		})
	})
}

func TestHoldsComeFirst(t *testing.T) {
	inWorld(t, "on every node, before any is cordoned", func(_ *testing.T, w *world) {
		nodes := w.withDriver().fleet(3, whole)
		for _, m := range nodes {
			m.unhold().with("trainer")
		}
		w.do(nodes[2].cordon)
		w.process().once(rollout.Cordon, func() { w.putTemplate(newDriver) }).
			expect(timeSliced, "done", "done", "skipped: someone else cordoned it")
		time.Sleep(time.Hour)
		for _, m := range nodes {
			m.expectDriver(oldDriver, 0)
		}
	})
	inWorld(t, "though another node is already held and could start", func(_ *testing.T, w *world) {
		nodes := w.withDriver().fleet(2, whole)
		nodes[1].unhold()
		w.process().once(rollout.Cordon, func() { w.putTemplate(newDriver) }).expect(timeSliced, "done", "done")
		nodes[1].expectDriver(oldDriver, 0)
	})
	inWorld(t, "on a node that the operator has only queued", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).with("trainer")
		w.installed(newDriver)
		w.do(func() { w.asleep = true })
		m.unhold()
		w.process().once(rollout.Hold, func() { w.asleep = false }).expect(whole, "done")
		m.expectDriver(newDriver, 1)
	})
	inWorld(t, "though a failed node keeps the others from starting", func(t *testing.T, w *world) {
		nodes := w.withDriver().fleet(2, whole)
		w.installed(brokenDriver)
		w.process().expect(whole, "failed", "pending")
		w.do(func() { w.asleep = true })
		nodes[1].unhold()
		w.process().expect(whole, "failed", "pending")
		if nodes[1].now().Labels[labelSkip] != "true" {
			t.Error("n1 was not held")
		}
	})
	inWorld(t, "but not during the operator's own upgrade", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).unhold()
		w.do(func() {
			w.asleep = true
			m.label(labelUpgrade, "pod-restart-required")
		})
		w.process().expect(whole, "waiting: the driver upgrade to end")
		m.expectUntouched()
	})
	inWorld(t, "and alone if only they are asked for", func(t *testing.T, w *world) {
		m := w.withDriver().add("n", whole).unhold().with("trainer")
		targets := w.plan(draSevens)
		targets[0].HoldOnly = true
		if result, err := w.process().run(targets); err != nil || result.Outcome() != apply.Complete || m.nodeWrites != 1 {
			t.Errorf("%d writes ended with %v: %+v", m.nodeWrites, err, result)
		}
		m.expectAt(whole)
	})
}

func TestSomeoneElsesHoldStays(t *testing.T) {
	inWorld(t, "set to false", func(t *testing.T, w *world) {
		m := w.withDriver().add("n", whole).unhold()
		w.do(func() { m.label(labelSkip, "false") })
		w.process().expect(timeSliced, "done")
		if m.now().Labels[labelSkip] != "false" {
			t.Errorf("the node has %v", m.now().Labels)
		}
	})
	for _, to := range []state{timeSliced, unpooled} {
		inWorld(t, to.name, func(t *testing.T, w *world) {
			m := w.withDriver().add("n", whole).unhold()
			w.do(func() { m.label(labelSkip, "true") })
			w.installed(newDriver)
			w.process().expect(to, "done")
			m.expectDriver(oldDriver, 0)
			if m.now().Labels[labelSkip] != "true" || m.now().Annotations[annotationHold] != "" {
				t.Errorf("the node has %v and %v", m.now().Labels, m.now().Annotations)
			}
		})
	}
}

func TestARestartThatWouldCostAGPUPodIsLeft(t *testing.T) {
	asksForNone := func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("0")}
	}
	asksForAClass := func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gh200": resource.MustParse("1")}
	}
	annotated := func(m *machine) {
		m.editNode(func(n *corev1.Node) { n.Annotations["nvidia.com/gpu-driver-upgrade-requested"] = "true" })
	}
	for name, c := range map[string]struct {
		driver driverSpec
		pod    func(*corev1.Pod)
		setUp  func(*machine)
	}{
		"a new digest":                  {newManager, ready, func(*machine) {}},
		"a pod that asks for 0 GPUs":    {newManager, asksForNone, func(*machine) {}},
		"a pod that asks for a class":   {newManager, asksForAClass, func(*machine) {}},
		"a release that always evicts":  {tolerant, ready, func(m *machine) { m.evictsAlways = true }},
		"an upgrade that was requested": {tolerant, ready, annotated},
		"a MIG config that failed":      {tolerant, ready, func(m *machine) { m.label(site.LabelMIGState, "failed") }},
		"an MPS control daemon":         {tolerant, ready, func(m *machine) { m.putPod(m.daemonPod("nvidia-device-plugin-mps-control-daemon"), ready) }},
		"a driver pod that is not Ready": {tolerant, ready, func(m *machine) {
			m.putPod(m.pods[driverDaemon], func(p *corev1.Pod) { p.Status.Conditions = nil })
		}},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			w.settings.Evict = rollout.EvictGPU
			m := w.withDriver().add("n", whole).with("trainer", c.pod)
			w.do(func() { c.setUp(m) })
			w.installed(c.driver)
			if result := w.process().expect(whole, "skipped: name it with --nodes"); result.Outcome() != apply.Complete {
				t.Errorf("the outcome is %s", result.Outcome())
			}
			m.expectUntouched()
			w.do(func() { w.named = true })
			w.process().expect(whole, "done")
			m.expectEvicted("trainer")
		})
	}
	inWorld(t, "a pod that arrives just before the cordon", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole)
		w.installed(newManager)
		w.process().at(moment{2, false}, func(write) error { m.schedule("trainer"); return nil }).expect(whole, "skipped: ml/trainer")
		m.expectDriver(oldDriver, 0)
		m.expectTrainerRunning()
		m.expectAt(whole)
	})
}

func TestATurnWaitsForPodsThatMustStay(t *testing.T) {
	inWorld(t, "and goes on when they finish", func(_ *testing.T, w *world) {
		nodes := w.withDriver().fleet(2, whole)
		nodes[0].with("job", protected)
		w.installed(newDriver)
		w.process().expect(whole, "waiting: ml/job.n0 to finish", "done")
		time.Sleep(7 * 24 * time.Hour)
		nodes[0].expectDriver(oldDriver, 0)
		w.do(func() { nodes[0].finishPod("job") })
		w.finish(whole)
		nodes[0].expectDriver(newDriver, 1)
	})
	inWorld(t, "and is called off by a rollback", func(_ *testing.T, w *world) {
		w.settings.Evict = rollout.EvictNone
		m := w.withDriver().add("n", whole).with("trainer")
		w.do(func() { w.evictsAlways = true })
		w.installed(newDriver)
		w.process().expect(whole, "waiting")
		w.installed(oldDriver)
		w.finish(whole)
		m.expectTrainerRunning()
	})
	inWorld(t, "and leaves no note of its cordon for the operator", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).with("trainer")
		w.process().once(rollout.Cordon, func() { w.putTemplate(newDriver) }).expect(timeSliced, "done")
		m.expectAt(timeSliced)
	})
}

func TestADriverThatFails(t *testing.T) {
	for name, c := range map[string]struct {
		timeout time.Duration
		message string
	}{
		"as the operator reports": {5 * time.Minute, "upgrade-failed"},
		"before it does":          {time.Minute, "--timeout = 3m0s ran out"},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			w.settings.Timeout = c.timeout
			nodes := w.withDriver().fleet(2, pluginMIG)
			w.installed(brokenDriver)
			w.process().expect(pluginMIG, "failed: "+c.message, "pending")
			nodes[0].expectCordoned(c.message)
			if nodes[0].now().Labels[labelSkip] != "true" {
				t.Error("the failed node is not held")
			}
			w.process().expect(pluginMIG, "failed", "pending")
			w.do(func() { w.settings.Timeout = 5 * time.Minute })
			w.installed(oldDriver)
			w.finish(pluginMIG)
			nodes[0].expectDriver(oldDriver, 2)
			nodes[1].expectUntouched()
		})
	}
	inWorld(t, "while no run watches", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole)
		w.installed(brokenDriver)
		w.killedAt(moment{3, true}, whole)
		time.Sleep(time.Hour)
		w.installed(oldDriver)
		w.finish(whole)
		m.expectDriver(oldDriver, 2)
	})
	inWorld(t, "only for a while is tried again by the next run", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole)
		w.installed(newDriver)
		w.process().once(rollout.Driver, func() { m.label(labelUpgrade, "upgrade-failed") }).expect(whole, "failed: upgrade-failed")
		w.finish(whole)
	})
	inWorld(t, "its validation", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole)
		w.installed(newDriver)
		w.process().once(rollout.Driver, func() {
			m.putPod(m.daemonPod("validator"), func(p *corev1.Pod) { p.Spec.Containers[0].Name = "nvidia-operator-validator" })
		}).expect(whole, "failed: the validator gpu-operator/validator.n to be Ready")
		m.expectCordoned("validator")
	})
	inWorld(t, "to bring back the devices of a busy node evicts nothing", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).with("trainer")
		w.installed(tolerant)
		w.process().once(rollout.Driver, func() { m.mute = true }).expect(whole, "failed: the node to advertise")
		m.expectTrainerRunning()
	})
}

func TestNoNodeIsCordonedForATurnThatCannotCome(t *testing.T) {
	inWorld(t, "because the operator does not answer", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).with("trainer")
		w.do(func() { w.asleep = true })
		w.installed(newDriver)
		w.process().expect(whole, "failed: the GPU Operator to label the node upgrade-required")
		m.expectUntouched()
	})
	inWorld(t, "because another driver was installed", func(_ *testing.T, w *world) {
		nodes := w.withDriver().fleet(2, whole)
		w.installed(newDriver)
		w.process().once(rollout.Cordon, func() { w.putTemplate(brokenDriver) }).
			expect(whole, "waiting: another driver was installed", "waiting: another driver was installed")
		nodes[0].expectDriver(oldDriver, 0)
		nodes[0].expectAt(whole)
		nodes[1].expectUntouched()
	})
}

func TestATurnAndTheMIGManager(t *testing.T) {
	inWorld(t, "a run that is under way ends first", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", pluginMIG)
		w.installed(newDriver)
		w.process().once(rollout.Cordon, func() {
			m.label(site.LabelMIGState, "pending")
			w.after(time.Minute, func() { m.label(site.LabelMIGState, "success") })
		}).expect(pluginMIG, "done")
	})
	inWorld(t, "its success from before a reload proves nothing", func(_ *testing.T, w *world) {
		w.pace.wipe = time.Hour
		w.pace.migNotice = 12 * time.Minute
		w.pace.advertise = 11 * time.Minute
		w.settings.Timeout = time.Hour
		w.withDriver().add("n", draSevens)
		w.installed(newDriver)
		w.finish(draSevens)
	})
}

func TestAHoldIsNotDroppedOnANodeThatBecameOutdated(t *testing.T) {
	inWorld(t, "", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).with("trainer")
		targets := w.plan(unpooled)
		w.installed(newDriver)
		if result, _ := w.process().run(targets); !strings.Contains(result.Nodes[0].Message, "became outdated") {
			t.Errorf("the run ended with %+v", result)
		}
		w.finish(unpooled)
		m.expectEvicted("trainer")
	})
}

func TestANodeLeavesTheFleetWithItsPodsAfterARevert(t *testing.T) {
	inWorld(t, "", func(_ *testing.T, w *world) {
		w.withDriver().evictsAlways = true
		m := w.add("n", whole).with("trainer")
		w.installed(newDriver)
		w.installed(oldDriver)
		w.finish(unpooled)
		m.expectTrainerRunning()
	})
}

func TestATurnIsNotOverUntilTheDriverWorks(t *testing.T) {
	for name, unsettle := range map[string]func(*machine){
		"the driver pod gpu-operator/nvidia-driver-daemonset.n to be Ready": func(m *machine) {
			m.putPod(m.pods[driverDaemon], func(p *corev1.Pod) { p.Status.Conditions = nil })
		},
		"the driver manager to restore": func(m *machine) { m.label(labelDeployGFD, "paused-for-driver-upgrade") },
	} {
		inWorld(t, name, func(_ *testing.T, w *world) {
			m := w.withDriver().add("n", whole)
			w.installed(newDriver)
			w.killedAt(moment{3, true}, whole)
			time.Sleep(time.Hour)
			w.do(func() { unsettle(m) })
			w.process().expect(whole, "failed: "+name)
		})
	}
}

func TestARestartInPlaceNeverBecomesAnEviction(t *testing.T) {
	inWorld(t, "when it is tried again after another install", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", whole).with("trainer")
		w.installed(tolerant)
		w.do(func() { w.asleep = true })
		w.process().expect(whole, "failed: upgrade-required")
		w.do(func() { w.asleep = false })
		w.installed(newManager)
		w.process().expect(whole, "waiting: ml/trainer.n to finish")
		m.expectTrainerRunning()
	})
	inWorld(t, "nor stops the advertiser when the GPUs are partitioned meanwhile", func(_ *testing.T, w *world) {
		m := w.withDriver().add("n", pluginMIG).with("trainer")
		w.installed(tolerant)
		w.process().once(rollout.Driver, func() { m.label(site.LabelMIGState, "pending") }).expect(pluginMIG, "waiting: ml/trainer.n to finish")
	})
}

func TestATurnKeepsSomeoneElsesCordon(t *testing.T) {
	inWorld(t, "", func(_ *testing.T, w *world) {
		w.settings.IncludeCordoned = true
		m := w.withDriver().add("n", whole)
		w.installed(newDriver)
		w.do(m.cordon)
		w.finish(whole)
		m.expectDriver(newDriver, 1)
	})
}

func TestTurnsKeepToTheLimits(t *testing.T) {
	inWorld(t, "", func(t *testing.T, w *world) {
		w.settings.Parallel = 3
		w.settings.MaxUnavailable = apply.Limit{N: 2}
		nodes := w.withDriver().fleet(5, whole)
		w.installed(newManager)
		w.finish(whole)
		if slices.ContainsFunc(nodes, func(m *machine) bool { return m.nodeWrites != 4 }) {
			t.Error("a turn took other than four writes")
		}
	})
}

func TestAHoldIsNotDroppedBeforeTheControllerHasSeenAnInstall(t *testing.T) {
	inWorld(t, "", func(_ *testing.T, w *world) {
		w.withDriver().evictsAlways = true
		m := w.add("n", whole).with("trainer")
		w.do(func() { w.asleep = true })
		w.installed(tolerant)
		w.process().expect(unpooled, "waiting: is outdated")
		w.do(func() { w.asleep = false })
		time.Sleep(time.Hour)
		m.expectTrainerRunning()
	})
}
