// Package nodetemplate says what the template of an autoscaled pool must carry, and whether it has to change.
//
// Karpenter replaces every node of a NodePool whose template gets a new label. So a template has to change
// only if it would make a node with other devices or taints than its pool's, and never for the labels alone.
package nodetemplate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A Need is what one template must carry for the pools whose nodes it makes.
type Need struct {
	// Template is nil if the input lacks it.
	Template *site.NodeTemplate
	// Pools are in the fleet's order. A NodePool with several GPU models has one for each.
	Pools []*site.Pool

	// Labels, Taints and StartupTaints are what a changed template gets. They leave out what the Pools differ on.
	Labels                map[string]string
	Taints, StartupTaints []corev1.Taint

	// Lacks lists what the template must get before it makes the right nodes, as in "label KEY=VALUE". Without
	// a Template it is what one with nothing but the pool's selector would lack.
	Lacks []string
	// Conflict says why no single template can serve all the Pools, or is "".
	Conflict string
}

// File returns where render writes the change, below the cluster's folder.
func (n Need) File() string {
	key, _ := autoscaler.NodeGroup(n.Pools[0].Selector)
	if key == autoscaler.LabelNodePool || n.Template != nil && n.Template.Autoscaler == site.Karpenter {
		return "autoscaler/" + n.Pools[0].Name + ".nodepool.patch"
	}
	return "autoscaler/"
}

// Of returns a Need for each template that makes nodes of the fleet's pools, or that a pool implies. observed may be nil.
func Of(proposed, observed *allocation.Allocation) []Need {
	return NewJudge(proposed, observed).Needs()
}

// Needs implements Of.
func (j *Judge) Needs() []Need {
	s := j.proposed.Site
	if s.Fleet == nil {
		return nil
	}
	var needs []Need
	for _, t := range s.Scaling.Templates {
		if pools := j.poolsOf(t); len(pools) > 0 {
			needs = append(needs, Need{Template: t, Pools: pools})
		}
	}
	for _, p := range s.Fleet.Pools {
		known := slices.ContainsFunc(needs, func(n Need) bool { return slices.Contains(n.Pools, p) })
		if known || !impliesTemplate(p) {
			continue
		}
		if i := slices.IndexFunc(needs, func(n Need) bool { return n.Template == nil && ofOneGroup(n.Pools[0], p) }); i >= 0 {
			needs[i].Pools = append(needs[i].Pools, p)
		} else {
			needs = append(needs, Need{Pools: []*site.Pool{p}})
		}
	}
	for i := range needs {
		j.carry(&needs[i])
		j.compare(&needs[i])
	}
	return needs
}

func impliesTemplate(p *site.Pool) bool {
	key, _ := autoscaler.NodeGroup(p.Selector)
	return key != "" || p.Rollout == site.Replace || p.StartupTaint
}

func ofOneGroup(a, b *site.Pool) bool {
	key, name := autoscaler.NodeGroup(a.Selector)
	return key != "" && b.Selector[key] == name
}

