package rollout

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// The MIG manager's answer names no key, and it runs only when it starts or the
// key changes. So a run is ours only if we deleted the state before it.

func (m move) migKey() string { return m.want.Labels[site.LabelMIGConfig] }

// rekeyed reports whether writing want's labels starts a MIG run.
func (m move) rekeyed() bool {
	return m.migKey() != "" && m.migKey() != m.Node.Labels[site.LabelMIGConfig]
}

// needsManager reports whether the node cannot reach want without a MIG run.
// GPUs that never had a key are whole unless their devices show otherwise.
func (m move) needsManager() bool {
	return m.rekeyed() && (m.migKey() != site.AllDisabled || m.Node.Labels[site.LabelMIGConfig] != "")
}

// missingManager says what keeps the MIG manager from taking a request, or is "".
func (m move) missingManager() string {
	if !m.needsManager() {
		return ""
	}
	return m.unready(nvidia.MIGComponent)
}

// managed reports whether a MIG manager looks after the node's geometry.
func (m move) managed() bool { return m.migKey() != "" && m.running(nvidia.MIGComponent) != nil }

// geometryUncertain reports whether the GPUs may not be as the key that is already
// set says: its run did not succeed, or only the devices were wrong.
func (m move) geometryUncertain() bool {
	before := m.journal.Before
	return m.MIGState() != migSuccess ||
		maps.Equal(before.Labels, SteeringLabels(m.want.Labels)) && !SameAdvertised(before.Devices, m.want.Devices)
}

func (m move) awaitMIGRun(step Step) Action {
	return act(step, Wait, "the MIG manager to finish %s (it is %s)", m.Node.Labels[site.LabelMIGConfig], m.MIGState())
}

// migAnswer sees a request through. Even after a change of target it comes
// first, or its answer would pass for that to the next request.
func (m move) migAnswer(step Step) (Action, bool) {
	for _, p := range m.podsOf(nvidia.MIGComponent) {
		switch {
		case p.UID != m.journal.Manager:
		case p.DeletionTimestamp == nil:
			return Action{Step: step, Verb: Evict, Reason: "restarting the MIG manager " + PodName(p), Pods: []*corev1.Pod{p}}, true
		default:
			return act(step, Wait, "the MIG manager %s to stop", PodName(p)), true
		}
	}
	key := m.Node.Labels[site.LabelMIGConfig]
	if !m.journal.Repartitioned || m.MIGState() != "" || key == "" {
		return Action{}, false
	}
	if what := m.unready(nvidia.MIGComponent); what != "" {
		return act(step, Wait, "%s, to apply %s", what, key), true
	}
	return act(step, Wait, "the MIG manager to apply %s", key), true
}

// migRetry asks again after a failure, which the manager never does by itself.
// A manager that has failed before can also succeed and leave components paused.
func (m move) migRetry(step Step) (Action, bool) {
	ours := m.journal.Repartitioned || m.journal.Reshaped && m.managed() && m.MIGState() == MIGFailed
	if !ours || m.migKey() == "" || m.MIGState() == migSuccess && !m.paused(pausedForMIG) {
		return Action{}, false
	}
	if m.MIGState() != migSuccess && m.MIGState() != MIGFailed {
		return act(step, Wait, "the MIG manager to apply %s (it is %s)", m.migKey(), m.MIGState()), true
	}
	e := m.edit()
	e.rerunManager()
	e.journal.Rediscover = m.journal.HasCordon()
	if m.MIGState() == migSuccess {
		return e.write(step, "the MIG manager left components paused; running it again"), true
	}
	return e.write(step, "the MIG manager failed to apply %s, and is asked again", m.migKey()), true
}
