package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Against is the part of a Plan that only a comparison with an earlier fleet has. Such a plan knows no pod.
type Against struct {
	// Added is set if the earlier fleet lacks the cluster, and Removed if only the earlier fleet has it.
	Added   bool `json:"added"`
	Removed bool `json:"removed"`
	// Pools are the changes to nodes that only a selector names. The Name of each says which nodes it is about.
	Pools []NodePlan `json:"pools"`

	// Before and After have each node and each selector under its name in the plan.
	Before, After *allocation.Allocation `json:"-"`

	unnamed map[string]bool
}

// IsSelector reports whether a name in the plan stands for the nodes of a selector, of which there may be any number.
func (p *Plan) IsSelector(name string) bool { return p.Against != nil && p.Against.unnamed[name] }

// WithPools returns Nodes, followed by the Pools of a comparison with an earlier fleet.
func (p *Plan) WithPools() []NodePlan {
	if p.Against == nil {
		return p.Nodes
	}
	return slices.Concat(p.Nodes, p.Against.Pools)
}

// A member is a node or a selector, with its group in each fleet. A group is nil where no pool has it.
type member struct {
	name      string
	was, will *site.Group
	unnamed   bool
	remark    string
}

// Removal returns the plan for a cluster that only the earlier fleet has.
func Removal(cluster string) *Plan {
	nothing := allocation.Predict(&site.Site{Name: cluster})
	p := newPlanner(nothing, Options{})
	p.Cluster = cluster
	p.Against = &Against{Removed: true, Pools: []NodePlan{}, Before: nothing, After: nothing}
	p.AddInstall(change.NoDiff(), NewRestarts(change.Restarted(nil, nothing), nil, nothing))
	p.Notes = append(p.Notes, "Nothing changes on the cluster: its charts, labels and quotas stay, and gpufleet no longer checks them.")
	return p.Plan
}

// Between returns the plan from an earlier fleet to a later one, with no cluster. earlier is nil for a new cluster.
func Between(earlier, later *site.Site, restarts *change.Restarts, findings diag.Findings, opts Options) *Plan {
	against := &Against{Added: earlier == nil, Pools: []NodePlan{}, unnamed: map[string]bool{}}
	members := pairMembers(earlier, later)
	if opts.FleetInvalid {
		members = nil
	}
	if earlier == nil {
		earlier = later
	}
	against.Before, against.After = predictMembers(earlier, later, members)
	p := newPlanner(against.Before, opts)
	p.Cluster = later.Name
	p.Against = against
	p.Findings = append(p.Findings, findings...)
	before := levels{}
	after := levels{}
	for _, m := range members {
		against.unnamed[m.name] = m.unnamed
		n := memberPlan(m, against.Before.Node(m.name), against.After.Node(m.name), restarts)
		before.add(n.takes, 1)
		after.add(n.gives, 1)
		if n.keepsTemplate(m) {
			p.noteKeptTemplate(n.Pool)
			continue
		}
		if len(n.Steps) == 0 {
			continue
		}
		if m.unnamed || n.Replaced {
			against.Pools = append(against.Pools, n)
		} else {
			p.Nodes = append(p.Nodes, n)
		}
	}
	p.totalCapacity(before, after, later.Fleet.Classes)
	p.findRenames(against.After)
	p.noteAssumptions(members)
	p.noteDRA()
	return p.Plan
}

func (p *planner) totalCapacity(before, after levels, classes []site.Class) {
	lowest := p.order(before, after)
	either := maps.Clone(before)
	either.add(after, 1)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		c := Capacity{Resource: name, Classes: []string{}, Before: before[name], Lowest: min(lowest[name], after[name]), After: after[name]}
		for _, class := range classes {
			if class.Resource == name {
				c.Classes = append(c.Classes, class.Name)
			}
		}
		p.Capacity = append(p.Capacity, c)
	}
}

func (p *planner) noteAssumptions(members []member) {
	if slices.ContainsFunc(members, func(m member) bool { return m.was == nil }) {
		p.Notes = append(p.Notes, "A node that was in no pool is taken to have whole GPUs, as the operator sets it up.")
	}
	selects := slices.ContainsFunc(members, func(m member) bool { return m.unnamed })
	if selects && slices.ContainsFunc(members, func(m member) bool { return m.will == nil }) {
		p.Notes = append(p.Notes, "A node that leaves its pool may match the selector of another, which only the cluster can show.")
	}
	sizeUnknown := func(g *site.Group) bool { return g != nil && len(g.Pool.Nodes) > 0 && len(g.Pool.GPUs) > 1 }
	if slices.ContainsFunc(members, func(m member) bool { return sizeUnknown(m.was) || sizeUnknown(m.will) }) && p.HasChanges() {
		p.Notes = append(p.Notes, "A node of a pool with several GPU counts is shown with the most, and capacity leaves it out.")
	}
	if selects && len(p.Capacity) > 0 && p.HasChanges() {
		p.Notes = append(p.Notes, "Capacity counts only the nodes that pools name.")
	}
}

