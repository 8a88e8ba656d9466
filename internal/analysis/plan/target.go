package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A Cause is one reason why a node is drained.
type Cause string

// The causes of a drain.
const (
	CauseAdvertiser Cause = "advertiser"
	CauseGeometry   Cause = "geometry"
	// CauseUnknownGeometry means a new MIG config for GPUs whose present geometry the input does not show.
	CauseUnknownGeometry Cause = "unknown-geometry"
	CauseSharing         Cause = "sharing"
	// CauseDevices means that the node does not advertise its target's devices,
	// and that no other cause explains why.
	CauseDevices Cause = "devices"
	CauseTaint   Cause = "taint"
	// CauseDriver means that the operator's driver pod is outdated, and that replacing it would stop the node's GPU pods.
	CauseDriver Cause = "driver"
	// CauseUnderWay means that an earlier run has cordoned the node.
	CauseUnderWay Cause = "under-way"
)

// desiredByNode returns the desired state of each node that gpufleet manages, or has managed.
func (p *planner) desiredByNode(proposed *allocation.Allocation) []desired {
	var wanted []desired
	outcomes := map[*allocation.Node]*outcome{}
	for _, n := range proposed.Site.Nodes {
		today := p.nodes[n.Name]
		will := proposed.Node(n.Name)
		if today == nil || !p.inScope(today, will) {
			continue
		}
		if outcomes[will] == nil {
			outcomes[will] = outcomeOf(will)
		}
		want := desired{targetOf(today, n, will), outcomes[will]}
		seen := p.observe(n.Name)
		want.Hold = p.holdOf(seen, want.Pool)
		if !p.opts.HoldOnly {
			p.planTurn(&want, seen, proposed.Site)
		}
		wanted = append(wanted, want)
	}
	return wanted
}

// inScope reports whether the plan covers a node. Nodes that are replaced and not relabelled are
// left out, except for their hold and their startup taint. A node with a journal is always in scope, or it would stay cordoned for ever.
func (p *planner) inScope(today *site.Node, will *allocation.Node) bool {
	if _, underWay := today.Annotations[site.AnnotationJournal]; underWay {
		return true
	}
	if will != nil && will.Pool != nil {
		onlyOpens := rollout.HasStartupTaint(today.Node) && matchesPool(today, will.Pool)
		return will.Pool.Rollout != site.Replace || p.opts.HoldOnly || onlyOpens
	}
	return today.Labels[site.LabelPool] != "" || today.Labels[site.LabelDRA] != "" || today.Annotations[site.AnnotationHold] != ""
}

// targetOf returns a node's Target, except for Drain, which causesOf decides. will is nil for a node that shows no GPU.
func targetOf(today, moved *site.Node, will *allocation.Node) rollout.Target {
	t := rollout.Target{
		Node: today.Name, UID: today.UID, Advertiser: site.NoAdvertiser,
		Labels: ownedLabels(moved.Node), Taints: []corev1.Taint{}, From: rollout.SteeringLabels(today.Labels),
		Devices: site.Advertised{Plugin: map[string]int{}, DRA: map[string]int{}}, Joining: rollout.Joins(today.Node),
	}
	if will == nil {
		return t
	}
	t.Advertiser = will.Advertiser
	t.Devices = will.Expected()
	if will.Pool != nil {
		t.Pool = will.Pool.Name
		t.Taints = append(t.Taints, will.Pool.Taints...)
	}
	return t
}

// causesOf returns why the node must be drained to reach its desired state. was is the
// prediction for the node as it is labelled today, or nil. A needless drain only costs
// time while a missed one kills work, so incomplete input counts as a cause.
func causesOf(seen rollout.Observed, was *allocation.Node, want desired) []Cause {
	causes := []Cause{}
	j, err := rollout.ReadJournal(seen.Node)
	if j.HasCordon() && j.Undrained && seen.Relabelled(want.Target) {
		return causes
	}
	if err != nil || j.HasCordon() {
		return append(causes, CauseUnderWay)
	}
	if j.NeedsDrain() {
		return append(causes, CauseGeometry)
	}
	if was == nil {
		was = &allocation.Node{Group: &site.Group{}, Advertiser: site.NoAdvertiser}
	}
	if was.Advertiser != want.Advertiser || len(advertisersOf(was)) > 1 {
		causes = append(causes, CauseAdvertiser)
	}
	if cause := geometryCause(seen, was, want); cause != "" {
		causes = append(causes, cause)
	}
	if sharingChanges(seen, was, want) {
		causes = append(causes, CauseSharing)
	}
	if len(causes) == 0 && !seen.Advertises(want.Target) {
		causes = append(causes, CauseDevices)
	}
	if len(seen.NewNoExecuteTaints(want.Target)) > 0 {
		causes = append(causes, CauseTaint)
	}
	return causes
}

// geometryCause returns the cause if the GPUs may be repartitioned. It trusts today's predicted geometry
// only if the MIG manager has not failed and is not busy. Without a new MIG config nothing is repartitioned.
func geometryCause(seen rollout.Observed, was *allocation.Node, want desired) Cause {
	today := geometryOf(was)
	key := want.Labels[site.LabelMIGConfig]
	rekeyed := key != "" && key != seen.Node.Labels[site.LabelMIGConfig]
	switch {
	case today != nil && want.outcome.Geometry != nil && !sameGeometry(today, want.outcome.Geometry):
		return CauseGeometry
	case !rekeyed:
		return ""
	case today == nil || want.outcome.Geometry == nil || seen.MIGState() == rollout.MIGFailed || seen.MIGBusy():
		return CauseUnknownGeometry
	}
	return ""
}

// sharingChanges reports whether the sharing changes, even between MPS and time-slicing with the same advertised devices.
func sharingChanges(seen rollout.Observed, was *allocation.Node, want desired) bool {
	if !was.Predicted || len(was.Devices) == 0 {
		return !seen.Labelled(want.Target, []string{site.LabelPluginConfig})
	}
	return !slices.Equal(describeSharing(devicesOf(was)), describeSharing(want.outcome.Devices)) || restartsMPS(seen, want)
}

// restartsMPS reports whether a new config key with the same sharing would restart
// the MPS control daemon while pods may be using it.
func restartsMPS(seen rollout.Observed, want desired) bool {
	return !seen.Labelled(want.Target, []string{site.LabelPluginConfig}) &&
		slices.ContainsFunc(want.outcome.Devices, func(d outcomeDevice) bool { return d.Sharing == site.MPS }) &&
		slices.ContainsFunc(seen.Pods, func(p *corev1.Pod) bool { return !site.Finished(p) && rollout.UsesGPU(p, seen.Claims) })
}

// advertisersOf returns the advertisers that certainly run on the node.
func advertisersOf(n *allocation.Node) []string {
	var names []string
	for _, c := range n.Candidates {
		if c.Runs == site.Yes {
			names = append(names, string(c.Advertiser))
		}
	}
	return names
}
