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

// Plan returns what is left of the saved plan on the cluster as it is now, with
// every preflight run afresh. A node that has changed since, other than by this
// plan, is left out and gives a Refusal; so does the wrong cluster, with no
// nodes at all. An error is a misuse of the options.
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
	aims := p.freshAims(s.file)
	p.finish(aims, p.endOf(aims))
	return p.Plan, nil
}

func (p *planner) freshAims(f savedFile) []desired {
	var aims []desired
	var gone []string
	begun := false
	for _, n := range f.Nodes {
		if p.nodes[n.Node] == nil {
			gone = append(gone, n.Node)
			continue
		}
		a := desired{n.Target, f.Outcomes[n.Outcome]}
		seen := p.see(n.Node)
		_, lost := p.losses[n.Node]
		if change := n.changeSince(seen, p.observed.Node(n.Node), a, lost || n.Lost != ""); change != "" {
			p.refuse(CheckStale, "the plan is stale: "+change, fixReplan, n.Node)
			continue
		}
		_, underWay := seen.Node.Annotations[site.AnnotationJournal]
		begun = begun || underWay || seen.Settled(n.Target)
		aims = append(aims, a)
	}
	// A run passes over a node that is deleted midway, and so must its resumption.
	if len(gone) > 0 && !begun {
		p.refuse(CheckStale, "the plan is stale: a node was deleted", fixReplan, gone...)
	}
	return aims
}

// changeSince says what has happened to the node that this plan did not do, or returns "".
func (n savedNode) changeSince(seen rollout.Observed, was *allocation.Node, a desired, skipped bool) string {
	journal, err := rollout.ReadJournal(seen.Node)
	switch {
	case seen.Node.UID != n.UID:
		return "a new node has taken the name of an old one"
	case err != nil:
		return "" // The preflights refuse over it.
	case journal != nil && !n.leadsThrough(seen, journal):
		return "another change is under way"
	case journal != nil:
		return ""
	case !seen.Relabelled(n.Target) && !n.untouched(seen.Node):
		return "labels or taints have changed"
	case !n.Drain && !skipped && len(causesOf(seen, was, a)) > 0:
		return "a node that needed no drain now does"
	}
	return ""
}

func (n savedNode) untouched(now *corev1.Node) bool {
	return maps.Equal(rollout.SteeringLabels(now.Labels), n.From) && now.Labels[site.LabelPool] == n.FromPool && sameTaints(poolTaints(now), n.FromTaints)
}

// leadsThrough reports whether this plan can have put the node where it stands.
func (n savedNode) leadsThrough(seen rollout.Observed, j *rollout.Journal) bool {
	setOut := n.UnderWay || maps.Equal(j.Before.Labels, n.From) || maps.Equal(j.Before.Labels, rollout.SteeringLabels(n.Labels))
	configured := seen.Labelled(n.Target, rollout.ConfigLabels) || seen.Labelled(rollout.Target{Labels: n.From}, rollout.ConfigLabels)
	return setOut && configured && (n.Drain || !j.OwesDrain())
}

// endOf returns the observed Allocation with the nodes at their aims.
func (p *planner) endOf(aims []desired) *allocation.Allocation {
	trial, desiredOf := p.try(aims)
	moved := map[string]bool{}
	for i, n := range trial.Nodes {
		a := desiredOf[i]
		// What the cluster lacks is refused once, and should not also strand pods.
		n.Advertiser = a.Advertiser
		n.Predicted = a.outcome.Predicted
		n.Devices = nil
		for _, d := range a.outcome.Devices {
			n.Devices = append(n.Devices, allocation.Device{
				Profile: d.Profile, Count: d.Count, Replicas: d.Replicas, Sharing: d.Sharing,
				Resources: d.Resources, DeviceClasses: d.DeviceClasses, Class: d.Class,
			}.On(n.Hardware))
		}
		maps.Copy(moved, setOf(n.Names))
	}
	for i, n := range trial.Site.Nodes {
		trial.Site.Nodes[i] = released(n)
	}
	trial.Site.DeviceClasses = slices.Clone(trial.Site.DeviceClasses)
	for _, c := range p.classes {
		trial.Site.DeviceClasses = append(trial.Site.DeviceClasses,
			site.DeviceClass{Name: c.Name, Selectors: c.Selectors, Resource: site.Fact[string]{Value: c.Resource, Known: true}})
	}
	return overlay(p.observed, trial, moved)
}
