package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A State says in a word how a cluster stands to its fleet.
type State string

// The states of a cluster.
const (
	Matches    State = "matches"
	RollingOut State = "rolling-out"
	Differs    State = "differs"
	// Unknown is for a cluster that could not be read, or of which too little could be.
	Unknown State = "unknown"
)

// The kinds of Drift that are about nodes.
const (
	// KindNode is a node that is not as its pool says, and KindUnhealthy one that only lacks some of its devices.
	KindNode      change.Kind = "node"
	KindUnhealthy change.Kind = "unhealthy"
	KindUnderWay  change.Kind = "under-way"
	// KindMembership is a GPU node in no pool, or a pool's node that the cluster lacks.
	KindMembership change.Kind = "membership"
	// KindTemplate is a NodePool or node group that would make the wrong nodes.
	KindTemplate change.Kind = "template"
)

// A Status sums up the Plan of one cluster. Its JSON form is part of the command line's contract, and no list in it is null.
type Status struct {
	Name        string  `json:"name"`
	Matches     bool    `json:"matches"`
	State       State   `json:"state"`
	Differences []Drift `json:"differences"`
	// Pruned is what only render --narrow removes. It is no difference.
	Pruned []change.Difference `json:"pruned"`
	Gaps   []change.Gap        `json:"notCompared"`
	// Error says why the cluster could not be compared at all.
	Error string `json:"error,omitempty"`
}

// A Drift is one way in which a cluster is not as its fleet says. Before is the cluster's, and After the fleet's.
type Drift struct {
	change.Difference
	Message string   `json:"message"`
	Nodes   []string `json:"nodes"`
}

// Unread returns the Status of a cluster that could not be compared.
func Unread(name, why string) Status {
	return Status{Name: name, State: Unknown, Error: why, Differences: []Drift{}, Pruned: []change.Difference{}, Gaps: []change.Gap{}}
}

// membershipRules find what a plan leaves out because apply can do nothing about it.
var membershipRules = []string{"node-in-no-pool", "pool-node-missing"}

// Status sums up an unfiltered plan.
func (p *Plan) Status() Status {
	s := Status{Name: p.Cluster, Differences: p.NodeDrift(), Pruned: p.Pruned, Gaps: p.Gaps}
	for _, f := range p.Findings {
		if slices.Contains(membershipRules, f.Rule) && len(f.Nodes) > 0 {
			s.Differences = append(s.Differences, Drift{Difference: change.Difference{Kind: KindMembership}, Message: f.Message, Nodes: f.Nodes})
		}
		if f.Rule == ruleDriverOutdated {
			s.Differences = append(s.Differences, Drift{Difference: change.Difference{Kind: KindNode}, Message: f.Message, Nodes: f.Nodes})
		}
	}
	for _, d := range p.Differences {
		s.Differences = append(s.Differences, Drift{Difference: d, Message: d.Sentence(), Nodes: []string{}})
	}
	// The values may be installed while the operator has not acted on them.
	if i := slices.IndexFunc(p.Refusals, func(r Refusal) bool { return r.Check == CheckInstalled }); i >= 0 && len(s.Differences) == 0 {
		s.Differences = append(s.Differences, Drift{Difference: change.Difference{Kind: KindNode}, Message: p.Refusals[i].Message, Nodes: p.Refusals[i].Nodes})
	}
	switch {
	case slices.ContainsFunc(s.Differences, func(d Drift) bool { return d.Kind == KindUnderWay }):
		s.State = RollingOut
	case len(s.Differences) > 0:
		s.State = Differs
	case p.Incomplete():
		s.State = Unknown
	default:
		s.State = Matches
		s.Matches = true
	}
	return s
}

