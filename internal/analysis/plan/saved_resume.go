package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

const fixReplan = "make a new plan"

// Plan returns what remains of the saved plan on the cluster as it is now, and runs every
// preflight again. A node that something other than this plan has changed is left out
// with a Refusal. The wrong cluster gives a Refusal and no nodes at all. An error
// means that the options are invalid.
func (s *Saved) Plan(observed *allocation.Allocation, opts Options) (*Plan, error) {
	p := newPlanner(observed, opts)
	p.Cluster = s.file.Cluster
	p.classes = s.file.Classes
	if opts.Evict < s.Evict() {
		return nil, fmt.Errorf("the plan was made with --evict %s, and --evict %s would evict more than it showed", s.Evict(), opts.Evict)
	}
	if uid := observed.Site.Cluster.UID; uid != s.file.ClusterUID {
		message := fmt.Sprintf("the plan is for another cluster: its kube-system has the UID %q, and this one's has %q", s.file.ClusterUID, uid)
		p.Refusals = append(p.Refusals, Refusal{CheckStale, message, "choose the right --context, or " + fixReplan, []string{}})
		return p.Plan, nil
	}
	if name := observed.Site.Cluster.AdoptedAs; name != "" && name != s.file.Cluster && name != s.file.RenamedFrom {
		message := fmt.Sprintf("the plan is for %s, and this cluster has been adopted as %q", s.file.Cluster, name)
		p.Refusals = append(p.Refusals, Refusal{CheckStale, message, "choose the right --context, or " + fixReplan, []string{}})
		return p.Plan, nil
	}
	var pools []string
	for _, n := range s.file.Nodes {
		pools = append(pools, n.Pool, n.FromPool)
	}
	if err := p.checkFilters(pools); err != nil {
		return nil, err
	}
	p.losses = lossesSince(s.file, observed)
	wanted := p.stillWanted(s.file)
	p.finish(wanted, p.endOf(wanted))
	return p.Plan, nil
}

func (p *planner) stillWanted(f savedFile) []desired {
	var wanted []desired
	var gone []string
	begun := false
	for _, n := range f.Nodes {
		if p.nodes[n.Node] == nil {
			gone = append(gone, n.Node)
			continue
		}
		want := desired{n.Target, f.Outcomes[n.Outcome]}
		seen := p.observe(n.Node)
		_, lost := p.losses[n.Node]
		if change := n.changeSince(seen, p.observed.Node(n.Node), want, lost || n.Lost != ""); change != "" {
			p.refuse(CheckStale, "the plan is stale: "+change, fixReplan, n.Node)
			continue
		}
		p.checkSavedDriver(n, seen)
		_, underWay := seen.Node.Annotations[site.AnnotationJournal]
		begun = begun || underWay || seen.Settled(n.Target)
		wanted = append(wanted, want)
	}
	// A run skips a node that is deleted midway, so a resumed run must too.
	if len(gone) > 0 && !begun {
		p.refuse(CheckStale, "the plan is stale: a node was deleted", fixReplan, gone...)
	}
	return wanted
}

// changeSince describes a change to the node that this plan did not make, or returns "".
func (n savedNode) changeSince(seen rollout.Observed, was *allocation.Node, want desired, skipped bool) string {
	journal, err := rollout.ReadJournal(seen.Node)
	switch {
	case seen.Node.UID != n.UID:
		return "a new node has taken the name of an old one"
	case err != nil:
		return "" // The preflights report an unreadable journal.
	case !journal.InTurn() && n.driverChangeSince(seen) != "":
		return n.driverChangeSince(seen)
	case journal != nil && !n.couldHaveCaused(seen, journal):
		return "another change is under way"
	case journal != nil:
		return ""
	case !seen.Relabelled(n.Target) && !n.untouched(seen.Node):
		return "labels or taints have changed"
	case !n.Drain && !skipped && len(causesOf(seen, was, want)) > 0:
		return "a node that needed no drain now does"
	}
	return ""
}

func (n savedNode) untouched(now *corev1.Node) bool {
	return maps.Equal(rollout.SteeringLabels(now.Labels), n.From) && now.Labels[site.LabelPool] == n.FromPool && sameTaints(poolTaints(now), n.FromTaints)
}

// couldHaveCaused reports whether this plan could have produced the node's journal and labels.
func (n savedNode) couldHaveCaused(seen rollout.Observed, j *rollout.Journal) bool {
	setOut := n.UnderWay || maps.Equal(j.Before.Labels, n.From) || maps.Equal(j.Before.Labels, rollout.SteeringLabels(n.Labels))
	configured := seen.Labelled(n.Target, rollout.ConfigLabels) || seen.Labelled(rollout.Target{Labels: n.From}, rollout.ConfigLabels)
	return setOut && configured && (n.Drain || !j.NeedsDrain())
}

// endOf returns the observed Allocation with the nodes in their desired states.
func (p *planner) endOf(wanted []desired) *allocation.Allocation {
	trial, desiredOf := p.predictInstalled(wanted)
	moved := map[string]bool{}
	for i, n := range trial.Nodes {
		want := desiredOf[i]
		// Use the saved outcome: a missing install is already a Refusal, and should not also strand pods.
		n.Advertiser = want.Advertiser
		n.Predicted = want.outcome.Predicted
		n.Devices = nil
		for _, d := range want.outcome.Devices {
			n.Devices = append(n.Devices, allocation.Device{
				Profile: d.Profile, Count: d.Count, Replicas: d.Replicas, Sharing: d.Sharing,
				Resources: d.Resources, DeviceClasses: d.DeviceClasses, Class: d.Class,
			}.On(n.Hardware))
		}
		maps.Copy(moved, setOf(n.Names))
	}
	for i, n := range trial.Site.Nodes {
		trial.Site.Nodes[i] = withoutRolloutMarks(n)
	}
	trial.Site.DeviceClasses = slices.Clone(trial.Site.DeviceClasses)
	for _, c := range p.classes {
		trial.Site.DeviceClasses = append(trial.Site.DeviceClasses,
			site.DeviceClass{Name: c.Name, Selectors: c.Selectors, Resource: site.Fact[string]{Value: c.Resource, Known: true}})
	}
	return overlay(p.observed, trial, moved)
}
