package rollout

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Next returns the one action that brings a node closer to want. It depends only on its arguments, so a
// rollout resumes by calling it again, and rolls back by calling it with another target.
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

// A move is a node that is not yet at its target, together with that target.
type move struct {
	Observed
	want    Target
	opts    Options
	journal *Journal
	// migRuns is Arrival.MIGRuns.
	migRuns bool
}

func newMove(o Observed, want Target, opts Options, j *Journal) move {
	if want.Repair && !j.NeedsDrain() && o.Advertises(want) {
		want.Drain = false // The devices have come back by themselves.
	}
	if o.settledButForDriver(want) && (want.Turn != TurnDrained || !o.owesTurn(want)) {
		want.Drain = false
	}
	if j.Joining() {
		want.Drain = true
	}
	return move{Observed: o, want: want, opts: opts, journal: j}
}

func (m move) next() Action {
	if a, left := m.leftToController(); left {
		return a
	}
	var a Action
	switch {
	case m.want.HoldOnly && m.journal.InTurn():
		return act(Hold, Skip, "it is having its turn, after which apply holds it")
	case m.lacksHold(m.want) && !m.journal.InTurn():
		a = m.hold()
	case m.journal.HasCordon():
		a = m.nextWhileCordoned()
	case m.journal.Joining():
		a = m.begin()
	case m.journal != nil && m.Relabelled(m.want) && (!m.want.Drain || m.Advertises(m.want) && !m.journal.Rediscover):
		a = m.nextWhileRenaming()
	case m.settledButForDriver(m.want) && !m.owesTurn(m.want) && m.holdSettled(m.want):
		a = m.nextToOpen()
	case m.settledButForDriver(m.want) && !m.owesTurn(m.want):
		a = m.dropHold()
	default:
		a = m.begin()
	}
	// A node in upgrade-required is only queued, so a hold can still keep the upgrade from beginning.
	holdsInTime := a.Step == Hold && m.upgradeLabel() == site.UpgradeRequired
	if state := m.Upgrade(); state != "" && !holdsInTime && !m.journal.InTurn() {
		return act(a.Step, Park, "the driver upgrade to end (%s)", state)
	}
	givenUp := m.journal != nil && m.journal.Failure != nil && !m.journal.Failure.Retrying
	if givenUp && !m.journal.Joining() && (a.Verb == Wait || a.Verb == Evict) {
		return m.resume(a.Step)
	}
	return a
}

// begin returns the first action for a node that is still serving, or the reason why its change cannot start.
func (m move) begin() Action {
	step := Relabel
	if m.want.Drain || m.Relabelled(m.want) {
		step = Cordon
	}
	if a, lost := m.lostGPU(step); lost {
		return a
	}
	switch {
	case m.Node.Spec.Unschedulable && !m.opts.IncludeCordoned:
		return act(step, Skip, "someone else cordoned it; --include-cordoned moves it and leaves it cordoned")
	case m.MIGBusy() && (step == Cordon || !m.steeringLabelsMatch()):
		return m.awaitMIGRun(step)
	case (step == Relabel || m.journal == nil) && !m.steeringLabelsMatch() && !maps.Equal(SteeringLabels(m.Node.Labels), m.want.From):
		return act(step, Replan, "its labels changed after the plan was made")
	case step == Relabel:
		return m.relabel()
	case !Ready(m.Node):
		return act(step, Park, "the node to be Ready")
	case m.busyAndLacksDevices():
		return act(step, Park, "the node to advertise %s (it advertises %s); name it with --nodes to drain it and restart its advertiser",
			Describe(m.want.Devices), Describe(m.Advertised()))
	}
	if a, due := m.beforeTurn(); due {
		return a
	}
	if missing := m.DrainList(m.want, m.opts).FlagsNeeded; m.want.Drain && len(missing) > 0 {
		return act(step, Refuse, "%v", missing[0])
	}
	if what := m.missingManager(); what != "" {
		return act(step, Wait, "%s", what)
	}
	return m.cordon()
}