// NodeDrift returns the nodes that are not as the fleet says, grouped by how they differ, and then the templates. The Name of each is their pool's.
func (p *Plan) NodeDrift() []Drift {
	all := p.driftGroups()
	for i, d := range all {
		all[i].Nodes = sortedSet(d.Nodes)
		all[i].Message = fmt.Sprintf("%s %s: %s", diag.Count(len(d.Nodes), "node"), d.Message, diag.List(all[i].Nodes))
	}
	for _, t := range p.Templates {
		all = append(all, Drift{Difference: change.Difference{Kind: KindTemplate, Name: t.Pools[0]}, Message: t.sentence(), Nodes: []string{}})
	}
	return all
}

// driftGroups is NodeDrift with messages that name no node.
func (p *Plan) driftGroups() []Drift {
	all := []Drift{}
	index := map[string]int{}
	add := func(kind change.Kind, pool, how string, nodes ...string) {
		i, seen := index[pool+" "+how]
		if !seen {
			i = len(all)
			index[pool+" "+how] = i
			all = append(all, Drift{Difference: change.Difference{Kind: kind, Name: pool}, Message: how})
		}
		all[i].Nodes = append(all[i].Nodes, nodes...)
	}
	for _, n := range p.Nodes {
		kind, how := n.drift()
		add(kind, n.Pool, how, n.Name)
	}
	for _, r := range p.Replacements {
		if len(r.Old) > 0 {
			add(KindNode, r.Pool, "made from an older template than pool "+r.Pool+" needs", r.Old...)
		}
		if len(r.lost) > 0 {
			add(KindUnhealthy, r.Pool, "with a lost GPU", r.lost...)
		}
	}
	return all
}

// drift says how a node differs, in words that follow "2 nodes".
func (n NodePlan) drift() (kind change.Kind, how string) {
	has := func(c Cause) bool { return slices.Contains(n.Causes, c) }
	today := n.Before.Labels[site.LabelPool]
	switch {
	case n.Failure != nil:
		return KindNode, fmt.Sprintf("failed at the step %s, with %q", n.Failure.Step, n.Failure.Reason)
	case n.UnderWay:
		return KindUnderWay, "under way to " + cmp.Or(poolText(n.Pool), "no pool")
	case n.Target.Lost != "" && rollout.HasStartupTaint(n.seen.Node):
		return KindUnhealthy, "under the startup taint, without the GPUs of pool " + n.Pool
	case n.Target.Lost != "":
		return KindUnhealthy, "with a lost GPU"
	case n.Pool != "" && rollout.HasStartupTaint(n.seen.Node):
		return KindNode, "waiting under the startup taint, which the controller or apply removes"
	case n.Pool == "":
		return KindNode, "still in " + cmp.Or(poolText(today), "a pool") + ", which the fleet does not say"
	case today != n.Pool:
		return KindNode, "not yet in pool " + n.Pool
	case has(CauseAdvertiser):
		return KindNode, fmt.Sprintf("with the advertiser %s, where pool %s has %s", n.Before.Advertiser, n.Pool, n.After.Advertiser)
	case has(CauseGeometry), has(CauseUnknownGeometry):
		return KindNode, fmt.Sprintf("not partitioned as pool %s says (MIG config %s)", n.Pool, cmp.Or(n.Before.Labels[site.LabelMIGConfig], "unset"))
	case has(CauseSharing):
		return KindNode, "not shared as pool " + n.Pool + " says"
	case !sameTaints(n.Before.Taints, n.After.Taints):
		return KindNode, "not tainted as pool " + n.Pool + " says"
	case !maps.Equal(n.Before.Labels, n.After.Labels):
		return KindNode, "not labelled as pool " + n.Pool + " says"
	case has(CauseDriver) || slices.Contains(n.Steps, rollout.Driver):
		return KindNode, "waiting for apply to update the driver pod"
	case slices.Equal(n.Steps, []rollout.Step{rollout.Hold}):
		return KindNode, "not held against the operator's driver upgrades (" + site.LabelUpgradeSkip + ")"
	case has(CauseDevices):
		return KindUnhealthy, "not advertising the devices of pool " + n.Pool
	}
	return KindNode, "not marked as apply leaves a node of pool " + n.Pool
}

func poolText(name string) string {
	if name == "" {
		return ""
	}
	return "pool " + name
}
