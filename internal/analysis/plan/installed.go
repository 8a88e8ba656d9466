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

const fixInstallRender = "install the render that keeps the old config beside the new"

// checkInstalled refuses unless the settings installed today would give each target node
// the same result as the proposal does. That one comparison covers config keys,
// DaemonSets, selectors and tolerations.
func (p *planner) checkInstalled() {
	var wanted []desired
	// A node that is under way must not be drained further for a target that it cannot reach.
	occupied := map[string]*NodePlan{}
	for i, n := range p.Nodes {
		if n.resumes() && len(n.Evicts) > 0 && !n.seen.Labelled(n.Target, site.OwnedLabels()) {
			occupied[n.Name] = &p.Nodes[i]
		}
		onlyPoolLabelChanges := !n.Drain && maps.Equal(n.Target.From, rollout.SteeringLabels(n.Target.Labels)) && sameTaints(n.Before.Taints, n.After.Taints)
		if !n.unmovable && (n.starts() && !onlyPoolLabelChanges || occupied[n.Name] != nil) {
			wanted = append(wanted, desired{n.Target, n.outcome})
		}
	}
	trial, desiredOf := p.predictInstalled(wanted)
	for i, n := range trial.Nodes {
		for _, message := range shortfalls(trial.Site, n, desiredOf[i]) {
			p.refuse(CheckInstalled, message, fixInstallRender, n.Names...)
			for _, name := range n.Names {
				if occupied[name] != nil {
					occupied[name].unmovable = true
				}
			}
		}
		starting := slices.DeleteFunc(slices.Clone(n.Names), func(name string) bool { return occupied[name] != nil })
		if desiredOf[i].Advertiser == site.DRA && len(starting) > 0 {
			p.checkClasses(desiredOf[i].outcome, starting)
		}
	}
}

// predictInstalled predicts the nodes in their desired states under the installed settings. It also returns each group's desired state.
func (p *planner) predictInstalled(wanted []desired) (*allocation.Allocation, []desired) {
	type groupKey struct {
		was     *allocation.Node
		outcome *outcome
		target  string
	}
	s := *p.observed.Site
	s.Groups = nil
	s.Nodes = nil
	groups := map[groupKey]*site.Group{}
	var desiredOf []desired
	for _, want := range wanted {
		pool := &site.Pool{Name: want.Pool, Advertiser: want.Advertiser, Labels: want.Labels, Taints: want.Taints}
		moved := p.nodes[want.Node].InPool(pool)
		was := p.observed.Node(want.Node)
		s.Nodes = append(s.Nodes, moved)
		key := groupKey{was, want.outcome, fmt.Sprint(want.Labels, want.Taints, want.Drain)}
		if groups[key] == nil {
			groups[key] = trialGroup(moved, was, want)
			groups[key].Pool = pool
			s.Groups = append(s.Groups, groups[key])
			desiredOf = append(desiredOf, want)
		}
		groups[key].Names = append(groups[key].Names, want.Node)
	}
	return allocation.Predict(&s), desiredOf
}

func trialGroup(moved *site.Node, was *allocation.Node, want desired) *site.Group {
	g := &site.Group{Seen: moved, Labels: maps.Clone(moved.Labels), Taints: slices.DeleteFunc(slices.Clone(moved.Spec.Taints), autoscaler.IsTransient)}
	if was != nil {
		g.Hardware = was.Hardware
		// A drain restarts the advertiser, whose new pod must then tolerate the node's taints.
		if !want.Drain {
			g.Advertised = was.Advertised
		}
	}
	key := want.Labels[site.LabelMIGConfig]
	if key != want.From[site.LabelMIGConfig] {
		delete(g.Labels, site.LabelMIGState)
	}
	g.Hardware.GPUs = want.outcome.GPUs
	if g.Hardware.Model == nil {
		g.Hardware.Model = gpu.ByID(want.outcome.Model)
		_, g.Hardware.Product = gpu.ByProduct(want.outcome.Product)
		g.Hardware.Product.Name = want.outcome.Product
	}
	if key == "" && len(want.outcome.Geometry) > 0 {
		g.Hardware.Geometry = want.outcome.Geometry[0]
		g.Hardware.GeometryKnown = true
	}
	return g
}

// shortfalls says how a node's prediction differs from its desired state, and names the causes if they are known.
func shortfalls(s *site.Site, n *allocation.Node, want desired) []string {
	var found []string
	running := advertisersOf(n)
	switch {
	case want.Advertiser == site.DRA && s.DRA == nil:
		found = append(found, "the cluster has no DRA driver")
	case len(running) > 1:
		found = append(found, "as installed, two advertisers would run: "+strings.Join(running, " and "))
	case n.Advertiser != want.Advertiser:
		found = append(found, fmt.Sprintf("as installed, the advertiser would be %s, not %s", n.Advertiser, want.Advertiser))
	}
	difference := differenceOf(n, want)
	if difference == "" {
		return found
	}
	for _, o := range n.Obstacles {
		found = append(found, o.Detail)
	}
	if len(found) == 0 {
		found = append(found, "as installed, "+difference)
	}
	return found
}

func differenceOf(n *allocation.Node, want desired) string {
	got := outcomeOf(n)
	key := want.Labels[site.LabelPluginConfig]
	refused := slices.ContainsFunc(n.Obstacles, func(o allocation.Obstacle) bool {
		return o.Cause == allocation.MIGConfigMissing || o.Cause == allocation.MIGConfigNotApplied
	})
	switch {
	case want.Advertiser == site.External:
		return ""
	case refused || got.Geometry != nil && !sameGeometry(got.Geometry, want.outcome.Geometry):
		return fmt.Sprintf("MIG config %s would not partition the GPUs as the fleet says", want.Labels[site.LabelMIGConfig])
	case key != "" && n.Config == nil:
		return fmt.Sprintf("the device plugin has no config %s", key)
	case !got.Predicted:
		return "what the nodes would advertise cannot be derived from the input"
	case !rollout.SameAdvertised(n.Expected(), want.Devices):
		return fmt.Sprintf("the nodes would advertise %s, not %s", rollout.Describe(n.Expected()), rollout.Describe(want.Devices))
	case key != "" && got.Config != want.outcome.Config:
		return fmt.Sprintf("the device plugin's config %s has other content than the fleet's", key)
	case !slices.Equal(describeSharing(got.Devices), describeSharing(want.outcome.Devices)):
		return "the device plugin's default config would not share the GPUs as the fleet says"
	}
	return ""
}
