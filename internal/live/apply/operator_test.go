package apply_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// This file simulates the operator's driver: its DaemonSet, the driver manager and the upgrade controller.
// The tests in test/e2e run the real controller.

const (
	driverDaemon = "nvidia-driver-daemonset"

	labelSkip          = "nvidia.com/gpu-driver-upgrade.skip"
	labelUpgrade       = "nvidia.com/gpu-driver-upgrade-state"
	annotationCordoned = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
	annotationHold     = "gpufleet.dev/driver-hold"
)

// A driverSpec is a template of the driver's pod. The digest covers version and manager, and not toleration.
type driverSpec struct{ version, manager, toleration string }

var (
	oldDriver    = driverSpec{version: "580"}
	newDriver    = driverSpec{version: "595"}
	brokenDriver = driverSpec{version: "broken"}
	newManager   = driverSpec{version: "580", manager: "evicts-dra"}
	tolerant     = driverSpec{version: "580", toleration: "pool"}
)

func (s driverSpec) digest() string { return s.version + s.manager }

func (s driverSpec) podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name: "nvidia-driver-ctr", Image: "driver:" + s.version, Env: []corev1.EnvVar{{Name: "DRIVER_CONFIG_DIGEST", Value: s.digest()}},
	}}}
}

// operator is the GPU Operator's part of a world. driver is nil where it installs no driver.
type operator struct {
	driver   *appsv1.DaemonSet
	template driverSpec
	// evictsAlways is set for a release before v26.7.0, and asleep while the upgrade controller does not run.
	evictsAlways, asleep bool
	// named is --nodes.
	named bool
}

// driverState is the driver's part of a machine.
type driverState struct {
	// pod is what the driver pod was made from, and loaded is what the modules came from.
	pod, loaded driverSpec
	// driverDown keeps the other daemons from running. crashed is set once the pod has restarted too often.
	driverDown, crashed bool
	reloads             int
	validatingSince     time.Time
	reconciling         bool
}

// withDriver makes the operator install the driver on the nodes that are added later. Each of them is held.
func (w *world) withDriver() *world {
	w.install(oldDriver)
	return w
}

func (w *world) install(s driverSpec) { w.do(func() { w.putTemplate(s) }) }

func (w *world) putTemplate(s driverSpec) {
	generation := int64(1)
	if w.driver != nil {
		generation += w.driver.Generation
	}
	w.template = s
	w.driver = &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: "gpu-operator", Name: driverDaemon, Generation: generation,
		Annotations: map[string]string{appsv1.DeprecatedTemplateGeneration: fmt.Sprint(generation)},
	}}
	w.driver.Spec.Template.Spec = s.podSpec()
	w.countDriverPods()
	for _, m := range w.machines {
		m.changed()
	}
}

func (w *world) countDriverPods() {
	w.driver = w.driver.DeepCopy()
	w.driver.Status = appsv1.DaemonSetStatus{ObservedGeneration: w.driver.Generation, DesiredNumberScheduled: int32(len(w.machines))}
	for _, m := range w.machines {
		if m.pods[driverDaemon] != nil && m.pod == w.template {
			w.driver.Status.UpdatedNumberScheduled++
		}
	}
	w.stored(w.driver)
}

func (m *machine) bootDriver() {
	m.node.Labels[labelSkip] = "true"
	m.node.Labels[labelUpgrade] = "upgrade-done"
	m.node.Annotations[annotationHold] = "true"
	m.putPod(m.newDriverPod(), ready)
	m.loaded = m.pod
	m.countDriverPods()
}

func (m *machine) newDriverPod() *corev1.Pod {
	m.pod = m.template
	p := m.daemonPod(driverDaemon)
	p.Labels["pod-template-generation"] = strconv.FormatInt(m.driver.Generation, 10)
	p.Spec.Containers = m.template.podSpec().Containers
	return p
}

// unhold makes the node one that no run has held.
func (m *machine) unhold() *machine {
	m.do(func() {
		m.editNode(func(n *corev1.Node) {
			delete(n.Labels, labelSkip)
			delete(n.Annotations, annotationHold)
		})
	})
	return m
}

func (m *machine) reactForDriver() {
	if m.driver == nil || m.gone {
		return
	}
	if m.pods[driverDaemon] == nil {
		m.startDriver()
	}
	if !m.reconciling {
		m.reconciling = true
		m.after(time.Second, func() {
			m.reconciling = false
			m.reconcile()
		})
	}
}

