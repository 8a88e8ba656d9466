package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A Replacement is a pool whose nodes are created with their labels, and are never relabelled.
type Replacement struct {
	Pool string `json:"pool"`
	// Labels, Taints and StartupTaints are what the pool's node template gets when it is changed.
	Labels        map[string]string `json:"labels"`
	Taints        []corev1.Taint    `json:"taints"`
	StartupTaints []corev1.Taint    `json:"startupTaints"`
	// KeepTemplate is set if nothing shows that the template makes the wrong nodes.
	KeepTemplate bool `json:"keepTemplate"`
	// Old are the nodes that do not get the pool's devices, taints or driver, and Current counts the others.
	Old     []string `json:"old"`
	Current int      `json:"current"`

	// lost are the current nodes that have lost a GPU.
	lost []string
}

// planTemplates plans for the pools whose nodes are made from a template.
func (p *planner) planTemplates(proposed *allocation.Allocation) {
	judge := nodetemplate.NewJudge(proposed, p.observed)
	members := p.members(proposed)
	needs := map[*site.Pool][]nodetemplate.Need{}
	for _, need := range judge.Needs() {
		p.changeTemplate(need)
		for _, pool := range need.Pools {
			needs[pool] = append(needs[pool], need)
		}
	}
	for _, pool := range proposed.Site.Fleet.Pools {
		if pool.Rollout != site.Replace {
			p.warnOfAutoscaler(pool, members[pool.Name], needs[pool])
		} else if p.covers(pool) {
			p.replace(pool, members[pool.Name], needs[pool], judge)
		}
	}
}

func (p *planner) covers(pool *site.Pool) bool {
	return len(p.opts.Pools) == 0 || slices.Contains(p.opts.Pools, pool.Name)
}

// replace adds the Replacement of a pool, which always has a Need.
func (p *planner) replace(pool *site.Pool, members []*site.Node, needs []nodetemplate.Need, judge *nodetemplate.Judge) {
	need := needs[max(slices.IndexFunc(needs, lacksSomething), 0)]
	r := Replacement{
		Pool: pool.Name, Labels: maps.Clone(need.Labels), Old: []string{},
		Taints: append([]corev1.Taint{}, need.Taints...), StartupTaints: append([]corev1.Taint{}, need.StartupTaints...),
	}
	chosen := p.opts.filter()
	anyWrong := false
	for _, n := range members {
		// The controller is yet to label a node that has the startup taint.
		joining := pool.StartupTaint && rollout.HasStartupTaint(n.Node)
		wrong := !joining && !judge.Serves(n)
		anyWrong = anyWrong || wrong
		if !chosen(n.Node, pool.Name) {
			continue
		}
		if wrong || p.observe(n.Name).DriverChange() == rollout.DriverReload {
			r.Old = append(r.Old, n.Name)
			continue
		}
		r.Current++
		if _, lost := p.losses[n.Name]; lost {
			r.lost = append(r.lost, n.Name)
		}
	}
	r.KeepTemplate = !lacksSomething(need)
	if need.Template == nil && len(members) > 0 {
		r.KeepTemplate = !anyWrong
	}
	p.Replacements = append(p.Replacements, r)
}

// matchesPool reports whether a node has the pool's labels and taints. It ignores the taints annotation, which only apply writes.
func matchesPool(n *site.Node, pool *site.Pool) bool {
	moved := n.InPool(pool)
	return maps.Equal(ownedLabels(n.Node), ownedLabels(moved.Node)) && slices.Equal(n.Spec.Taints, moved.Spec.Taints)
}

func lacksSomething(need nodetemplate.Need) bool { return len(need.Lacks) > 0 || need.Conflict != "" }

// members returns each pool's nodes as they are today, sorted by name.
func (p *planner) members(proposed *allocation.Allocation) map[string][]*site.Node {
	members := map[string][]*site.Node{}
	for _, n := range p.observed.Site.Nodes {
		if will := proposed.Node(n.Name); will != nil && will.Pool != nil {
			members[will.Pool.Name] = append(members[will.Pool.Name], n)
		}
	}
	return members
}

// warnOfAutoscaler warns of a pool that is changed in place, and whose new nodes are wrong until then.
func (p *planner) warnOfAutoscaler(pool *site.Pool, members []*site.Node, needs []nodetemplate.Need) {
	allRight := len(needs) > 0 && !slices.ContainsFunc(needs, lacksSomething)
	if pool.StartupTaint || allRight || len(needs) == 0 && plainPool(pool) {
		return
	}
	evidence, nodes := nodeGroupEvidence(members)
	if i := slices.IndexFunc(needs, func(need nodetemplate.Need) bool { return need.Template != nil }); evidence == nil && i >= 0 {
		t := needs[i].Template
		evidence = new(diag.Notef(t.Pos, "%s makes nodes that the pool selects", t))
	}
	if evidence == nil {
		return
	}
	f := warning("autoscaled-in-place", "set rollout: replace, and put the labels that plan then prints into the node template; or set startupTaint: true and run the controller",
		"pool %s is changed in place, and its nodes are made from a template: each new one will serve without the pool's labels until apply runs again", pool.Name)
	f.Pos = pool.Pos
	f.Related = []diag.Note{*evidence}
	p.warn(f, nodes...)
}

// plainPool reports whether a node created without the pool's labels would work just like the pool's other nodes.
func plainPool(pool *site.Pool) bool {
	migConfig := pool.Labels[site.LabelMIGConfig]
	return pool.Advertiser != site.DRA && len(pool.Taints) == 0 && pool.Labels[site.LabelPluginConfig] == "" && (migConfig == "" || migConfig == site.AllDisabled)
}

// nodeGroupEvidence returns evidence that an autoscaler or a cloud created some of the nodes, or nil.
func nodeGroupEvidence(members []*site.Node) (evidence *diag.Note, nodes []string) {
	for _, n := range members {
		key, group := autoscaler.NodeGroup(n.Labels)
		if key == "" {
			continue
		}
		nodes = append(nodes, n.Name)
		if evidence == nil {
			evidence = new(diag.Notef(n.Pos, "node %s has the label %s=%s", n.Name, key, group))
		}
	}
	return evidence, nodes
}