// poolsOf returns the pools that select a node that the template has made, or would.
func (j *Judge) poolsOf(t *site.NodeTemplate) []*site.Pool {
	found := map[*site.Pool]bool{}
	for _, shape := range t.Shapes {
		if shape.HasGPUs == site.No {
			continue
		}
		if p, selects := allocation.PoolOf(j.proposed.Site, t, shape); selects == site.Yes {
			found[p] = true
		}
	}
	for _, name := range t.Nodes {
		if n := j.proposed.Node(name); n != nil && n.Pool != nil && len(n.Pool.Selector) > 0 {
			found[n.Pool] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(j.proposed.Site.Fleet.Pools), func(p *site.Pool) bool { return !found[p] })
}

// carry sets the labels and taints.
func (j *Judge) carry(n *Need) {
	n.Labels = map[string]string{}
	n.Taints = slices.Clone(n.Pools[0].Taints)
	disputed := map[string]bool{}
	for _, p := range n.Pools {
		for key, value := range p.Labels {
			if earlier, has := n.Labels[key]; has && earlier != value {
				disputed[key] = true
			}
			n.Labels[key] = value
		}
		n.Taints = slices.DeleteFunc(n.Taints, func(t corev1.Taint) bool { return !hasTaint(p.Taints, t) })
		if p.StartupTaint {
			n.StartupTaints = []corev1.Taint{autoscaler.StartupTaint}
		}
	}
	maps.DeleteFunc(n.Labels, func(key, _ string) bool { return disputed[key] })
	// A label that only one pool has, such as its plugin config, must not reach the nodes of another.
	if !j.suitsAll(n, n.Labels) {
		maps.DeleteFunc(n.Labels, func(key, value string) bool {
			return slices.ContainsFunc(n.Pools, func(p *site.Pool) bool { return p.Labels[key] != value })
		})
	}
	// The controller sets these. In the template, each new MIG or plugin config would replace every node.
	if !slices.ContainsFunc(n.Pools, func(p *site.Pool) bool { return !p.StartupTaint }) {
		delete(n.Labels, site.LabelMIGConfig)
		delete(n.Labels, site.LabelPluginConfig)
	}
	if slices.ContainsFunc(j.proposed.Nodes, func(g *allocation.Node) bool { return slices.Contains(n.Pools, g.Pool) && getsOperatorDriver(g) }) {
		n.Labels[site.LabelUpgradeSkip] = "true"
	}
}

func getsOperatorDriver(n *allocation.Node) bool {
	return n.Driver.ByOperator == site.Yes && n.Driver.ByHost != site.Yes
}

// compare sets Lacks and Conflict.
func (j *Judge) compare(n *Need) {
	has := j.carried(n)
	if !j.suitsAll(n, has.labels) {
		n.Lacks = labelChanges(has.labels, n.Labels)
		if !j.suitsAll(n, n.Labels) {
			n.Conflict = n.conflict("labels")
		}
	}
	for _, t := range n.Taints {
		if !hasTaint(has.taints, t) {
			n.Lacks = append(n.Lacks, "taint "+t.ToString())
		}
	}
	if slices.ContainsFunc(n.Pools, func(p *site.Pool) bool { return !p.StartupTaint && len(p.Taints) > len(n.Taints) }) {
		n.Conflict = n.conflict("taints")
	}
	// Cluster API's bootstrap config may have the startup taint, and no node that is set up shows it.
	if n.Template != nil && n.Template.Provider == site.ClusterAPI {
		return
	}
	for _, t := range n.StartupTaints {
		if !slices.ContainsFunc(has.taints, func(own corev1.Taint) bool { return own.MatchTaint(&t) }) {
			n.Lacks = append(n.Lacks, "startup taint "+t.ToString())
		}
	}
}

func (n *Need) conflict(what string) string {
	var names []string
	for _, p := range n.Pools {
		names = append(names, p.Name)
	}
	return "the pools " + diag.List(names) + " need different " + what + " on their nodes"
}

// suitsAll reports whether the new nodes of each pool are right if they have those labels. The controller labels those that wait for it.
func (j *Judge) suitsAll(n *Need, labels map[string]string) bool {
	return !slices.ContainsFunc(n.Pools, func(p *site.Pool) bool { return !p.StartupTaint && !j.suitsNew(p, labels) })
}

// marks are the labels of a new node that a pool decides, and all its taints.
type marks struct {
	labels map[string]string
	taints []corev1.Taint
}

// carried returns what the template gives a new node. Where the input leaves that open, one of its nodes shows it.
func (j *Judge) carried(n *Need) marks {
	t := n.Template
	has := marks{labels: map[string]string{}}
	if t == nil {
		return has
	}
	has.taints = slices.Concat(t.Taints, t.StartupTaints)
	example := j.exampleOf(t)
	for _, key := range site.OwnedLabels() {
		chosen := t.AnyLabel || slices.ContainsFunc(t.Requirements, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
		value, truth := autoscaler.Label(t, nil, key)
		switch {
		case truth == site.Yes && value != "":
			has.labels[key] = value
		case example != nil && (chosen || !t.FullyRead):
			has.labels[key] = example.Labels[key]
		case chosen:
			has.labels[key] = n.Labels[key]
		}
	}
	maps.DeleteFunc(has.labels, func(_, value string) bool { return value == "" })
	if example != nil && !t.FullyRead {
		has.taints = append(has.taints, example.Spec.Taints...)
	}
	return has
}

// exampleOf returns the template's newest GPU node that gpufleet has not marked itself, or nil.
func (j *Judge) exampleOf(t *site.NodeTemplate) *site.Node {
	var newest *site.Node
	for _, name := range t.Nodes {
		n := j.today[name]
		if n == nil || !n.HasGPU() || n.Annotations[site.AnnotationTaints] != "" {
			continue
		}
		// A NodePool's labels are all known, so one of gpufleet's that it lacks was written later.
		if t.Autoscaler == site.Karpenter && !t.AnyLabel && n.Labels[site.LabelPool] != "" && !autoscaler.Declares(t, site.LabelPool) {
			continue
		}
		if newest == nil || newest.CreationTimestamp.Before(&n.CreationTimestamp) {
			newest = n
		}
	}
	return newest
}

// labelChanges describes how the labels that steer NVIDIA's components must change.
func labelChanges(has, wanted map[string]string) []string {
	var changes []string
	for _, key := range slices.Sorted(slices.Values(site.OwnedLabels())) {
		// The operator turns the plugin on by itself.
		isDefault := key == site.LabelDeployPlugin && has[key] == "" && wanted[key] == "true"
		if key == site.LabelPool || has[key] == wanted[key] || isDefault {
			continue
		}
		if wanted[key] == "" {
			changes = append(changes, "the removal of label "+key)
		} else {
			changes = append(changes, "label "+key+"="+wanted[key])
		}
	}
	return changes
}

func hasTaint(taints []corev1.Taint, t corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&t) && other.Value == t.Value })
}