// membersOf returns each pool's group by the name of each of its nodes, or by its selector.
// The largest node stands for a pool with several GPU counts, since it has every kind of device.
func membersOf(s *site.Site) map[string]*site.Group {
	groups := map[string]*site.Group{}
	if s == nil {
		return groups
	}
	for _, g := range s.Groups {
		for _, name := range g.Names {
			groups[name] = g
		}
		if g.Pool == nil || g.Hardware.GPUs != g.Pool.GPUs.Most() {
			continue
		}
		if len(g.Pool.Selector) > 0 {
			groups["nodes with "+labels.Set(g.Pool.Selector).String()] = g
		} else if len(g.Pool.GPUs) > 1 {
			for _, name := range g.Pool.Nodes {
				groups[name] = g
			}
		}
	}
	return groups
}

// pairMembers matches nodes by name, and selectors by their labels. What is then left
// of a pool that chooses its nodes in a new way is taken to be the same nodes.
func pairMembers(earlier, later *site.Site) []member {
	was := membersOf(earlier)
	will := membersOf(later)
	onlyIn := func(own, other map[string]*site.Group) map[string][]string {
		byPool := map[string][]string{}
		for _, name := range slices.Sorted(maps.Keys(own)) {
			if other[name] == nil {
				byPool[own[name].Pool.Name] = append(byPool[own[name].Pool.Name], name)
			}
		}
		return byPool
	}
	leaving := onlyIn(was, will)
	joining := onlyIn(will, was)
	var members []member
	for _, pool := range slices.Sorted(maps.Keys(joining)) {
		left := leaving[pool]
		if len(left) == 0 {
			continue
		}
		m := member{name: "nodes of pool " + pool, was: was[left[0]], will: will[joining[pool][0]], unnamed: true}
		if len(m.was.Pool.Selector)+len(m.will.Pool.Selector) == 0 {
			continue
		}
		m.remark = fmt.Sprintf("it had %s, and will have %s: only the cluster can show which nodes join or leave", diag.List(left), diag.List(joining[pool]))
		members = append(members, m)
		for _, name := range slices.Concat(left, joining[pool]) {
			delete(was, name)
			delete(will, name)
		}
	}
	either := maps.Clone(was)
	maps.Copy(either, will)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		members = append(members, member{name: name, was: was[name], will: will[name], unnamed: len(either[name].Pool.Selector) > 0})
	}
	return members
}

// predictMembers predicts every member under each fleet's settings.
func predictMembers(earlier, later *site.Site, members []member) (before, after *allocation.Allocation) {
	type pair struct{ was, will *site.Group }
	first := *earlier
	second := *later
	first.Groups = nil
	second.Groups = nil
	index := map[pair]int{}
	for _, m := range members {
		i, seen := index[pair{m.was, m.will}]
		if !seen {
			i = len(first.Groups)
			index[pair{m.was, m.will}] = i
			first.Groups = append(first.Groups, groupOr(m.was, m.will))
			second.Groups = append(second.Groups, groupOr(m.will, m.was))
		}
		first.Groups[i].Names = append(first.Groups[i].Names, m.name)
		second.Groups[i].Names = first.Groups[i].Names
	}
	return allocation.Predict(&first), allocation.Predict(&second)
}

// groupOr returns a copy of g without its names. If g is nil, it returns the machines of other as they are outside every pool.
func groupOr(g, other *site.Group) *site.Group {
	if g != nil {
		copied := *g
		copied.Names = nil
		return &copied
	}
	pool := *other.Pool
	pool.Name = ""
	pool.Taints = nil
	pool.StartupTaint = false
	pool.Rollout = site.InPlace
	pool.Labels = map[string]string{}
	if pool.Advertiser != site.External {
		pool.Advertiser = site.DevicePlugin
		pool.Labels[site.LabelDeployPlugin] = "true"
	}
	if other.Pool.Labels[site.LabelMIGConfig] != "" {
		pool.Labels[site.LabelMIGConfig] = site.AllDisabled
	}
	return &site.Group{Pool: &pool, Hardware: other.Hardware, Labels: labels.Merge(pool.Selector, pool.Labels)}
}

