package rollout

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// The MIG manager runs only when it starts or the MIG config label changes, and its state label does not
// say which config the state is for. So a state is known to answer our request only if we deleted the label first.

// migConfig returns the name of the target's MIG config, or "".
func (m move) migConfig() string { return m.want.Labels[site.LabelMIGConfig] }

// migConfigChanges reports whether writing want's labels starts a MIG run.
func (m move) migConfigChanges() bool {
	return m.migConfig() != "" && m.migConfig() != m.Node.Labels[site.LabelMIGConfig]
}

// needsManager reports whether the node cannot reach want without a MIG run. A node that never had a
// MIG config is assumed to have whole GPUs, unless its devices show otherwise.
func (m move) needsManager() bool {
	return m.migConfigChanges() && (m.migConfig() != site.AllDisabled || m.Node.Labels[site.LabelMIGConfig] != "")
}

// missingManager says what to wait for before a needed MIG run can start, or returns "".
func (m move) missingManager() string {
	if !m.needsManager() {
		return ""
	}
	return m.unready(nvidia.MIGComponent)
}

// hasMIGManager reports whether the target has a MIG config and a MIG manager runs on the node.
func (m move) hasMIGManager() bool {
	return m.migConfig() != "" && m.running(nvidia.MIGComponent) != nil
}

// geometryUncertain reports whether the GPUs may not match the MIG config that is already set: either its
// run did not succeed, or the node began with the right labels and the wrong devices.
func (m move) geometryUncertain() bool {
	before := m.journal.Before
	return m.MIGState() != migSuccess ||
		maps.Equal(before.Labels, SteeringLabels(m.want.Labels)) && !SameAdvertised(before.Devices, m.want.Devices)
}

func (m move) awaitMIGRun(step Step) Action {
	return act(step, Wait, "the MIG manager to finish %s (it is %s)", m.Node.Labels[site.LabelMIGConfig], m.MIGState())
}

// awaitMIGResult waits for the MIG manager to answer the last request, and restarts it if the journal says so. This
// comes first even after a change of target, or the answer would be mistaken for that of the next request.
func (m move) awaitMIGResult(step Step) (Action, bool) {
	for _, p := range m.podsOf(nvidia.MIGComponent) {
		if p.UID != m.journal.Manager {
			continue
		}
		if p.DeletionTimestamp == nil {
			return Action{Step: step, Verb: Evict, Reason: "restarting the MIG manager " + PodName(p), Pods: []*corev1.Pod{p}}, true
		}
		return act(step, Wait, "the MIG manager %s to stop", PodName(p)), true
	}
	config := m.Node.Labels[site.LabelMIGConfig]
	if !m.journal.Repartitioned || m.MIGState() != "" || config == "" {
		return Action{}, false
	}
	if what := m.unready(nvidia.MIGComponent); what != "" {
		return act(step, Wait, "%s, to apply %s", what, config), true
	}
	return act(step, Wait, "the MIG manager to apply %s", config), true
}

// retryMIG reruns the MIG manager after a failure, since it never retries by itself. It also reruns one
// that succeeded and left components paused, which can happen after an earlier failure.
func (m move) retryMIG(step Step) (Action, bool) {
	requested := m.journal.Repartitioned || m.journal.Reshaped && m.hasMIGManager() && m.MIGState() == MIGFailed
	if !requested || m.migConfig() == "" || m.MIGState() == migSuccess && !m.paused(pausedForMIG) {
		return Action{}, false
	}
	if m.MIGState() != migSuccess && m.MIGState() != MIGFailed {
		return act(step, Wait, "the MIG manager to apply %s (it is %s)", m.migConfig(), m.MIGState()), true
	}
	e := m.edit()
	e.rerunManager()
	e.journal.Rediscover = m.journal.HasCordon()
	if m.MIGState() == migSuccess {
		return e.write(step, "the MIG manager left components paused; running it again"), true
	}
	return e.write(step, "the MIG manager failed to apply %s, and is asked again", m.migConfig()), true
}
