package rollout

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A node that joins takes the steps of a rollout, with the startup taint in place of the cordon. Nothing is
// evicted from it. It gets no autoscaler annotation, so that an autoscaler can remove it if it fails.

// An Arrival is the target of a node that joins.
type Arrival struct {
	Target
	// MIGRuns is set if a MIG manager is to apply the target's MIG config, although its pod may not exist yet.
	MIGRuns bool
	// Undiscovered, unless it is "", says what has yet to confirm that the GPUs are those of the pool. It completes "waits for ...".
	Undiscovered string
}

// pausedForRestart is the value of the MIG manager's deploy label while it is stopped in order to start again.
const pausedForRestart = "paused-for-gpufleet"

// Joins reports whether the node is the controller's to set up: it has the startup taint and no rollout has taken
// it, or it lost the taint midway. The Node's resourceVersion decides between two that would take it at once.
func Joins(n *corev1.Node) bool {
	j, _ := ReadJournal(n) // Join refuses an unreadable one.
	return joins(n, j)
}

func joins(n *corev1.Node, j *Journal) bool { return j.Joining() || j == nil && HasStartupTaint(n) }

// Join is Next for a node that joins. It never asks for an eviction: where a pod is in the way, its verb is Park.
// Steps that need no wait between them are one write.
func Join(o Observed, want Arrival) Action {
	first := joinStep(o, want)
	if first.Verb != Write {
		return first
	}
	merged, then := mergeWrites(o, want, first)
	if first.Step == Cordon && merged.Step != Release {
		return first // The node was open, so its pods must be read again once it is closed.
	}
	if _, begun := o.Node.Annotations[site.AnnotationJournal]; begun {
		return merged
	}
	onlyMarks := maps.Equal(SteeringLabels(merged.Node.Labels), SteeringLabels(o.Node.Labels))
	switch {
	case then.Verb == Park:
		return then // Without a journal, the node is left to any rollout.
	case then.Verb == Wait && onlyMarks && !o.Labelled(want.Target, ConfigLabels):
		return then // The marks go with the first step, so that no node takes over four writes.
	}
	return merged
}

// mergeWrites extends a write by those that would follow at once. It also returns the action after them.
func mergeWrites(o Observed, want Arrival, write Action) (merged, then Action) {
	for range 2 * len(CordonSteps()) {
		o.Node = write.Node
		then = joinStep(o, want)
		if then.Verb != Write {
			break
		}
		write = then
	}
	return write, then
}

func joinStep(o Observed, want Arrival) Action {
	j, err := ReadJournal(o.Node)
	if !joins(o.Node, j) {
		return Action{Verb: Finish}
	}
	if err != nil {
		return act("", Refuse, "%v", err)
	}
	m := newJoin(o, want, j)
	a := m.next()
	changesDevices := a.Verb == Write && (a.Step == Withdraw || a.Step == Reshape)
	if pods := m.atWork(); changesDevices && len(pods) > 0 {
		return act(a.Step, Park, "%s to finish", podList(pods))
	}
	return a
}

// A join is a move under the startup taint.
type join struct {
	move
	arrival Arrival
}

func newJoin(o Observed, want Arrival, j *Journal) join {
	if j != nil {
		j.Failure = nil // Any write is a new try.
	}
	return join{move{Observed: o, want: want.Target, journal: j, migRuns: want.MIGRuns}, want}
}

func (m join) next() Action {
	for _, stage := range []func() (Action, bool){m.mark, m.restartManager, m.awaitOthers, m.stop, m.configure, m.awaitPartition, m.start} {
		if a, due := stage(); due {
			return a
		}
	}
	if m.arrival.Undiscovered != "" && (m.Advertises(m.want) || !m.discoveryBegun()) {
		return act(Verify, Wait, "%s", m.arrival.Undiscovered)
	}
	if a, due := m.unverified(); due {
		return a
	}
	e := m.edit()
	e.closeJournal()
	return e.open()
}

// discoveryBegun reports whether anything of the GPU stack has come to the node.
func (m join) discoveryBegun() bool {
	return slices.ContainsFunc(m.Pods, func(p *corev1.Pod) bool { return nvidia.ComponentOf(p.Labels, &p.Spec) != "" })
}

// mark writes what changes no device: the journal, the driver's hold, and the pool's name and taints.
func (m join) mark() (Action, bool) {
	if a, due := RestoreTaint(m.Node); due {
		return a, true
	}
	if pods := m.expelled(); len(pods) > 0 {
		return act(Relabel, Park, "%s to finish", podList(pods)), true
	}
	if m.lacksHold(m.want) {
		return m.hold(), true
	}
	marked := m.want
	marked.Labels = m.Node.Labels
	if m.journal != nil && m.Labelled(m.want, []string{site.LabelPool}) && m.Relabelled(marked) {
		return Action{}, false
	}
	e := m.edit()
	if m.journal == nil {
		e.openJournal(StartupTaint)
	}
	e.label(m.want.Labels, site.LabelPool)
	site.SetPoolTaints(e.node, m.want.Taints)
	return e.write(Relabel, "writing labels and taints"), true
}

