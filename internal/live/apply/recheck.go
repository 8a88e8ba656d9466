package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
)

// A Recheck finds the nodes that joined or came to need a change after a rollout was planned. It keeps the fleet as it
// was first read, since the checkout may change, and keeps little of the cluster.
type Recheck struct {
	connection *kube.Cluster
	// fleet is nil for a saved plan.
	fleet        *fleet.Cluster
	measurements snapshot.Measurements
	options      plan.Options
	// known are the plan's nodes or, for a saved plan, all GPU nodes.
	known sets.Set[types.UID]
	// turns are the known nodes that were planned with a turn for their driver.
	turns sets.Set[types.UID]
}

// NewRecheck returns the Recheck of a plan for a cluster that was read live.
func NewRecheck(c *engine.Cluster, plan *plan.Plan, options plan.Options) *Recheck {
	r := &Recheck{
		connection: c.Connection, fleet: c.Fleet, measurements: c.Documents.Measurements, options: options,
		known: sets.New[types.UID](), turns: sets.New[types.UID](),
	}
	for _, n := range plan.Nodes {
		r.known.Insert(n.Target.UID)
		if n.Target.Turn != rollout.NoTurn {
			r.turns.Insert(n.Target.UID)
		}
	}
	if c.Fleet == nil {
		for _, n := range gpuNodesOf(c.Result) {
			r.known.Insert(n.UID)
		}
	}
	return r
}

// Run reads the cluster again. late are the nodes that need a change and were not in the plan. Without a fleet it
// cannot tell which nodes need a change, so it returns all new GPU nodes as unplanned.
func (r *Recheck) Run(ctx context.Context) (late, unplanned []string, err error) {
	in := analysis.Input{Fleet: r.fleet, Documents: &manifest.Input{}}
	if r.fleet != nil {
		in.Name = r.fleet.Name
	}
	in.Documents.AddMeasurements(r.measurements)
	if _, err := engine.ReadLive(ctx, r.connection, in.Documents); err != nil {
		return nil, nil, err
	}
	c, err := analysis.Predict(in)
	if err != nil {
		return nil, nil, err
	}
	if c.Observed == nil || len(c.Observed.Site.Nodes) == 0 {
		return nil, nil, nil
	}
	if r.fleet != nil {
		late, err = r.lateNodes(c)
		return late, nil, err
	}
	for _, n := range gpuNodesOf(c) {
		if !r.known.Has(n.UID) {
			unplanned = append(unplanned, n.Name)
		}
	}
	return nil, unplanned, nil
}

// lateNodes applies --nodes and --pool after planning, because a node or pool that they name may be gone by now.
func (r *Recheck) lateNodes(c *analysis.Result) ([]string, error) {
	plan, err := plan.New(c.Observed, c.Proposed, nil, plan.Options{Options: r.options.Options})
	if err != nil {
		return nil, err
	}
	names := r.options.Nodes
	pools := r.options.Pools
	var late []string
	for _, n := range plan.Nodes {
		named := len(names) == 0 || slices.Contains(names, n.Name)
		pooled := len(pools) == 0 || slices.Contains(pools, n.Pool) || slices.Contains(pools, n.Before.Labels[site.LabelPool])
		newTurn := slices.Contains(n.Steps, rollout.Driver) && !r.turns.Has(n.Target.UID)
		if named && pooled && !n.Skipped && (newTurn || !r.known.Has(n.Target.UID)) {
			late = append(late, n.Name)
		}
	}
	return late, nil
}

func gpuNodesOf(c *analysis.Result) []*site.Node {
	return slices.DeleteFunc(slices.Clone(c.Observed.Site.Nodes), func(n *site.Node) bool { return !n.HasGPU() })
}
