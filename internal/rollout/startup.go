package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

func isStartupTaint(t corev1.Taint) bool { return t.MatchTaint(&autoscaler.StartupTaint) }

// HasStartupTaint reports whether the node is closed to work until gpufleet has seen the right devices on it.
func HasStartupTaint(n *corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, isStartupTaint) }

// owesOpening reports whether a rollout to want ends by removing the startup taint.
func (o Observed) owesOpening(want Target) bool { return want.Pool != "" && HasStartupTaint(o.Node) }

// leftToController returns why a rollout leaves the node alone, if the controller has it or has had it.
func (m move) leftToController() (Action, bool) {
	switch {
	case m.journal.Joining() && m.want.Lost != "":
		return act(Cordon, Skip, "%s", m.want.Lost), true
	case m.journal.Joining() && (!m.opts.Named || m.want.HoldOnly):
		return act(Cordon, Skip, "the controller has taken it; name it with --nodes to take it over"), true
	case m.want.Joining && m.journal == nil && !HasStartupTaint(m.Node) && !m.want.HoldOnly:
		// What was predicted for a node that had just joined is no reason to drain one that serves.
		return act(Cordon, Replan, "it was opened to work after the plan was made"), true
	}
	return Action{}, false
}

// takeOver carries the controller's unfinished work into the journal of a rollout.
func (e *edit) takeOver(from *Journal) {
	e.journal.Repartitioned = from.Repartitioned
	e.startManager()
}

// nextToOpen is for a node that lacks nothing but the removal of its startup taint.
func (m move) nextToOpen() Action {
	if m.MIGBusy() {
		return m.awaitMIGRun(Verify)
	}
	// Whole GPUs can look like the MIG devices that are yet to be made.
	partitions := m.migConfig() != "" && m.migConfig() != site.AllDisabled
	if (partitions || m.hasMIGManager()) && m.MIGState() != migSuccess {
		return act(Verify, Wait, "the MIG manager to apply %s", m.migConfig())
	}
	if a, due := m.othersRunning(enabledAdvertisers(m.want.Labels)); due {
		return a
	}
	if a, due := m.unverified(); due {
		return a
	}
	return m.edit().open()
}

func (e *edit) open() Action {
	e.node.Spec.Taints = slices.DeleteFunc(e.node.Spec.Taints, isStartupTaint)
	return e.write(Release, "removing the startup taint")
}
