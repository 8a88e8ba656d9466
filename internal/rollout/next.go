package rollout

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Next returns the one action that brings a node closer to want. It depends on
// nothing else, so resuming is asking again and rolling back is asking with
// another target.
func Next(o Observed, want Target, opts Options) Action {
	switch {
	case o.Node == nil:
		return act("", Skip, "the node was deleted")
	case o.Node.UID != want.UID:
		return act("", Replan, "a new node has taken its name")
	case o.Settled(want):
		return Action{Verb: Finish}
	}
	j, err := ReadJournal(o.Node)
	if err != nil {
		return act("", Refuse, "%v", err)
	}
	return newMove(o, want, opts, j).next()
}

// A move is a node that is not settled, with where it is going.
type move struct {
	Observed
	want    Target
	opts    Options
	journal *Journal
}

func newMove(o Observed, want Target, opts Options, j *Journal) move {
	if want.Repair && !j.OwesDrain() && o.Advertises(want) {
		want.Drain = false // The devices have come back by themselves.
	}
	return move{o, want, opts, j}
}

func (m move) next() Action {
	var a Action
	switch {
	case m.journal.HasCordon():
		a = m.held()
	case m.journal != nil && m.Relabelled(m.want) && (!m.want.Drain || m.Advertises(m.want) && !m.journal.Rediscover):
		a = m.renaming()
	default:
		a = m.begin()
	}
	if state := m.Upgrade(); state != "" {
		return act(a.Step, Park, "the driver upgrade to end (%s)", state)
	}
	if m.journal != nil && m.journal.Failure != nil && !m.journal.Failure.Retrying && (a.Verb == Wait || a.Verb == Evict) {
		return m.resume(a.Step)
	}
	return a
}

// begin decides whether a node that is still serving may be started.
func (m move) begin() Action {
	step := Relabel
	if m.want.Drain {
		step = Cordon
	}
	if a, lost := m.lostGPU(step); lost {
		return a
	}
	switch {
	case m.Node.Spec.Unschedulable && !m.opts.IncludeCordoned:
		return act(step, Skip, "someone else cordoned it; --include-cordoned moves it and leaves it cordoned")
	case m.MIGBusy() && (m.want.Drain || !m.steered()):
		return m.awaitMIGRun(step)
	case (step == Relabel || m.journal == nil) && !m.steered() && !maps.Equal(SteeringLabels(m.Node.Labels), m.want.From):
		return act(step, Replan, "its labels changed after the plan was made")
	case step == Relabel:
		return m.relabel()
	case !Ready(m.Node):
		return act(step, Park, "the node to be Ready")
	case m.spared():
		return act(step, Park, "the node to advertise %s (it advertises %s); name it with --nodes to drain it and restart its advertiser",
			Describe(m.want.Devices), Describe(m.Advertised()))
	}
	if missing := m.DrainList(m.want, m.opts).FlagsNeeded; len(missing) > 0 {
		return act(step, Refuse, "%v", missing[0])
	}
	if what := m.missingManager(); what != "" {
		return act(step, Wait, "%s", what)
	}
	return m.cordon()
}

// spared reports whether a busy node is left running although it lacks devices.
// Its advertiser may only be restarting, and no drain fixes a failed GPU.
func (m move) spared() bool {
	return m.want.Repair && !m.opts.Named && Within(m.Advertised(), m.want.Devices) && !m.DrainList(m.want, m.opts).Empty()
}

// renaming sees the MIG manager accept a new key for the geometry that the node
// has. The manager says that it is busy only where it cuts GPUs after all.
func (m move) renaming() Action {
	switch {
	case m.journal.Rediscover:
		return act(Relabel, Fail, "the MIG manager repartitioned the GPUs for %s, which was to change nothing; the next run drains the node", m.migKey())
	case m.MIGBusy():
		return m.noteRepartition(Relabel)
	}
	for _, stage := range []func(Step) (Action, bool){m.migAnswer, m.migRetry} {
		if a, due := stage(Relabel); due {
			return a
		}
	}
	if !m.Advertises(m.want) {
		return m.awaitDevices(Relabel)
	}
	return m.release(Relabel)
}

