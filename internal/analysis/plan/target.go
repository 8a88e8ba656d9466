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

// The causes.
const (
	CauseAdvertiser Cause = "advertiser"
	CauseGeometry   Cause = "geometry"
	// CauseUnknownGeometry is a new MIG key for GPUs whose present cut the input does not show.
	CauseUnknownGeometry Cause = "unknown-geometry"
	CauseSharing         Cause = "sharing"
	// CauseDevices is given where no other cause explains why the node does not
	// publish the devices of its target.
	CauseDevices Cause = "devices"
	CauseTaint   Cause = "taint"
	// CauseUnderWay is given for a node that an earlier run has cordoned.
	CauseUnderWay Cause = "under-way"
)

// desiredByNode returns an aim for each node that gpufleet manages, or has managed.
func (p *planner) desiredByNode(proposed *allocation.Allocation) []desired {
	var aims []desired
	outcomes := map[*allocation.Node]*outcome{}
	for _, n := range proposed.Site.Nodes {
		today := p.nodes[n.Name]
		will := proposed.Node(n.Name)
		if today == nil || !inScope(today, will) {
			continue
		}
		if outcomes[will] == nil {
			outcomes[will] = outcomeOf(will)
		}
		aims = append(aims, desired{targetOf(today, n, will), outcomes[will]})
	}
	return aims
}

// inScope leaves out nodes that are replaced and not relabelled. One with a
// journal is in scope whatever its pool says, or its cordon would stay for ever.
func inScope(today *site.Node, will *allocation.Node) bool {
	if _, underWay := today.Annotations[site.AnnotationJournal]; underWay {
		return true
	}
	if will != nil && will.Pool != nil {
		return will.Pool.Rollout != site.Replace
	}
	return today.Labels[site.LabelPool] != "" || today.Labels[site.LabelDRA] != ""
}

// targetOf leaves Drain to causesOf. will is nil for a node that shows no GPU.
func targetOf(today, moved *site.Node, will *allocation.Node) rollout.Target {
	t := rollout.Target{
		Node: today.Name, UID: today.UID, Advertiser: site.NoAdvertiser,
		Labels: ownedLabels(moved.Node), Taints: []corev1.Taint{}, From: rollout.SteeringLabels(today.Labels),
		Devices: site.Advertised{Plugin: map[string]int{}, DRA: map[string]int{}},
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

// causesOf returns why the node must be drained to reach its aim. was is the
// prediction for the node as it is labelled today, or nil. A needless drain
// costs time and a missed one costs work, so each doubt is a cause.
func causesOf(seen rollout.Observed, was *allocation.Node, a desired) []Cause {
	causes := []Cause{}
	if j, err := rollout.ReadJournal(seen.Node); err != nil || j.HasCordon() {
		return append(causes, CauseUnderWay)
	} else if j.OwesDrain() {
		return append(causes, CauseGeometry)
	}
	if was == nil {
		was = &allocation.Node{Group: &site.Group{}, Advertiser: site.NoAdvertiser}
	}
	if was.Advertiser != a.Advertiser || len(advertisersOf(was)) > 1 {
		causes = append(causes, CauseAdvertiser)
	}
	if cause := geometryCause(seen, was, a); cause != "" {
		causes = append(causes, cause)
	}
	if sharingChanges(seen, was, a) {
		causes = append(causes, CauseSharing)
	}
	if len(causes) == 0 && !seen.Advertises(a.Target) {
		causes = append(causes, CauseDevices)
	}
	if len(seen.ExpellingTaints(a.Target)) > 0 {
		causes = append(causes, CauseTaint)
	}
	return causes
}

// geometryCause trusts a prediction of today's cut only if the MIG manager has
// not reported that it failed to make it. Without a new key nothing is recut.
func geometryCause(seen rollout.Observed, was *allocation.Node, a desired) Cause {
	today := geometryOf(was)
	key := a.Labels[site.LabelMIGConfig]
	rekeyed := key != "" && key != seen.Node.Labels[site.LabelMIGConfig]
	switch {
	case today != nil && a.outcome.Geometry != nil && !sameGeometry(today, a.outcome.Geometry):
		return CauseGeometry
	case !rekeyed:
		return ""
	case today == nil || a.outcome.Geometry == nil || seen.MIGState() == rollout.MIGFailed || seen.MIGBusy():
		return CauseUnknownGeometry
	}
	return ""
}

// sharingChanges also tells MPS from time-slicing, which can publish the same devices.
func sharingChanges(seen rollout.Observed, was *allocation.Node, a desired) bool {
	if !was.Predicted || len(was.Devices) == 0 {
		return !seen.Labelled(a.Target, []string{site.LabelPluginConfig})
	}
	return !slices.Equal(sharesOf(devicesOf(was)), sharesOf(a.outcome.Devices)) || restartsMPS(seen, a)
}

// restartsMPS reports whether a new key for the same shares would restart the
// MPS control daemon under pods that may be its clients.
func restartsMPS(seen rollout.Observed, a desired) bool {
	return !seen.Labelled(a.Target, []string{site.LabelPluginConfig}) &&
		slices.ContainsFunc(a.outcome.Devices, func(d outcomeDevice) bool { return d.Sharing == site.MPS }) &&
		slices.ContainsFunc(seen.Pods, func(p *corev1.Pod) bool { return !site.Finished(p) && rollout.UsesGPU(p, seen.Claims) })
}

// advertisersOf returns those that run on the node for certain.
func advertisersOf(n *allocation.Node) []string {
	var names []string
	for _, c := range n.Candidates {
		if c.Runs == site.Yes {
			names = append(names, string(c.Advertiser))
		}
	}
	return names
}