// RestoreTaint returns the write that closes a node again, if it has lost the startup taint before the controller was done. It needs no target.
func RestoreTaint(n *corev1.Node) (Action, bool) {
	j, _ := ReadJournal(n) // A node with an unreadable one is not the controller's.
	if !j.Joining() || HasStartupTaint(n) {
		return Action{}, false
	}
	e := move{Observed: Observed{Node: n}, journal: j}.edit()
	e.node.Spec.Taints = append(e.node.Spec.Taints, autoscaler.StartupTaint)
	return e.write(Cordon, "the startup taint was removed midway; putting it back (to open the node by hand, remove the annotation %s with it)", site.AnnotationJournal), true
}

// expelled returns the pods that the target's NoExecute taints would delete. A DaemonSet's counts only if it uses a GPU.
func (m join) expelled() []*corev1.Pod {
	taints := m.NewNoExecuteTaints(m.want)
	return m.podsWhere(func(p *corev1.Pod) bool {
		return !site.Finished(p) && (m.usesDriver(p) || !ignoredByDrain(p)) && !toleratesForever(p, taints)
	})
}

// atWork returns the pods under which the devices must not change: those that use a GPU, and those that
// can only have come while the node was open.
func (m join) atWork() []*corev1.Pod {
	taint := []corev1.Taint{autoscaler.StartupTaint}
	return m.podsWhere(func(p *corev1.Pod) bool {
		return !site.Finished(p) && (m.usesDriver(p) || !ignoredByDrain(p) && !toleratesForever(p, taint))
	})
}

func (o Observed) podsWhere(keep func(*corev1.Pod) bool) []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(o.Pods), func(p *corev1.Pod) bool { return !keep(p) })
	slices.SortFunc(pods, byName)
	return pods
}

// stopManager begins a restart of the MIG manager, which is the only way to another run with the same MIG config.
func (e *edit) stopManager() {
	metav1.SetMetaDataLabel(&e.node.ObjectMeta, site.LabelDeployMIGManager, pausedForRestart)
	e.clearMIGState()
}

// startManager ends that restart, if one is under way.
func (e *edit) startManager() {
	if e.node.Labels[site.LabelDeployMIGManager] == pausedForRestart {
		e.node.Labels[site.LabelDeployMIGManager] = "true"
		e.clearMIGState()
	}
}

func (m join) restartManager() (Action, bool) {
	if m.Node.Labels[site.LabelDeployMIGManager] != pausedForRestart {
		return Action{}, false
	}
	if pods := m.podsOf(nvidia.MIGComponent); len(pods) > 0 {
		return act(Reshape, Wait, "the MIG manager %s to stop", podList(pods)), true
	}
	e := m.edit()
	e.startManager()
	return e.write(Reshape, "starting the MIG manager again"), true
}

// awaitOthers waits for NVIDIA's tools, which end their work by restoring the deploy labels to what they were. A MIG
// manager that has not answered yet may have read them already, and would bring the device plugin back.
func (m join) awaitOthers() (Action, bool) {
	if state := m.Upgrade(); state != "" {
		return act(Driver, Wait, "the GPU Operator to install the driver (%s)", state), true
	}
	config := m.Node.Labels[site.LabelMIGConfig]
	unanswered := config != "" && m.MIGState() == "" && m.running(nvidia.MIGComponent) != nil
	// The MIG manager restarts the device plugin itself, but the old devices may look like the new ones.
	lookAlike := m.MIGBusy() && m.want.Advertiser == site.DevicePlugin && m.Advertises(m.want)
	mustRestart := lookAlike || (m.MIGBusy() || unanswered) && (m.want.Advertiser == site.DRA || m.reconfigures())
	switch {
	case mustRestart && !m.journal.Rediscover:
		return m.noteRepartition(Verify), true
	case m.MIGBusy():
		return m.awaitMIGRun(Reshape), true
	case unanswered:
		return m.awaitManager(), true
	}
	return Action{}, false
}

func (m join) awaitManager() Action {
	config := m.Node.Labels[site.LabelMIGConfig]
	if what := m.unready(nvidia.MIGComponent); what != "" {
		return act(Reshape, Wait, "%s, to apply %s%s", what, config, m.hint())
	}
	return act(Reshape, Wait, "the MIG manager to apply %s", config)
}

func (m join) hint() string {
	if m.arrival.Undiscovered == "" {
		return ""
	}
	return ", and for " + m.arrival.Undiscovered
}

// stop is withdraw. A pod may be on its way under the label that it turns off, so whatever advertiser runs now must start again.
func (m join) stop() (Action, bool) {
	a, due := m.withdraw()
	if !due || a.Verb != Write {
		return a, due
	}
	e := m.edit()
	e.label(advertisersOff, advertiserLabels...)
	e.journal.Rediscover = true
	return e.write(a.Step, "%s", a.Reason), true
}