// held returns the first stage that a cordoned node has not passed. Each is
// asked afresh every time, since any of them can be undone behind our back.
func (m move) held() Action {
	if !m.Node.Spec.Unschedulable || !m.guarded() {
		return m.cordon()
	}
	if a, due := m.drain(); due {
		return a
	}
	switch {
	case m.MIGBusy() && m.journal.Reshaped && !m.journal.Rediscover:
		return m.noteRepartition(Reshape)
	case m.MIGBusy():
		return m.awaitMIGRun(Reshape)
	}
	if a, due := m.withdraw(); due {
		return a
	}
	for _, stage := range []func(Step) (Action, bool){m.migAnswer, m.reshapeStage, m.migRetry} {
		if a, due := stage(Reshape); due {
			return a
		}
	}
	if m.journal.Rediscover || !m.Labelled(m.want, switchLabels) {
		return m.advertise()
	}
	return m.verify()
}

// steered reports whether the labels that decide the node's devices are want's.
func (m move) steered() bool {
	return m.Labelled(m.want, switchLabels) && m.Labelled(m.want, ConfigLabels)
}

// reshapeOwed is false for a node that never left the state that is wanted, as
// when the fleet is reverted during the drain.
func (m move) reshapeOwed() bool {
	if m.journal.HasCordon() && m.journal.Reshaped {
		return !m.Labelled(m.want, ConfigLabels)
	}
	return !m.steered() || !m.Advertises(m.want)
}

// silenced reports whether no advertiser may run.
func (m move) silenced() bool { return m.reshapeOwed() || m.journal.Rediscover }

func (m move) drain() (Action, bool) {
	if !m.silenced() && m.steered() && len(m.ExpellingTaints(m.want)) == 0 {
		return Action{}, false
	}
	switch in := m.DrainList(m.want, m.opts); {
	case len(in.Await) > 0:
		// The others keep running meanwhile: evicting them would gain nothing.
		return act(Drain, Park, "%s to finish", podList(in.Await)), true
	case len(in.FlagsNeeded) > 0:
		return act(Drain, Fail, "%v", in.FlagsNeeded[0]), true
	case len(in.Evict) > 0:
		return Action{Step: Drain, Verb: Evict, Reason: "evicting " + podList(in.Evict), Pods: in.Evict}, true
	case len(in.Leaving) > 0:
		return act(Drain, Wait, "%s to terminate", podList(in.Leaving)), true
	}
	return Action{}, false
}

// withdraw stops the advertisers that may not run, and sees them go.
func (m move) withdraw() (Action, bool) {
	allowed := switchedOn(m.want.Labels)
	if m.silenced() {
		allowed = nil
	}
	for _, on := range switchedOn(m.Node.Labels) {
		if !slices.Contains(allowed, on) {
			return m.switchOff(), true
		}
	}
	for _, a := range []site.Advertiser{site.DevicePlugin, site.DRA} {
		if pods := m.podsOf(advertiserComponents[a]...); len(pods) > 0 && !slices.Contains(allowed, a) {
			return act(Withdraw, Wait, "%s to stop", podList(pods)), true
		}
	}
	if left := m.staleDevices(); Describe(left) != Describe(site.Advertised{}) {
		return act(Withdraw, Wait, "the node to stop advertising %s", Describe(left)), true
	}
	return Action{}, false
}

// staleDevices returns the devices that must go before the node goes on: another
// owner's, and old ones that would pass for the new.
func (m move) staleDevices() site.Advertised {
	left := m.Advertised()
	switch {
	case m.want.Advertiser != site.External && !m.Labelled(m.want, ConfigLabels) && m.Advertises(m.want):
	case m.want.Advertiser == site.DRA:
		left.DRA = nil
	default:
		left.Plugin = nil
	}
	return left
}

func (m move) reshapeStage(step Step) (Action, bool) {
	if !m.reshapeOwed() {
		return Action{}, false
	}
	if what := m.missingManager(); what != "" {
		return act(step, Wait, "%s", what), true
	}
	return m.reshape(), true
}

func (m move) verify() Action {
	if components := advertiserComponents[m.want.Advertiser]; len(components) > 0 {
		if what := m.unready(components[0]); what != "" {
			return act(Advertise, Wait, "%s", what)
		}
	}
	switch {
	case !Ready(m.Node):
		return act(Verify, Wait, "the node to be Ready")
	case !m.Advertises(m.want):
		return m.awaitDevices(Verify)
	}
	return m.release(Release)
}

func (m move) awaitDevices(step Step) Action {
	return act(step, Wait, "the node to advertise %s (it advertises %s)", Describe(m.want.Devices), Describe(m.Advertised()))
}