// busyAndLacksDevices reports whether the node has pods to drain, only lacks devices, and was not named by the user.
// Such a node is left running: its advertiser may only be restarting, and no drain fixes a failed GPU.
func (m move) busyAndLacksDevices() bool {
	return m.want.Repair && m.want.Drain && !m.opts.Named && Within(m.Advertised(), m.want.Devices) && !m.DrainList(m.want, m.opts).Empty()
}

// nextWhileRenaming waits for the MIG manager to accept a new name for the geometry that the node already
// has. The manager reports that it is busy only if it repartitions the GPUs after all.
func (m move) nextWhileRenaming() Action {
	switch {
	case m.journal.Rediscover:
		return act(Relabel, Fail, "the MIG manager repartitioned the GPUs for %s, which was to change nothing; the next run drains the node", m.migConfig())
	case m.MIGBusy():
		return m.noteRepartition(Relabel)
	}
	for _, stage := range []func(Step) (Action, bool){m.awaitMIGResult, m.retryMIG} {
		if a, due := stage(Relabel); due {
			return a
		}
	}
	if !m.Advertises(m.want) {
		return m.awaitDevices(Relabel)
	}
	return m.release(Relabel)
}

// nextWhileCordoned returns the action of the first step that a cordoned node has not completed.
// It checks every step each time, since someone else can undo any of them.
func (m move) nextWhileCordoned() Action {
	if !m.Node.Spec.Unschedulable || !m.hasAutoscalerAnnotations() {
		return m.cordon()
	}
	if a, due := m.drain(); due {
		return a
	}
	if m.MIGBusy() && m.journal.Reshaped && !m.journal.Rediscover {
		return m.noteRepartition(Reshape)
	}
	// The turn comes before withdraw, since the operator's validator waits for the device plugin's GPUs.
	if a, due := m.turn(); due {
		return a
	}
	if m.MIGBusy() {
		return m.awaitMIGRun(Reshape)
	}
	if a, due := m.withdraw(); due {
		return a
	}
	for _, stage := range []func(Step) (Action, bool){m.awaitMIGResult, m.reshapeStage, m.retryMIG} {
		if a, due := stage(Reshape); due {
			return a
		}
	}
	if m.journal.Rediscover || !m.Labelled(m.want, advertiserLabels) {
		return m.advertise()
	}
	return m.verify()
}

// steeringLabelsMatch reports whether the labels that decide the node's devices have the target's values.
func (m move) steeringLabelsMatch() bool {
	return m.Labelled(m.want, advertiserLabels) && m.Labelled(m.want, ConfigLabels)
}

// needsReshape reports whether the GPUs must still be reconfigured. It is false for a node that
// never left the wanted state, as when the fleet is reverted during the drain.
func (m move) needsReshape() bool {
	if m.journal.Joining() {
		return m.reconfigures()
	}
	if m.undrained() {
		return false
	}
	if m.journal.HasCordon() && m.journal.Reshaped {
		return !m.Labelled(m.want, ConfigLabels)
	}
	return !m.steeringLabelsMatch() || !m.Advertises(m.want)
}

// undrained reports whether the node is cordoned, or is to be, only for a turn that evicts nothing.
func (m move) undrained() bool { return !m.want.Drain && !m.journal.NeedsDrain() }

// advertisersMustStop reports whether no advertiser may run on the node yet.
func (m move) advertisersMustStop() bool { return m.needsReshape() || m.journal.Rediscover }

