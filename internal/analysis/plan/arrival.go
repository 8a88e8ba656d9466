package plan

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// An Arrival is the plan for one node that joins.
type Arrival struct {
	rollout.Arrival
	// Refusal is the first preflight that fails for the node, or nil. It blocks no other node.
	Refusal *Refusal
}

// Arrivals returns the plans of the observed nodes that have a pool, as nodes that join. They are
// given their pool's labels whatever its rollout is, since none of them serves yet.
func Arrivals(observed, proposed *allocation.Allocation, opts Options) map[string]*Arrival {
	p := newPlanner(observed, opts)
	p.classes = wantedClasses(proposed.Site)
	arrivals := map[string]*Arrival{}
	outcomes := map[*allocation.Node]*outcome{}
	for _, moved := range proposed.Site.Nodes {
		will := proposed.Node(moved.Name)
		was := observed.Node(moved.Name)
		if will == nil || was == nil || will.Pool == nil {
			continue
		}
		if outcomes[will] == nil {
			outcomes[will] = outcomeOf(will)
		}
		a := &Arrival{Arrival: rollout.Arrival{Target: targetOf(p.nodes[moved.Name], moved, will)}}
		a.MIGRuns = will.MIGConfig != "" && a.Labels[site.LabelMIGConfig] != "" && a.Advertiser != site.External
		if was.Driver.ByOperator == site.Yes && was.Labels[site.LabelDeployDriver] != "pre-installed" {
			a.Hold = rollout.HoldKeep
		}
		arrivals[moved.Name] = a
		p.Nodes = append(p.Nodes, p.arriving(desired{a.Target, outcomes[will]}))
	}
	for i := range p.Nodes {
		p.checkNode(&p.Nodes[i])
	}
	p.checkInstalled()
	p.checkLocks()
	for i, r := range slices.Backward(p.Refusals) {
		for _, name := range r.Nodes {
			arrivals[name].Refusal = &p.Refusals[i]
		}
	}
	return arrivals
}

// arriving returns what the preflights need to know of a node that joins.
func (p *planner) arriving(want desired) NodePlan {
	want.Drain = true // The advertiser has yet to start, as after a drain.
	n := NodePlan{Name: want.Node, Drain: true, Target: want.Target, outcome: want.outcome, seen: p.observe(want.Node)}
	n.Before.Advertiser = want.Advertiser
	return n
}

// A NodeDifference is how one node differs from its fleet.
type NodeDifference struct {
	// Pool is empty for a node that is to leave every pool. How follows "the node is".
	Pool, How string
	// OnlyDevices is set if nothing differs but what the node advertises.
	OnlyDevices bool
}

// DriftByNode is NodeDrift by the name of each node.
func (p *Plan) DriftByNode() map[string]NodeDifference {
	byNode := map[string]NodeDifference{}
	for _, d := range slices.Backward(p.driftGroups()) {
		for _, name := range d.Nodes {
			byNode[name] = NodeDifference{Pool: d.Name, How: d.Message, OnlyDevices: d.Kind == KindUnhealthy}
		}
	}
	return byNode
}
