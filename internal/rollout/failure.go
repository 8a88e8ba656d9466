package rollout

import (
	"slices"
)

// RestartAdvertiser returns the write that restarts the MIG manager and then the advertiser, on a node
// that keeps advertising the wrong devices. A node gets only one such restart.
func RestartAdvertiser(o Observed, want Target) (Action, bool) {
	if a := Next(o, want, Options{}); a.Step != Verify || a.Verb != Wait || !Ready(o.Node) {
		return Action{}, false
	}
	j, _ := ReadJournal(o.Node) // Next has just read it without an error.
	m := move{Observed: o, want: want, journal: j}
	if j == nil || j.Restarted || m.undrained() && len(o.GPUPods()) > 0 {
		return Action{}, false
	}
	e := m.edit()
	e.journal.Reshaped = true
	e.journal.Rediscover = true
	e.journal.Restarted = true
	if m.hasMIGManager() {
		e.rerunManager()
	}
	return e.write(Verify, "the node advertises %s; restarting the advertiser once", Describe(o.Advertised())), true
}

// Abandon returns the write that gives up on a node, if one is needed. Before the Driver and Reshape steps, the write
// restores the node. From then on the node stays cordoned, with the failure in its journal.
func Abandon(o Observed, want Target, failure Failure) (Action, bool) {
	if o.Node == nil || o.Node.UID != want.UID {
		return Action{}, false
	}
	j, err := ReadJournal(o.Node)
	if err != nil || j == nil || j.Joining() || o.Upgrade() != "" && !j.InTurn() {
		return Action{}, false
	}
	failure.Reason = truncate(failure.Reason)
	m := move{Observed: o, want: want, journal: j}
	e := m.edit()
	switch {
	case m.restorable():
		e.label(j.Before.Labels, advertiserLabels...)
		e.closeJournal()
		return e.write(failure.Step, "putting the node back as it was"), true
	case j.Failure != nil && *j.Failure == failure:
		return Action{}, false
	}
	e.journal.Failure = &failure
	if j.InTurn() {
		e.hold()
	}
	if HasStartupTaint(o.Node) {
		e.restoreAutoscalerAnnotations() // It never served, so an autoscaler may as well replace it.
	}
	return e.write(failure.Step, "recording the failure in the journal"), true
}

// restorable reports whether the node can be restored now, just by enabling its earlier advertiser again.
func (m move) restorable() bool {
	before := Target{Labels: m.journal.Before.Labels}
	switched := !slices.Equal(enabledAdvertisers(m.Node.Labels), enabledAdvertisers(before.Labels))
	return !m.journal.Reshaped && m.Labelled(before, ConfigLabels) && (!switched || !m.MIGBusy())
}

// resume retries a failed node from its current step.
func (m move) resume(step Step) Action {
	e := m.edit()
	failure := *m.journal.Failure
	failure.Retrying = true
	e.journal.Failure = &failure
	e.journal.Restarted = false
	if m.journal.Repartitioned && m.MIGState() == "" && !m.journal.InTurn() {
		e.rerunManager()
	}
	return e.write(step, "trying again after a failure at %s", failure.Step)
}

// truncate shortens a reason, which may quote a server's long reply, so that it fits in an annotation.
func truncate(reason string) string {
	const longest = 1000
	runes := []rune(reason)
	return string(runes[:min(len(runes), longest)])
}