// reconfigures is needsReshape for a node that joins. Such a node lacks its devices at first, which is no reason to stop anything.
func (m move) reconfigures() bool {
	switch {
	case m.want.Advertiser == site.External:
		return false
	case m.journal.Reshaped:
		return !m.Labelled(m.want, ConfigLabels)
	}
	whole := m.migConfig() == site.AllDisabled
	sameGeometry := !m.migConfigChanges() || whole && m.Node.Labels[site.LabelMIGConfig] == ""
	// The DRA kubelet plugin looks for devices only when it starts.
	tooEarly := m.migRuns && m.MIGState() != migSuccess && (!whole || m.want.Advertiser == site.DRA)
	return !sameGeometry || tooEarly || !m.Labelled(m.want, []string{site.LabelPluginConfig}) || !Within(m.Advertised(), m.want.Devices)
}

// configure writes the config labels.
func (m join) configure() (Action, bool) {
	reshapes := m.needsReshape()
	if !reshapes && m.Labelled(m.want, ConfigLabels) {
		return Action{}, false
	}
	e := m.edit()
	e.label(m.want.Labels, ConfigLabels...)
	if m.migConfigChanges() {
		e.clearMIGState()
	}
	if reshapes {
		e.journal.Reshaped = true
		e.journal.Rediscover = true
		e.journal.Restarted = false
	} else if m.Advertises(m.want) {
		return e.write(Relabel, "naming the MIG config of its whole GPUs"), true
	}
	return e.write(Reshape, "writing the config labels"), true
}

// awaitPartition waits for the MIG manager's success. It has the manager try once more after a failure.
func (m join) awaitPartition() (Action, bool) {
	failed := m.MIGState() == MIGFailed || m.MIGState() == migSuccess && m.paused(pausedForMIG)
	switch {
	case !m.migRuns || m.MIGState() == migSuccess && !failed:
		return Action{}, false
	case !failed:
		return m.awaitManager(), true
	case m.journal.Restarted:
		return act(Reshape, Fail, "the MIG manager failed twice to apply %s: read its log, fix the cause, and delete its pod", m.migConfig()), true
	}
	return m.tryAgain("the MIG manager failed to apply " + m.migConfig() + ", and is asked again"), true
}

// tryAgain spends the node's one restart of the MIG manager and the advertiser.
func (m join) tryAgain(reason string) Action {
	e := m.edit()
	e.journal.Reshaped = true
	e.journal.Rediscover = true
	e.journal.Restarted = true
	if m.migRuns {
		e.stopManager()
	}
	return e.write(Reshape, "%s", reason)
}

// start starts the advertiser, once nothing is left that could be mistaken for its devices.
func (m join) start() (Action, bool) {
	if i := slices.IndexFunc(m.Slices, m.ofEarlierNode); i >= 0 {
		return act(Advertise, Wait, "the ResourceSlice %s of an earlier node of this name to be deleted", m.Slices[i].Name), true
	}
	if m.journal.Rediscover && m.Advertises(m.want) {
		return act(Withdraw, Wait, "the node to stop advertising %s", Describe(m.Advertised())), true
	}
	if m.journal.Rediscover || !m.Labelled(m.want, advertiserLabels) {
		return m.advertise(), true
	}
	return Action{}, false
}

func (m join) ofEarlierNode(s *resourcev1.ResourceSlice) bool {
	return slices.ContainsFunc(s.OwnerReferences, func(r metav1.OwnerReference) bool { return r.Kind == site.KindNode && r.UID != m.Node.UID })
}

// RestartJoin is RestartAdvertiser for a node that joins.
func RestartJoin(o Observed, want Arrival) (Action, bool) {
	a := Join(o, want)
	j, _ := ReadJournal(o.Node) // Join refuses an unreadable one.
	if a.Verb != Wait || a.Step != Verify || j.Restarted || want.Advertiser == site.External {
		return Action{}, false
	}
	m := newJoin(o, want, j)
	if !Ready(o.Node) || m.Advertises(m.want) || !m.discoveryBegun() || len(m.atWork()) > 0 {
		return Action{}, false
	}
	first := m.tryAgain("the node advertises " + Describe(o.Advertised()) + "; restarting the advertiser once")
	merged, _ := mergeWrites(o, want, first)
	merged.Reason = first.Reason
	return merged, true
}

// FailJoin returns the write that records a failure in the journal of a node that joins. The node keeps its taint.
func FailJoin(o Observed, failure Failure) Action {
	j, _ := ReadJournal(o.Node) // Join refuses an unreadable one.
	e := move{Observed: o, journal: j}.edit()
	if j == nil {
		e.openJournal(StartupTaint)
	}
	failure.Reason = truncate(failure.Reason)
	e.journal.Failure = &failure
	return e.write(failure.Step, "recording the failure in the journal")
}