// startDriver runs the driver manager, which pauses the other daemons and later writes back the labels that it first saw.
func (m *machine) startDriver() {
	p := m.putPod(m.newDriverPod())
	m.crashed = false
	m.countDriverPods()
	step := func(d time.Duration, f func()) {
		m.after(d, func() {
			if m.live(p) {
				f()
				m.changed()
			}
		})
	}
	var snapshot map[string]string
	setLabels := func(value string) {
		m.editNode(func(n *corev1.Node) {
			for _, key := range []string{site.LabelDeployPlugin, labelDeployGFD, site.LabelDRA} {
				if was := snapshot[key]; was != "" && was != "false" {
					n.Labels[key] = value
				} else if was != "" {
					n.Labels[key] = was
				}
			}
		})
	}
	step(2*time.Second, func() {
		snapshot = m.node.Labels
		m.driverDown = true
		setLabels("paused-for-driver-upgrade")
	})
	step(20*time.Second, func() {
		if m.pod.digest() != m.loaded.digest() {
			m.unload()
		}
		setLabels("true")
	})
	if m.pod.version == brokenDriver.version {
		step(12*time.Minute, func() { m.crashed = true })
		return
	}
	step(2*time.Minute, func() {
		m.putPod(m.pods[driverDaemon], ready)
		m.driverDown = false
	})
}

func (m *machine) unload() {
	if !m.node.Spec.Unschedulable && !m.meddled {
		m.broke(2, "its driver was unloaded while it was schedulable")
	}
	for _, p := range m.gpuPods() {
		if m.late[shortName(p)].IsZero() {
			m.broke(2, "its driver was unloaded under pod %s", p.Name)
		}
	}
	m.loaded = m.pod
	m.reloads++
	m.geometry = migConfigs["all-disabled"]
}

func (m *machine) gpuPods() (pods []*corev1.Pod) {
	for _, p := range m.pods {
		if len(p.Spec.Containers[0].Resources.Limits) > 0 && p.Status.Phase == corev1.PodRunning {
			pods = append(pods, p)
		}
	}
	return pods
}

// reconcile is one pass of the upgrade controller, without its own limits, which no cordoned node is subject to.
func (m *machine) reconcile() {
	pod := m.pods[driverDaemon]
	if m.gone || m.asleep || pod == nil {
		return
	}
	current := m.pod == m.template
	switch m.node.Labels[labelUpgrade] {
	case "upgrade-done":
		if !current && m.node.Spec.Unschedulable {
			m.editNode(func(n *corev1.Node) { n.Annotations[annotationCordoned] = "true" })
		}
		if !current {
			m.label(labelUpgrade, "upgrade-required")
		}
	case "upgrade-required":
		if m.node.Labels[labelSkip] != "true" {
			m.beginUpgrade()
		}
	case "pod-restart-required":
		switch {
		case !current:
			m.terminate(pod)
		case isReady(pod) && m.live(pod):
			m.validatingSince = time.Now()
			m.label(labelUpgrade, "validation-required")
			m.after(10*time.Minute, m.changed)
		case m.crashed:
			m.label(labelUpgrade, "upgrade-failed")
		}
	case "validation-required":
		if len(m.advertised(false)) > 0 {
			m.endUpgrade()
		} else if time.Since(m.validatingSince) >= 10*time.Minute {
			m.label(labelUpgrade, "upgrade-failed")
		}
	case "upgrade-failed":
		if current && isReady(pod) {
			m.endUpgrade()
		}
	}
}

func (m *machine) beginUpgrade() {
	if !m.node.Spec.Unschedulable && !m.meddled {
		m.broke(3, "the operator cordoned it")
	}
	m.editNode(func(n *corev1.Node) { n.Spec.Unschedulable = true })
	if m.evictsAlways || m.pod.digest() != m.template.digest() {
		for _, p := range m.gpuPods() {
			if m.late[shortName(p)].IsZero() {
				m.broke(7, "the operator evicted %s", p.Name)
			}
			m.dropPod(p)
		}
	}
	m.label(labelUpgrade, "pod-restart-required")
}

func (m *machine) endUpgrade() {
	if m.node.Annotations[annotationCordoned] == "" {
		m.broke(3, "the operator uncordoned it")
	}
	m.label(labelUpgrade, "upgrade-done")
	m.editNode(func(n *corev1.Node) { delete(n.Annotations, annotationCordoned) })
}

func inTurn(n *corev1.Node) bool { return strings.Contains(journalOf(n), `"turn":"open"`) }

func undrained(n *corev1.Node) bool { return strings.Contains(journalOf(n), `"undrained"`) }

// planDriver adds to t what a plan says of the operator's driver.
func (m *machine) planDriver(t *rollout.Target, s state) {
	if undrained(m.node) && m.node.Labels[site.LabelPool] == s.name {
		t.Drain = m.named && len(m.gpuPods()) > 0 && strings.Contains(journalOf(m.node), `"rediscover"`)
	}
	t.Hold = rollout.HoldKeep
	if s.leaves {
		t.Hold = rollout.HoldDrop
	}
	if m.pod == m.template && m.node.Labels[labelUpgrade] == "upgrade-done" && !inTurn(m.node) {
		return
	}
	t.Turn = rollout.TurnIfFree
	t.InPlace = !m.evictsAlways
	t.Loads = m.observe().DriverLoads()
	if m.pod.version != m.template.version || (m.named || s.leaves) && m.observe().TurnEvicts(*t) {
		t.Turn = rollout.TurnDrained
		t.Drain = true
	}
}
