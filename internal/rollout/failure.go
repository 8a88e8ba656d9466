package rollout

import (
	"slices"
)

// SecondChance returns the write that restarts the advertiser, and the MIG
// manager before it, on a node whose devices stay wrong. It does so once.
func SecondChance(o Observed, want Target) (Action, bool) {
	if a := Next(o, want, Options{}); a.Step != Verify || a.Verb != Wait || !Ready(o.Node) {
		return Action{}, false
	}
	j, _ := ReadJournal(o.Node) // Next has read it.
	if j.Restarted {
		return Action{}, false
	}
	m := move{Observed: o, want: want, journal: j}
	e := m.edit()
	e.journal.Reshaped = true
	e.journal.Rediscover = true
	e.journal.Restarted = true
	if m.managed() {
		e.rerunManager()
	}
	return e.write(Verify, "the node advertises %s; restarting the advertiser once", Describe(o.Advertised())), true
}

// Abandon returns the write that gives up on a node, if one is due. Before the
// reshape it puts the node back as it was. After it the node stays cordoned,
// with the failure in its journal.
func Abandon(o Observed, want Target, failure Failure) (Action, bool) {
	if o.Node == nil || o.Node.UID != want.UID || o.Upgrade() != "" {
		return Action{}, false
	}
	j, err := ReadJournal(o.Node)
	if err != nil || j == nil {
		return Action{}, false
	}
	failure.Reason = clip(failure.Reason)
	m := move{Observed: o, want: want, journal: j}
	e := m.edit()
	switch {
	case m.restorable():
		e.label(j.Before.Labels, switchLabels...)
		e.closeJournal()
		return e.write(failure.Step, "putting the node back as it was"), true
	case j.Failure != nil && *j.Failure == failure:
		return Action{}, false
	}
	e.journal.Failure = &failure
	return e.write(failure.Step, "recording the failure in the journal"), true
}

// restorable reports whether turning the earlier advertiser back on is all that
// the node needs, and may be done now.
func (m move) restorable() bool {
	before := Target{Labels: m.journal.Before.Labels}
	switched := !slices.Equal(switchedOn(m.Node.Labels), switchedOn(before.Labels))
	return !m.journal.Reshaped && m.Labelled(before, ConfigLabels) && (!switched || !m.MIGBusy())
}

// resume gives a node that failed a fresh start at the step where it stands.
func (m move) resume(step Step) Action {
	e := m.edit()
	failure := *m.journal.Failure
	failure.Retrying = true
	e.journal.Failure = &failure
	e.journal.Restarted = false
	if m.journal.Repartitioned && m.MIGState() == "" {
		e.rerunManager()
	}
	return e.write(step, "trying again after a failure at %s", failure.Step)
}

// clip bounds a reason, which can quote a server, so that it fits an annotation.
func clip(reason string) string {
	const longest = 1000
	runes := []rune(reason)
	return string(runes[:min(len(runes), longest)])
}
