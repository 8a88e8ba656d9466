package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

const fixWiden = "install the render that keeps the old config beside the new"

// checkInstalled refuses unless the cluster, with the settings that it has
// today, would make of each target what the proposal makes of it. That covers
// config keys, DaemonSets, selectors and tolerations without naming any.
func (p *planner) checkInstalled() {
	var aims []desired
	// A node that is under way is not drained further for a target that it could not reach.
	occupied := map[string]*NodePlan{}
	for i, n := range p.Nodes {
		if n.resumes() && len(n.Evicts) > 0 && !n.seen.Labelled(n.Target, site.OwnedLabels()) {
			occupied[n.Name] = &p.Nodes[i]
		}
		namedOnly := !n.Drain && maps.Equal(n.Target.From, rollout.SteeringLabels(n.Target.Labels)) && sameTaints(n.Before.Taints, n.After.Taints)
		if !n.unfit && (n.starts() && !namedOnly || occupied[n.Name] != nil) {
			aims = append(aims, desired{n.Target, n.outcome})
		}
	}
	trial, desiredOf := p.try(aims)
	for i, n := range trial.Nodes {
		for _, message := range shortfalls(trial.Site, n, desiredOf[i]) {
			p.refuse(CheckInstalled, message, fixWiden, n.Names...)
			for _, name := range n.Names {
				if occupied[name] != nil {
					occupied[name].unfit = true
				}
			}
		}
		starting := slices.DeleteFunc(slices.Clone(n.Names), func(name string) bool { return occupied[name] != nil })
		if desiredOf[i].Advertiser == site.DRA && len(starting) > 0 {
			p.checkClasses(desiredOf[i].outcome, starting)
		}
	}
}

// try predicts the nodes at their aims under the observed settings. It returns an aim for each group.
func (p *planner) try(aims []desired) (*allocation.Allocation, []desired) {
	type likeness struct {
		was     *allocation.Node
		outcome *outcome
		target  string
	}
	s := *p.observed.Site
	s.Groups = nil
	s.Nodes = nil
	groups := map[likeness]*site.Group{}
	var desiredOf []desired
	for _, a := range aims {
		pool := &site.Pool{Name: a.Pool, Advertiser: a.Advertiser, Labels: a.Labels, Taints: a.Taints}
		moved := p.nodes[a.Node].InPool(pool)
		was := p.observed.Node(a.Node)
		s.Nodes = append(s.Nodes, moved)
		like := likeness{was, a.outcome, fmt.Sprint(a.Labels, a.Taints, a.Drain)}
		if groups[like] == nil {
			groups[like] = trialGroup(moved, was, a)
			groups[like].Pool = pool
			s.Groups = append(s.Groups, groups[like])
			desiredOf = append(desiredOf, a)
		}
		groups[like].Names = append(groups[like].Names, a.Node)
	}
	return allocation.Predict(&s), desiredOf
}

func trialGroup(moved *site.Node, was *allocation.Node, a desired) *site.Group {
	g := &site.Group{Seen: moved, Labels: maps.Clone(moved.Labels), Taints: slices.DeleteFunc(slices.Clone(moved.Spec.Taints), autoscaler.IsTransient)}
	if was != nil {
		g.Hardware = was.Hardware
		// A drain restarts the advertiser, which must then get past the node's taints anew.
		if !a.Drain {
			g.Advertised = was.Advertised
		}
	}
	key := a.Labels[site.LabelMIGConfig]
	if key != a.From[site.LabelMIGConfig] {
		delete(g.Labels, site.LabelMIGState)
	}
	g.Hardware.GPUs = a.outcome.GPUs
	if g.Hardware.Model == nil {
		g.Hardware.Model = gpu.ByID(a.outcome.Model)
		_, g.Hardware.Product = gpu.ByProduct(a.outcome.Product)
	}
	if key == "" && len(a.outcome.Geometry) > 0 {
		g.Hardware.Geometry = a.outcome.Geometry[0]
		g.Hardware.GeometryKnown = true
	}
	return g
}

// shortfalls says how the trial of a node differs from its aim, by the causes where they are known.
func shortfalls(s *site.Site, n *allocation.Node, a desired) []string {
	var found []string
	switch running := advertisersOf(n); {
	case a.Advertiser == site.DRA && s.DRA == nil:
		found = append(found, "the cluster has no DRA driver")
	case len(running) > 1:
		found = append(found, "as installed, two advertisers would run: "+strings.Join(running, " and "))
	case n.Advertiser != a.Advertiser:
		found = append(found, fmt.Sprintf("as installed, the advertiser would be %s, not %s", n.Advertiser, a.Advertiser))
	}
	difference := differenceOf(n, a)
	if difference == "" {
		return found
	}
	for _, o := range n.Obstacles {
		found = append(found, "as installed, "+o.Detail)
	}
	if len(found) == 0 {
		found = append(found, "as installed, "+difference)
	}
	return found
}

func differenceOf(n *allocation.Node, a desired) string {
	got := outcomeOf(n)
	key := a.Labels[site.LabelPluginConfig]
	refused := slices.ContainsFunc(n.Obstacles, func(o allocation.Obstacle) bool {
		return o.Cause == allocation.MIGConfigMissing || o.Cause == allocation.MIGConfigNotApplied
	})
	switch {
	case a.Advertiser == site.External:
		return ""
	case refused || got.Geometry != nil && !sameGeometry(got.Geometry, a.outcome.Geometry):
		return fmt.Sprintf("MIG config %s would not partition the GPUs as the fleet says", a.Labels[site.LabelMIGConfig])
	case key != "" && n.Config == nil:
		return fmt.Sprintf("the device plugin has no config %s", key)
	case !got.Predicted:
		return "what the nodes would advertise cannot be told from the input"
	case !rollout.SameAdvertised(n.Expected(), a.Devices):
		return fmt.Sprintf("the nodes would advertise %s, not %s", rollout.Describe(n.Expected()), rollout.Describe(a.Devices))
	case key != "" && got.Config != a.outcome.Config:
		return fmt.Sprintf("the device plugin's config %s has other content than the fleet's", key)
	case !slices.Equal(sharesOf(got.Devices), sharesOf(a.outcome.Devices)):
		return "the device plugin's default config would not share the GPUs as the fleet says"
	}
	return ""
}
