package plan

import (
	"cmp"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// markLost has the node skipped if it has lost a GPU. One that is under way must
// go on. One that still counts the GPU may be named, to restart its advertiser,
// if nothing else changes or it advertises nothing at all.
func (p *planner) markLost(a *desired, seen rollout.Observed) {
	a.Advertised = seen.Advertised()
	loss, lost := p.losses[a.Node]
	_, underWay := seen.Node.Annotations[site.AnnotationJournal]
	restarts := p.opts.Named && !loss.Uncounted && (a.Repair || rollout.Within(a.Advertised, site.Advertised{}))
	switch {
	case underWay || lost && restarts:
		a.Lost = ""
	case lost && a.Repair && !loss.Uncounted:
		a.Lost = "it has lost a GPU: " + loss.Evidence.Message + "; name it with --nodes to drain it and restart its advertiser"
	case lost:
		a.Lost = "it has lost a GPU: " + loss.Evidence.Message
	case a.Lost != "":
		a.Lost = "it had lost a GPU when the plan was saved; " + fixReplan
	}
}

// staysAsItIs shows a node that has lost a GPU as it will be left.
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

// lossesSince finds the nodes that have lost a GPU, with a saved plan in place of the fleet.
func lossesSince(f savedFile, observed *allocation.Allocation) map[string]allocation.Loss {
	losses := observed.Unhealthy()
	for _, n := range f.Nodes {
		planned := f.Outcomes[n.Outcome].GPUs
		today := observed.Node(n.Node)
		if today == nil && planned > 0 {
			losses[n.Node] = allocation.Loss{Evidence: diag.Note{Message: "it shows no GPU any more"}, Uncounted: true}
		}
		if today != nil && today.Hardware.GPUs > 0 && today.Hardware.GPUs < planned {
			evidence := diag.Notef(diag.Pos{}, "it has %d of %d GPUs", today.Hardware.GPUs, planned)
			losses[n.Node] = allocation.Loss{Evidence: evidence, Uncounted: true}
		}
	}
	return losses
}