func (m move) drain() (Action, bool) {
	if m.undrained() {
		pods := m.GPUPods()
		return act(Drain, Park, "%s to finish; name the node with --nodes to drain it", podList(pods)), m.journal.Rediscover && len(pods) > 0
	}
	if !m.advertisersMustStop() && m.steeringLabelsMatch() && len(m.NewNoExecuteTaints(m.want)) == 0 && !m.drainsForTurn() {
		return Action{}, false
	}
	list := m.DrainList(m.want, m.opts)
	switch {
	case len(list.Await) > 0:
		// The other pods keep running meanwhile, since evicting them would gain nothing.
		return act(Drain, Park, "%s to finish", podList(list.Await)), true
	case len(list.FlagsNeeded) > 0:
		return act(Drain, Fail, "%v", list.FlagsNeeded[0]), true
	case len(list.Evict) > 0:
		return Action{Step: Drain, Verb: Evict, Reason: "evicting " + podList(list.Evict), Pods: list.Evict}, true
	case len(list.Leaving) > 0:
		return act(Drain, Wait, "%s to terminate", podList(list.Leaving)), true
	}
	return Action{}, false
}

// withdraw disables the advertisers that may not run, and waits until their pods and devices are gone.
func (m move) withdraw() (Action, bool) {
	allowed := enabledAdvertisers(m.want.Labels)
	if m.advertisersMustStop() {
		allowed = nil
	}
	for _, on := range enabledAdvertisers(m.Node.Labels) {
		if !slices.Contains(allowed, on) {
			return m.disableAdvertisers(), true
		}
	}
	if a, due := m.othersRunning(allowed); due {
		return a, true
	}
	if stale := m.staleDevices(); Describe(stale) != Describe(site.Advertised{}) {
		return act(Withdraw, Wait, "the node to stop advertising %s", Describe(stale)), true
	}
	return Action{}, false
}

// othersRunning waits for the pods of the advertisers that are not allowed.
func (m move) othersRunning(allowed []site.Advertiser) (Action, bool) {
	for _, a := range []site.Advertiser{site.DevicePlugin, site.DRA} {
		if pods := m.podsOf(advertiserComponents[a]...); len(pods) > 0 && !slices.Contains(allowed, a) {
			return act(Withdraw, Wait, "%s to stop", podList(pods)), true
		}
	}
	return Action{}, false
}

// staleDevices returns the devices that must disappear before the next step: those of
// another advertiser, and old ones that could be mistaken for the new ones.
func (m move) staleDevices() site.Advertised {
	stale := m.Advertised()
	onlyNamed := m.journal.Joining() && !m.reconfigures()
	configChanges := !m.Labelled(m.want, ConfigLabels) && !onlyNamed
	if m.want.Advertiser != site.External && configChanges && m.Advertises(m.want) {
		return stale // The old devices look like the new ones, so all must go.
	}
	if m.want.Advertiser == site.DRA {
		stale.DRA = nil
	} else {
		stale.Plugin = nil
	}
	return stale
}

func (m move) reshapeStage(step Step) (Action, bool) {
	if !m.needsReshape() {
		return Action{}, false
	}
	if what := m.missingManager(); what != "" {
		return act(step, Wait, "%s", what), true
	}
	return m.reshape(), true
}

func (m move) verify() Action {
	if a, due := m.unverified(); due {
		return a
	}
	return m.release(Release)
}

// unverified returns what to wait for until the node serves exactly the target's devices.
func (m move) unverified() (Action, bool) {
	if components := advertiserComponents[m.want.Advertiser]; len(components) > 0 {
		if what := m.unready(components[0]); what != "" {
			return act(Advertise, Wait, "%s", what), true
		}
	}
	switch {
	case !Ready(m.Node):
		return act(Verify, Wait, "the node to be Ready"), true
	case !m.Advertises(m.want):
		return m.awaitDevices(Verify), true
	}
	// The upgrade controller reports upgrade-done even if the validator has failed. It can pass only beside the device plugin.
	hadTurn := m.journal != nil && m.journal.Turn != ""
	if p := m.unreadyValidator(); p != nil && hadTurn && m.want.Advertiser == site.DevicePlugin {
		return act(Verify, Wait, "the validator %s to be Ready", PodName(p)), true
	}
	return Action{}, false
}

func (m move) awaitDevices(step Step) Action {
	return act(step, Wait, "the node to advertise %s (it advertises %s)", Describe(m.want.Devices), Describe(m.Advertised()))
}
