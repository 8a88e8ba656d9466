package fleet

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// AddInUse keeps what the cluster's nodes and node templates use. A node in
// mid-change may have to be put back, so earlier gives, by node, the labels
// that it had: it counts both as it is and as it was.
func (k *Keep) AddInUse(c *Cluster, observed *allocation.Allocation, earlier map[string]map[string]string) {
	s := *observed.Site
	s.Groups = append(formerSelves(observed, earlier), c.unborn(&s)...)
	for _, n := range slices.Concat(observed.Nodes, allocation.Predict(&s).Nodes) {
		if n.Seen != nil {
			k.addNode(&s, n)
		}
	}
	for _, n := range s.Nodes {
		k.managed = k.managed || n.Labels[site.LabelPool] != "" || n.Labels[site.LabelDRA] != "" || n.Annotations[site.AnnotationJournal] != ""
	}
}

// AddLasting keeps what is part of the end state. Nothing moves a node that no
// pool of c claims and none ever had, so the configs that it names stay, and so
// does the DRA driver's selector for it. A DRA driver with a selector of its own
// stays in any case, since the fleet's values must replace that.
func (k *Keep) AddLasting(c *Cluster, observed *allocation.Allocation) {
	s := observed.Site
	named := map[string]bool{}
	for _, p := range c.Pools {
		for _, name := range p.Nodes {
			named[name] = true
		}
	}
	for _, seen := range s.Nodes {
		n := observed.Node(seen.Name)
		if n == nil {
			continue
		}
		outside := !named[seen.Name] && !c.selects(seen.Labels) && seen.OutOfPools() == seen
		if outside {
			k.addConfigs(s, n)
		}
		if s.DRA != nil && n.Advertises(site.DRA) == site.Yes && n.Labels[site.LabelDRA] == "" {
			k.addDRA(s, outside)
		}
	}
}

func (c *Cluster) selects(nodeLabels map[string]string) bool {
	return c.firstPool(func(p *Pool) bool {
		return len(p.Selector) > 0 && labels.SelectorFromValidatedSet(p.Selector).Matches(labels.Set(nodeLabels))
	}) != nil
}

// formerSelves returns the nodes in mid-change with their earlier labels.
func formerSelves(observed *allocation.Allocation, earlier map[string]map[string]string) []*site.Group {
	var groups []*site.Group
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if n := observed.Node(name); n != nil {
			g := *n.Group
			g.Labels = maps.Clone(g.Labels)
			maps.DeleteFunc(g.Labels, func(key, _ string) bool { return key != site.LabelPool && slices.Contains(site.OwnedLabels(), key) })
			maps.Copy(g.Labels, earlier[name])
			groups = append(groups, &g)
		}
	}
	return groups
}

// unborn returns a nameless group for each template that makes GPU nodes, which
// is told by its labels, by its nodes, or by a pool that selects them.
func (c *Cluster) unborn(s *site.Site) []*site.Group {
	var groups []*site.Group
	for _, t := range s.Cluster.NodeTemplates {
		created := labels.Merge(t.Labels, labels.Set{autoscaler.LabelNodePool: t.Name})
		marked := slices.ContainsFunc(slices.Collect(maps.Keys(created)), func(key string) bool {
			return strings.Contains(key, "nvidia") || slices.Contains(site.OwnedLabels(), key)
		})
		if marked || c.selects(created) || slices.ContainsFunc(s.Nodes, func(n *site.Node) bool { return n.Labels[autoscaler.LabelNodePool] == t.Name && n.HasGPU() }) {
			created[site.LabelGPUPresent] = "true"
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: created}}
			groups = append(groups, &site.Group{Seen: &site.Node{Node: node, Pos: t.Pos}, Labels: created})
		}
	}
	return groups
}

func (k *Keep) addNode(s *site.Site, n *allocation.Node) {
	k.addConfigs(s, n)
	if p := n.Plugin(); p != nil && p.Runner == site.ByOperator {
		k.addPluginNode(n)
	} else if value, _ := n.Label(site.LabelDeployPlugin); value == "true" && n.Advertiser != site.NoAdvertiser && pluginIsOff(s) {
		k.plugin = site.No // nothing else keeps it off this node
	}
	if s.Operator != nil {
		k.operandTaints = append(k.operandTaints, tolerated(s.Operator.Operands, n)...)
	}
	for _, worker := range s.Discovery {
		k.discoveryTaints = append(k.discoveryTaints, tolerated(worker.Placement, n)...)
	}
	if s.DRA == nil || n.Advertises(site.DRA) != site.Yes {
		return
	}
	k.addDRA(s, n.Labels[site.LabelDRA] != "true")
	k.draTaints = append(k.draTaints, tolerated(s.DRA.Placement, n)...)
	for _, class := range s.DeviceClasses {
		// A template does not say which GPUs its nodes will have.
		if len(n.Devices) == 0 || slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return slices.Contains(d.DeviceClasses, class.Name) }) {
			k.addClass(class)
		}
	}
}

func pluginIsOff(s *site.Site) bool {
	return s.Operator != nil && !slices.ContainsFunc(s.Plugins, func(p *site.Plugin) bool { return p.Runner == site.ByOperator && site.On(p.Enabled) != site.No })
}

func (k *Keep) addPluginNode(n *allocation.Node) {
	k.plugin = site.Yes
	// A node in a pool has no label where it shares nothing, and would else hold any default for ever.
	if n.Config != nil && n.Labels[site.LabelPluginConfig] == "" && (n.Labels[site.LabelPool] == "" || n.Config.Sharing != nil) {
		k.pluginDefault = n.Config.Key
		k.forDefault = needed
		k.addPluginConfig(n.Config, needed)
	}
	layout := n.Labels[site.LabelMIGConfig]
	sliced := slices.ContainsFunc(n.GPUs, func(c allocation.GPU) bool { return c.Geometry != nil || !c.Known }) ||
		len(n.GPUs) == 0 && layout != "" && layout != site.AllDisabled
	if sliced && n.Strategy.Known {
		k.strategy = n.Strategy.Value
		k.forSlices = needed
	}
}

// tolerated returns the node's taints that a DaemonSet gets past today.
func tolerated(p site.Placement, n *allocation.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(n.Taints), func(t corev1.Taint) bool { return len(p.Untolerated([]corev1.Taint{t})) > 0 })
}

// addConfigs keeps the configs that a node's labels name.
func (k *Keep) addConfigs(s *site.Site, n *allocation.Node) {
	if op := s.Operator; op != nil {
		k.addLayout(op.MIG, n.Labels[site.LabelMIGConfig], n)
		k.addHandMade(op.MIG.ConfigMap)
	}
	for _, p := range s.Plugins {
		if p.Runner == site.ByOperator {
			k.addPluginConfig(p.Configs[n.Labels[site.LabelPluginConfig]], needed)
			k.addHandMade(p.ConfigMap)
		}
	}
}

func (k *Keep) addHandMade(ref site.ConfigMapRef) {
	if ref.ByHand && !slices.Contains(k.handMade, ref.Name.Value) {
		k.handMade = append(k.handMade, ref.Name.Value)
	}
}