// memberPlan returns a member's change, which has no Steps if there is none.
func memberPlan(m member, was, will *allocation.Node, restarts *change.Restarts) NodePlan {
	old := outcomeOf(was)
	n := NodePlan{
		Name: m.name, Pool: will.Pool.Name, Causes: []Cause{}, Evicts: []string{}, Awaits: []string{}, Why: m.remark,
		outcome: outcomeOf(will), seen: rollout.Observed{Node: &corev1.Node{}}, Target: rollout.Target{Advertiser: will.Advertiser},
	}
	n.Before = NodeState{was.Advertiser, old.resources(), was.Pool.Labels, append([]corev1.Taint{}, was.Pool.Taints...)}
	n.After = NodeState{will.Advertiser, n.outcome.resources(), will.Pool.Labels, append([]corev1.Taint{}, will.Pool.Taints...)}
	counted := !m.unnamed && len(was.Pool.GPUs) == 1 && len(will.Pool.GPUs) == 1
	if counted && m.was != nil {
		n.takes = n.Before.Resources
	}
	if counted && m.will != nil {
		n.gives = n.After.Resources
	}
	n.Causes = causesBetween(n.Before, n.After, old, n.outcome)
	n.Drain = len(n.Causes) > 0
	relabelled := !maps.Equal(n.Before.Labels, n.After.Labels) || !sameTaints(n.Before.Taints, n.After.Taints)
	rebuilt := old.Model != n.outcome.Model || !slices.Equal(was.Pool.GPUs, will.Pool.GPUs)
	regated := will.Pool.Rollout == site.Replace && was.Pool.StartupTaint != will.Pool.StartupTaint
	switch {
	case n.Drain:
		n.Steps = rollout.DrainSteps()
	case relabelled || rebuilt || regated || m.remark != "":
		n.Steps = []rollout.Step{rollout.Relabel}
	}
	n.Replaced = will.Pool.Rollout == site.Replace && len(n.Steps) > 0
	n.addTurn(m, restarts)
	return n
}

// keepsTemplate reports whether a pool that is replaced changes only in gpufleet's labels, or allows more sizes. Its nodes are then right as they are.
func (n NodePlan) keepsTemplate(m member) bool {
	if !n.Replaced || n.Drain || m.remark != "" || !sameTaints(n.Before.Taints, n.After.Taints) {
		return false
	}
	if m.was == nil {
		return !m.will.Pool.StartupTaint
	}
	was := m.was.Pool
	will := m.will.Pool
	dropsSize := slices.ContainsFunc(was.GPUs, func(gpus int) bool { return !will.GPUs.Has(gpus) })
	return was.Model.ID == will.Model.ID && !dropsSize && was.StartupTaint == will.StartupTaint
}

func (p *planner) noteKeptTemplate(pool string) {
	if note := "Pool " + pool + " changes, and its nodes and their template stay as they are."; !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

func causesBetween(before, after NodeState, old, next *outcome) []Cause {
	causes := []Cause{}
	if before.Advertiser != after.Advertiser {
		causes = append(causes, CauseAdvertiser)
	}
	if !slices.Equal(partitions(old), partitions(next)) {
		causes = append(causes, CauseGeometry)
	}
	if !slices.Equal(describeSharing(old.Devices), describeSharing(next.Devices)) {
		causes = append(causes, CauseSharing)
	}
	// A new name for the plugin's devices needs a new pod of the plugin. For DRA it is only a DeviceClass.
	renamed := !slices.Equal(slices.Sorted(maps.Keys(before.Resources)), slices.Sorted(maps.Keys(after.Resources)))
	if len(causes) == 0 && renamed && after.Advertiser == site.DevicePlugin {
		causes = append(causes, CauseDevices)
	}
	evicts := func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectNoExecute && !slices.ContainsFunc(before.Taints, func(had corev1.Taint) bool { return had.ToString() == t.ToString() })
	}
	if slices.ContainsFunc(after.Taints, evicts) {
		causes = append(causes, CauseTaint)
	}
	return causes
}

// partitions describes the GPUs that are in MIG mode, so that another count of whole GPUs is no repartition.
func partitions(o *outcome) []string {
	var all []string
	for i, g := range o.Geometry {
		if g != nil {
			all = append(all, fmt.Sprint(i, g.String()))
		}
	}
	return all
}

// addTurn adds the node's turn with the operator's upgrade controller, if the install outdates its driver pod.
func (n *NodePlan) addTurn(m member, restarts *change.Restarts) {
	d := restarts.Driver(m.name)
	if i := slices.IndexFunc(restarts.Drivers, func(d *change.DriverRestart) bool { return slices.Contains(d.Pools, n.Pool) }); i >= 0 && m.unnamed {
		d = restarts.Drivers[i]
	}
	if d == nil || !d.Effect.Outdates() || !d.Automatic || m.will == nil || m.will.Pool.Rollout == site.Replace {
		return
	}
	reshapes := n.Drain
	if d.Effect == change.DriverLoaded {
		n.Causes = append(n.Causes, CauseDriver)
		n.Drain = true
	}
	n.Steps = slices.DeleteFunc(rollout.CordonSteps(), func(s rollout.Step) bool {
		return s == rollout.Drain && !n.Drain || !reshapes && (s == rollout.Withdraw || s == rollout.Reshape || s == rollout.Advertise)
	})
}
