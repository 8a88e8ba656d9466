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

// A planner fills in a Plan, whether the desired states come from a fleet or from a saved plan.
type planner struct {
	*Plan
	observed *allocation.Allocation
	opts     Options

	nodes   map[string]*site.Node
	pods    map[string][]*corev1.Pod
	claims  map[string]*resourcev1.ResourceClaim
	related *rollout.Related
	losses  map[string]allocation.Loss
	// refused maps a message to its index in Refusals.
	refused map[string]int
}

// desired is the state that a node should be in, whether or not it already is.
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
			Nodes: []NodePlan{}, Replacements: []Replacement{}, Templates: []TemplateChange{}, Capacity: []Capacity{}, Renames: []Rename{},
			Stranded: []string{}, StrandedWorkloads: []string{}, BlockingPDBs: []BlockingPDB{}, FlagsNeeded: []PodFlag{},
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

func (p *planner) observe(name string) rollout.Observed {
	n := p.nodes[name]
	if n == nil {
		return rollout.Observed{}
	}
	o := rollout.Observed{Node: n.Node, Slices: n.ResourceSlices, Pods: p.pods[name], Related: p.related, Now: p.opts.Now}
	o.DaemonSets = p.observed.Site.Cluster.DaemonSets
	if _, underWay := n.Annotations[site.AnnotationJournal]; !underWay {
		o.Installing = p.installing(name)
	}
	for _, pod := range o.Pods {
		for _, claim := range rollout.ClaimNames(pod) {
			if c := p.claims[pod.Namespace+"/"+claim]; c != nil {
				o.Claims = append(o.Claims, c)
			}
		}
	}
	return o
}

// finish plans the nodes that are not in their desired states. end is the prediction once all of them are.
func (p *planner) finish(wanted []desired, end *allocation.Allocation) {
	if p.opts.HoldOnly {
		p.planHolds(wanted)
		return
	}
	chosen := p.opts.filter()
	leftOut := map[string]bool{}
	for _, want := range wanted {
		seen := p.observe(want.Node)
		causes := causesOf(seen, p.observed.Node(want.Node), want)
		if p.drainsForDriver(want, seen) {
			causes = append(causes, CauseDriver)
		}
		if len(causes) > 0 {
			want.Drain = true
			want.Repair = slices.Equal(causes, []Cause{CauseDevices})
		}
		p.markLost(&want, seen)
		if seen.Settled(want.Target) {
			continue
		}
		if chosen(seen.Node, want.Pool) {
			p.Nodes = append(p.Nodes, p.nodePlan(seen, want, causes))
		} else {
			leftOut[want.Node] = true
		}
	}
	p.LeftOut = len(leftOut)
	end = p.withLostNodes(end)
	p.computeCapacity(overlay(end, p.observed, leftOut))
	p.findDisruptions(end, leftOut)
	p.warnOfGaps()
	p.checkDriver(wanted)
	p.preflight()
	p.noteDRA()
	p.noteDrivers(wanted)
	p.Findings.Sort()
}

func (p *planner) nodePlan(seen rollout.Observed, want desired, causes []Cause) NodePlan {
	status := seen.Status(want.Target, p.opts.Options)
	n := NodePlan{
		Name: want.Node, Pool: want.Pool, Drain: want.Drain, Causes: causes, Steps: status.Steps,
		Before:   p.stateToday(seen, want.Taints),
		After:    NodeState{want.Advertiser, want.outcome.resources(), want.Labels, want.Taints},
		UnderWay: status.UnderWay, Skipped: status.Skipped, Why: status.Why, Failure: status.Failure,
		Target: want.Target, cordoned: status.Cordoned, spared: status.LacksDevices, outcome: want.outcome, seen: seen,
	}
	if want.Lost != "" {
		n.staysAsItIs()
	}
	if !n.Skipped && !status.LacksDevices && want.Drain && slices.Contains(n.Steps, rollout.Drain) {
		n.drainList = seen.DrainList(want.Target, p.opts.Options)
	}
	if len(n.drainList.FlagsNeeded) > 0 && status.Refused {
		n.Why = "" // Plan.FlagsNeeded lists every missing flag, and Why would name only the first.
	}
	n.Evicts = podNames(n.drainList.Evict)
	n.Awaits = podNames(n.drainList.Await)
	return n
}

// stateToday returns the node's present state. A wanted taint that the node already has counts as one of the pool's.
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
