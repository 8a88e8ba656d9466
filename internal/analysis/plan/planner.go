package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A planner fills in a Plan, whether its aims come from a fleet or from a saved plan.
type planner struct {
	*Plan
	observed *allocation.Allocation
	opts     Options

	nodes   map[string]*site.Node
	pods    map[string][]*corev1.Pod
	claims  map[string]*resourcev1.ResourceClaim
	related *rollout.Related
	losses  map[string]allocation.Loss
	// refused finds a Refusal by its message.
	refused map[string]int
}

// An desired is where a node should be, whether or not it is there.
type desired struct {
	rollout.Target
	outcome *outcome
}

func newPlanner(observed *allocation.Allocation, opts Options) *planner {
	s := observed.Site
	p := &planner{
		observed: observed, opts: opts, refused: map[string]int{}, related: rollout.NewRelated(s.Cluster),
		nodes: map[string]*site.Node{}, pods: map[string][]*corev1.Pod{}, claims: map[string]*resourcev1.ResourceClaim{},
		Plan: &Plan{
			Nodes: []NodePlan{}, Replacements: []Replacement{}, Capacity: []Capacity{}, Renames: []Rename{},
			Stranded: []string{}, StrandedWorkloads: []string{}, Budgets: []BlockingBudget{}, FlagsNeeded: []PodFlag{},
			Findings: diag.Findings{}, Refusals: []Refusal{}, Notes: []string{}, clusterUID: s.Cluster.UID, adoptedAs: s.Cluster.AdoptedAs, evict: opts.Evict,
			filtered: len(opts.Nodes)+len(opts.Pools) > 0,
		},
	}
	for _, n := range s.Nodes {
		p.nodes[n.Name] = n
	}
	for _, pod := range s.Cluster.Pods {
		p.pods[pod.Spec.NodeName] = append(p.pods[pod.Spec.NodeName], pod)
	}
	for _, c := range s.Cluster.Claims {
		p.claims[c.Namespace+"/"+c.Name] = c
	}
	return p
}

func (p *planner) see(name string) rollout.Observed {
	n := p.nodes[name]
	if n == nil {
		return rollout.Observed{}
	}
	o := rollout.Observed{Node: n.Node, Slices: n.Slices, Pods: p.pods[name], Related: p.related}
	for _, pod := range o.Pods {
		for _, claim := range rollout.ClaimNames(pod) {
			if c := p.claims[pod.Namespace+"/"+claim]; c != nil {
				o.Claims = append(o.Claims, c)
			}
		}
	}
	return o
}

// finish plans the nodes that are not at their aims. In end, all are.
func (p *planner) finish(aims []desired, end *allocation.Allocation) {
	chosen := p.opts.filter()
	leftOut := map[string]bool{}
	for _, a := range aims {
		seen := p.see(a.Node)
		causes := causesOf(seen, p.observed.Node(a.Node), a)
		if len(causes) > 0 {
			a.Drain = true
			a.Repair = slices.Equal(causes, []Cause{CauseDevices})
		}
		p.markLost(&a, seen)
		switch {
		case seen.Settled(a.Target):
		case chosen(seen.Node, a.Pool):
			p.Nodes = append(p.Nodes, p.nodePlan(seen, a, causes))
		default:
			leftOut[a.Node] = true
		}
	}
	p.LeftOut = len(leftOut)
	end = p.withLostNodes(end)
	p.measure(overlay(end, p.observed, leftOut))
	p.disturb(end, leftOut)
	p.warnOfGaps()
	p.preflight()
	p.noteDRA()
	p.Findings.Sort()
}

func (p *planner) nodePlan(seen rollout.Observed, a desired, causes []Cause) NodePlan {
	standing := seen.Status(a.Target, p.opts.Options)
	n := NodePlan{
		Name: a.Node, Pool: a.Pool, Drain: a.Drain, Causes: causes, Steps: standing.Steps,
		Before:   p.stateToday(seen, a.Taints),
		After:    NodeState{a.Advertiser, a.outcome.resources(), a.Labels, a.Taints},
		UnderWay: standing.UnderWay, Skipped: standing.Skipped, Why: standing.Why, Failure: standing.Failure,
		Target: a.Target, held: standing.Held, spared: standing.Spared, outcome: a.outcome, seen: seen,
	}
	if a.Lost != "" {
		n.staysAsItIs()
	}
	if !n.Skipped && !standing.Spared && slices.Contains(n.Steps, rollout.Drain) {
		n.drainList = seen.DrainList(a.Target, p.opts.Options)
	}
	if len(n.drainList.FlagsNeeded) > 0 && standing.Refused {
		n.Why = "" // The plan lists all the consent that is missing, not each node's first.
	}
	n.Evicts = podNames(n.drainList.Evict)
	n.Awaits = podNames(n.drainList.Await)
	return n
}

// stateToday counts among the pool's taints those of wanted that the node already has.
func (p *planner) stateToday(seen rollout.Observed, wanted []corev1.Taint) NodeState {
	state := NodeState{
		Advertiser: site.NoAdvertiser, Resources: map[string]int{},
		Labels: ownedLabels(seen.Node), Taints: poolTaints(seen.Node),
	}
	for _, taint := range seen.Node.Spec.Taints {
		same := func(t corev1.Taint) bool { return t.MatchTaint(&taint) }
		if slices.ContainsFunc(wanted, same) && !slices.ContainsFunc(state.Taints, same) {
			state.Taints = append(state.Taints, taint)
		}
	}
	if was := p.observed.Node(seen.Node.Name); was != nil {
		state.Advertiser = was.Advertiser
		state.Resources = offeredToday(was)
	}
	return state
}

func ownedLabels(n *corev1.Node) map[string]string {
	labels := rollout.SteeringLabels(n.Labels)
	if pool, has := n.Labels[site.LabelPool]; has {
		labels[site.LabelPool] = pool
	}
	return labels
}

func poolTaints(n *corev1.Node) []corev1.Taint {
	listed := strings.Split(n.Annotations[site.AnnotationTaints], ",")
	return slices.DeleteFunc(append([]corev1.Taint{}, n.Spec.Taints...), func(t corev1.Taint) bool {
		return !slices.Contains(listed, t.Key+":"+string(t.Effect))
	})
}

func sameTaints(a, b []corev1.Taint) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(t corev1.Taint) bool {
		return !slices.ContainsFunc(b, func(other corev1.Taint) bool { return other.ToString() == t.ToString() })
	})
}

func podNames(pods []*corev1.Pod) []string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = rollout.PodName(pod)
	}
	return names
}
