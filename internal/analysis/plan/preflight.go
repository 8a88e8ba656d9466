package plan

import (
	"fmt"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Refusal is one reason why apply would start no node.
type Refusal struct {
	Check   Check  `json:"check"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Nodes are the nodes that cause the refusal. It blocks all other nodes too.
	Nodes []string `json:"nodes"`
}

func (r Refusal) String() string {
	if len(r.Nodes) == 0 {
		return r.Message
	}
	return r.Message + " (" + diag.List(r.Nodes) + ")"
}

// A Check is a kind of preflight.
type Check string

// The preflights that need only the input.
const (
	CheckFindings Check = "findings"
	CheckJournal  Check = "journal"
	CheckTarget   Check = "target"
	// CheckInstalled fails until the render that has both the old and the new config is installed.
	CheckInstalled Check = "installed"
	CheckStranded  Check = "stranded"
	CheckFlags     Check = "consent"
	// CheckNodeGroup fails where a cloud's node group owns a label or taint that would change.
	CheckNodeGroup Check = "node-group"
	// CheckStale is for saved plans only.
	CheckStale Check = "stale"
)

// refuse records a Refusal, or adds the nodes to an existing one with the same message.
func (p *planner) refuse(check Check, message, fix string, nodes ...string) {
	i, has := p.refused[message]
	if !has {
		i = len(p.Refusals)
		p.refused[message] = i
		p.Refusals = append(p.Refusals, Refusal{Check: check, Message: message, Fix: fix})
	}
	p.Refusals[i].Nodes = append(p.Refusals[i].Nodes, nodes...)
}

func (p *planner) preflight() {
	if count := p.Findings.Count(diag.Error); count > 0 {
		p.refuse(CheckFindings, "the proposal has "+diag.Count(count, "error"), "fix what check reports")
	}
	for i := range p.Nodes {
		p.checkNode(&p.Nodes[i])
	}
	if !p.opts.HoldOnly {
		p.checkInstalled()
	}
	p.checkLocks()
	p.checkStranded()
	p.checkFlags()
	for i, r := range p.Refusals {
		p.Refusals[i].Nodes = sortedSet(r.Nodes)
	}
}

func (p *planner) checkNode(n *NodePlan) {
	_, err := rollout.ReadJournal(n.seen.Node)
	switch {
	case n.Skipped:
		return
	case err != nil:
		p.refuse(CheckJournal, err.Error(), "fix these nodes, or leave them out with --nodes or --pool", n.Name)
	case n.onlyHolds():
		return
	case !n.predictable():
		p.refuse(CheckTarget, "what these nodes will advertise cannot be predicted, so their change could not be verified",
			"give them a pool with model and gpus, and a cluster that shows how their GPUs are partitioned", n.Name)
	case n.outcome.GPUs > 0 && len(n.outcome.Devices) == 0:
		p.refuse(CheckTarget, "these nodes would advertise no GPU at all", "put them in a pool, and fix what check reports about them", n.Name)
	default:
		return
	}
	n.unmovable = true
}

// predictable reports whether the node's devices can be predicted. A platform's own plugin
// is assumed to keep doing what it does today, or to start with whole GPUs.
func (n *NodePlan) predictable() bool {
	if n.Target.Advertiser != site.External {
		return n.outcome.Predicted
	}
	return n.Before.Advertiser == site.External || maps.Equal(n.Target.Devices.Plugin, map[string]int{gpu.Resource: n.outcome.GPUs})
}

func (p *planner) checkStranded() {
	stranded := setOf(p.Stranded)
	var pods, nodes []string
	for _, n := range p.Nodes {
		for _, pod := range n.Evicts {
			if n.starts() && stranded[pod] {
				pods = append(pods, pod)
				nodes = append(nodes, n.Name)
			}
		}
	}
	if len(pods) > 0 && !p.opts.AllowStranded {
		p.refuse(CheckStranded, fmt.Sprintf("%s would be stranded: %s", diag.Count(len(pods), "pod"), diag.List(sortedSet(pods))),
			"give them somewhere to go, or pass --allow-stranded", nodes...)
	}
}

func (p *planner) checkFlags() {
	starting := setOf(p.nodesWhere(NodePlan.starts))
	byReason := map[string][]PodFlag{}
	for _, c := range p.FlagsNeeded {
		if starting[c.Node] {
			reason := c.Flag + " " + c.Why
			byReason[reason] = append(byReason[reason], c)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		var pods, nodes []string
		for _, c := range byReason[reason] {
			pods = append(pods, c.Pod)
			nodes = append(nodes, c.Node)
		}
		first := byReason[reason][0]
		p.refuse(CheckFlags, fmt.Sprintf("a pod that %s needs a flag: %s", first.Why, diag.List(sortedSet(pods))),
			"move them yourself, or pass "+first.Flag, nodes...)
	}
}
