package plan

import (
	"cmp"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// markLost marks the node to be skipped if it has lost a GPU. A node that is under way must
// continue, unless it is only joining. One that still counts the GPU can be named with --nodes to restart its
// advertiser, if nothing else changes or if it advertises nothing at all.
func (p *planner) markLost(want *desired, seen rollout.Observed) {
	want.Advertised = seen.Advertised()
	loss, lost := p.losses[want.Node]
	_, underWay := seen.Node.Annotations[site.AnnotationJournal]
	restarts := p.opts.Named && !loss.Uncounted && (want.Repair || rollout.Within(want.Advertised, site.Advertised{}))
	switch {
	case loss.Uncounted && rollout.Joins(seen.Node):
		want.Lost = "it keeps the startup taint: " + loss.Evidence.Message
	case underWay || lost && restarts:
		want.Lost = ""
	case lost && want.Repair && !loss.Uncounted:
		want.Lost = "it has lost a GPU: " + loss.Evidence.Message + "; name it with --nodes to drain it and restart its advertiser"
	case lost:
		want.Lost = "it has lost a GPU: " + loss.Evidence.Message
	case want.Lost != "":
		want.Lost = "it had lost a GPU when the plan was saved; " + fixReplan
	}
}

// staysAsItIs shows a node that has lost a GPU as unchanged.
func (n *NodePlan) staysAsItIs() {
	n.Pool = cmp.Or(n.Pool, n.Before.Labels[site.LabelPool])
	n.Drain = false
	n.Causes = []Cause{}
	n.After = n.Before
}

// withLostNodes returns end with the nodes that have lost a GPU as they are today.
func (p *planner) withLostNodes(end *allocation.Allocation) *allocation.Allocation {
	lost := setOf(p.nodesWhere(func(n NodePlan) bool { return n.Target.Lost != "" }))
	if len(lost) == 0 {
		return end
	}
	today := &allocation.Allocation{Site: p.observed.Site}
	for _, n := range p.observed.Nodes {
		today.Nodes = append(today.Nodes, n.AsAdvertised())
	}
	return overlay(end, today, lost)
}

// lossesSince finds the nodes that have lost a GPU, comparing with a saved plan instead of the fleet.
func lossesSince(f savedFile, observed *allocation.Allocation) map[string]allocation.Loss {
	losses := observed.Unhealthy()
	for _, n := range f.Nodes {
		if evidence := allocation.Shortfall(observed.Node(n.Node), f.Outcomes[n.Outcome].GPUs); evidence != "" {
			losses[n.Node] = allocation.Loss{Evidence: diag.Note{Message: evidence}, Uncounted: true}
		}
	}
	return losses
}
