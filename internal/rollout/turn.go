package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// NVIDIA's upgrade controller knows nothing of protected or stranded pods. So a label holds each node back from it, and
// a node has its turn while that label is off. The controller starts on a cordoned node whatever its own limits say.

// lacksHold reports whether the hold must be written before anything else is done to the node. A node
// that leaves the fleet keeps a hold that it has until its last write.
func (o Observed) lacksHold(want Target) bool {
	wanted := want.Hold == HoldKeep || want.Hold == HoldDrop && o.OwnsHold() && o.owesTurn(want)
	return wanted && !o.HeldByOther() && !site.UpgradeHeld(o.Node.Labels)
}

// holdSettled reports whether the hold is as want leaves it.
func (o Observed) holdSettled(want Target) bool {
	return !o.lacksHold(want) && (want.Hold != HoldDrop || !o.OwnsHold())
}

func (e *edit) hold() {
	metav1.SetMetaDataLabel(&e.node.ObjectMeta, site.LabelUpgradeSkip, "true")
	metav1.SetMetaDataAnnotation(&e.node.ObjectMeta, site.AnnotationHold, "true")
}

func (m move) hold() Action {
	e := m.edit()
	e.hold()
	return e.write(Hold, "holding the driver back from the operator's upgrades")
}

// dropHold returns the driver to the upgrade controller, once that has nothing to do.
func (m move) dropHold() Action {
	// The controller's label lags behind an install, and a change that leaves the digest alone shows nowhere else.
	if ds := m.DriverSet(); m.upgradeLabel() == site.UpgradeDone && ds != nil && MayBeOutdated(m.DriverPod(), ds) && len(m.GPUPods()) > 0 {
		return act(Hold, Park, "the GPU Operator to show whether %s is outdated", m.driverName())
	}
	e := m.edit()
	if m.upgradeLabel() == site.UpgradeRequired && m.DriverPod() != nil {
		if !m.driverCurrent() {
			return act(Hold, Replan, "its driver pod became outdated, and the plan gives it no turn")
		}
		// The template was reverted, and the controller would evict pods for nothing. It checks a node that is done again by itself.
		e.node.Labels[site.LabelDriverUpgrade] = site.UpgradeDone
	}
	delete(e.node.Labels, site.LabelUpgradeSkip)
	delete(e.node.Annotations, site.AnnotationHold)
	return e.write(Hold, "leaving the driver to the operator's upgrades")
}

// driverMoved reports whether another driver was installed after the plan was made.
func (m move) driverMoved() bool {
	loads := m.DriverLoads()
	return m.want.Loads != "" && loads != "" && loads != m.want.Loads
}

// turnAhead reports whether the node is to begin a turn, once it is cordoned and drained as far as its target says.
func (m move) turnAhead() bool { return m.owesTurn(m.want) && !m.driverMoved() }

// drainsForTurn reports whether the node must be empty of GPU pods for its driver's sake. That lasts until the turn is over.
func (m move) drainsForTurn() bool {
	return m.want.Drain && (m.journal.InTurn() || m.want.Turn == TurnDrained && m.turnAhead())
}

// beforeTurn returns why a node that owes a turn is not cordoned yet, if there is a reason.
func (m move) beforeTurn() (Action, bool) {
	switch {
	case !m.owesTurn(m.want):
		return Action{}, false
	case m.driverMoved():
		return act(Cordon, Replan, "another driver was installed after the plan was made"), true
	case m.settledButForDriver(m.want) && m.TurnEvicts(m.want) && len(m.LastingGPUPods()) > 0:
		return act(Cordon, Skip, "no drain removes %s, so the driver cannot be replaced", podList(m.LastingGPUPods())), true
	case !m.want.Drain && m.TurnEvicts(m.want):
		return act(Cordon, Skip, "%s", m.whyLeft()), true
	case m.upgradeLabel() == site.UpgradeDone && m.Installing == DriverKept:
		// This also shows that the controller works, before any pod is evicted for it.
		return m.awaitController(Cordon), true
	}
	return Action{}, false
}

func (m move) whyLeft() string {
	const fix = "; name it with --nodes to drain it"
	if m.DriverPod() != nil && !m.driverReady() {
		return m.driverName() + " is not Ready, and may be unable to unload the driver under " + podList(m.GPUPods()) + fix
	}
	return "its driver stays the same, and restarting the outdated driver pod would stop " + podList(m.GPUPods()) + fix
}

