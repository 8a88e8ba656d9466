package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A Replacement is a pool whose nodes are created with their labels, and are never relabelled.
type Replacement struct {
	Pool string `json:"pool"`
	// Labels and Taints are what the pool's node template needs.
	Labels map[string]string `json:"labels"`
	Taints []corev1.Taint    `json:"taints"`
	// Old are the nodes that lack those labels or taints or have another driver, and Current counts the others.
	Old     []string `json:"old"`
	Current int      `json:"current"`

	// unheld are the current nodes that the operator would empty for its next driver.
	unheld []string
}

func (p *planner) replace(proposed *allocation.Allocation) {
	members := p.members(proposed)
	for _, pool := range proposed.Site.Fleet.Pools {
		if pool.Rollout != site.Replace || len(p.opts.Pools) > 0 && !slices.Contains(p.opts.Pools, pool.Name) {
			continue
		}
		r := Replacement{Pool: pool.Name, Labels: map[string]string{}, Taints: append([]corev1.Taint{}, pool.Taints...), Old: []string{}}
		maps.Copy(r.Labels, pool.Labels)
		if p.holdsDrivers(members[pool.Name], proposed.Site) {
			r.Labels[site.LabelUpgradeSkip] = "true"
		}
		chosen := p.opts.filter()
		for _, n := range members[pool.Name] {
			if !chosen(n.Node, pool.Name) {
				continue
			}
			seen := p.observe(n.Name)
			if !matchesPool(n, pool) || seen.DriverChange() == rollout.DriverReload {
				r.Old = append(r.Old, n.Name)
				continue
			}
			r.Current++
			if seen.UpgradesDriver() && !seen.HeldByOther() && !site.UpgradeHeld(n.Labels) {
				r.unheld = append(r.unheld, n.Name)
			}
		}
		p.Replacements = append(p.Replacements, r)
	}
}

// holdsDrivers reports whether the operator installs the driver on a pool's nodes, or would on the first.
func (p *planner) holdsDrivers(members []*site.Node, proposed *site.Site) bool {
	if len(members) == 0 {
		return proposed.Operator != nil && site.On(proposed.Operator.Driver.Enabled) == site.Yes
	}
	return slices.ContainsFunc(members, func(n *site.Node) bool { return p.operatorInstallsDriver(p.observe(n.Name)) })
}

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

// matchesPool reports whether a node has the pool's labels and taints. It ignores the taints annotation, which only apply writes.
func matchesPool(n *site.Node, pool *site.Pool) bool {
	moved := n.InPool(pool)
	return maps.Equal(ownedLabels(n.Node), ownedLabels(moved.Node)) && slices.Equal(n.Spec.Taints, moved.Spec.Taints)
}

func (p *planner) warnOfAutoscalers(proposed *allocation.Allocation) {
	members := p.members(proposed)
	for _, pool := range proposed.Site.Fleet.Pools {
		if pool.Rollout == site.Replace || plainPool(pool) {
			continue
		}
		if evidence, nodes := p.nodeGroupEvidence(pool, members[pool.Name]); evidence != nil {
			f := warning("autoscaled-in-place", "set rollout: replace, and put the labels that plan then prints into the node template",
				"pool %s is changed in place, and its nodes are made from a template: each new one will serve without the pool's labels until apply runs again", pool.Name)
			f.Pos = pool.Pos
			f.Related = []diag.Note{*evidence}
			p.warn(f, nodes...)
		}
	}
}

// plainPool reports whether a node created without the pool's labels would work just like the pool's other nodes.
func plainPool(pool *site.Pool) bool {
	migConfig := pool.Labels[site.LabelMIGConfig]
	return pool.Advertiser != site.DRA && len(pool.Taints) == 0 && pool.Labels[site.LabelPluginConfig] == "" && (migConfig == "" || migConfig == site.AllDisabled)
}

// nodeGroupEvidence returns evidence that an autoscaler or a cloud creates the pool's nodes, or nil.
func (p *planner) nodeGroupEvidence(pool *site.Pool, members []*site.Node) (evidence *diag.Note, nodes []string) {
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
	for _, t := range p.observed.Site.Scaling.Templates {
		if evidence == nil && len(pool.Selector) > 0 && labels.SelectorFromValidatedSet(pool.Selector).Matches(labels.Set(t.Labels)) {
			evidence = new(diag.Notef(t.Pos, "%s makes nodes that the pool selects", t))
		}
	}
	return evidence, nodes
}