func (m move) awaitController(step Step) Action {
	return act(step, Wait, "the GPU Operator to label the node %s", site.UpgradeRequired)
}

// turn returns the next action of the Driver step on a cordoned node, if that step is not done.
func (m move) turn() (Action, bool) {
	if m.journal.InTurn() {
		return m.continueTurn(), true
	}
	switch {
	case m.drainsForTurn() && m.TurnEvicts(m.want):
		// Released with its turn still owed, the node would be drained again and again.
		return act(Driver, Wait, "%s, which no drain removes, to leave", podList(m.GPUPods())), true
	case !m.turnAhead() || m.TurnEvicts(m.want):
		return Action{}, false
	case m.upgradeLabel() != site.UpgradeRequired:
		return m.awaitController(Driver), true
	case m.MIGBusy():
		// The two managers would each restore the deploy labels that the other has paused.
		return m.awaitMIGRun(Driver), true
	}
	return m.openTurn("letting the GPU Operator upgrade the driver"), true
}

func (m move) continueTurn() Action {
	state := m.upgradeLabel()
	givenUp := m.journal.Failure != nil && !m.journal.Failure.Retrying
	reinstalled := m.DriverTemplate() != "" && m.DriverTemplate() != m.journal.Template
	// The controller never replaces the pod of a failed node, not even after a rollback.
	retries := state == site.UpgradeFailed && !m.driverCurrent() && (givenUp || reinstalled)
	again := retries || state == site.UpgradeRequired && site.UpgradeHeld(m.Node.Labels)
	switch {
	case again && m.TurnEvicts(m.want):
		return act(Driver, Park, "%s to finish; name the node with --nodes to drain it", podList(m.GPUPods()))
	case again:
		return m.openTurn("letting the GPU Operator try the driver upgrade again")
	case state == site.UpgradeFailed && (!m.driverReady() || m.driverDiffers()):
		// If the new pod is Ready, only the validator failed, as it always does on a DRA node. The controller then goes on to upgrade-done.
		return act(Driver, Fail, "the GPU Operator's driver upgrade failed (%s): read the log of %s, or install and apply the earlier fleet", state, m.driverName())
	case state != site.UpgradeDone && state != "":
		return act(Driver, Wait, "the GPU Operator to upgrade the driver (%s)", state)
	case !m.driverReady():
		return act(Driver, Wait, "%s to be Ready", m.driverName())
	case m.paused(pausedForUpgrade):
		return act(Driver, Wait, "the driver manager to restore the node's deploy labels")
	}
	e := m.edit()
	e.hold()
	e.journal.Turn = turnOver
	return e.write(Driver, "holding the driver again")
}

func (m move) driverName() string {
	if p := m.DriverPod(); p != nil {
		return "the driver pod " + PodName(p)
	}
	return "the driver pod"
}

// openTurn lets the upgrade controller at the node. The controller looks for a cordon only as a node enters
// upgrade-required, so without the annotation it would uncordon this one.
func (m move) openTurn(reason string) Action {
	e := m.edit()
	delete(e.node.Labels, site.LabelUpgradeSkip)
	e.node.Labels[site.LabelDriverUpgrade] = site.UpgradeRequired
	metav1.SetMetaDataAnnotation(&e.node.ObjectMeta, site.AnnotationUpgradeCordoned, "true")
	e.journal.Rediscover = m.advertisersMustStop()
	if m.turnRepartitions() {
		e.journal.Rediscover = true
		e.rerunManager()
	}
	e.journal.Reshaped = true
	e.journal.Restarted = false
	e.journal.Turn = turnOpen
	e.journal.Template = m.DriverTemplate()
	if failure := m.journal.Failure; failure != nil {
		e.journal.Failure = &Failure{Step: failure.Step, Reason: failure.Reason, Retrying: true}
	}
	return e.write(Driver, "%s", reason)
}

// turnRepartitions reports whether the node's MIG devices go with its kernel modules. The MIG manager makes
// them again, but may finish after the upgrade does, and after a DRA kubelet plugin has looked for them.
func (m move) turnRepartitions() bool {
	config := m.Node.Labels[site.LabelMIGConfig]
	return config != "" && config != site.AllDisabled && m.running(nvidia.MIGComponent) != nil && !m.restartsInPlace(m.want)
}
