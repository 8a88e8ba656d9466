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
)

// AddInUse keeps the settings that the cluster's nodes and node templates use. A
// node in the middle of a change may have to be rolled back, so it counts both with
// its current labels and with its previous ones, which earlier gives by node name.
func (k *Keep) AddInUse(c *Cluster, observed *allocation.Allocation, earlier map[string]map[string]string) {
	s := *observed.Site
	k.addUserDefault(c, &s)
	k.addStartupTaint(&s)
	s.Groups = append(groupsBeforeChange(observed, earlier), c.templateGroups(&s)...)
	for _, n := range slices.Concat(observed.Nodes, allocation.Predict(&s).Nodes) {
		if n.Seen != nil {
			k.addNode(&s, n)
		}
	}
	for _, n := range s.Nodes {
		if n.Labels[site.LabelPool] != "" || n.Labels[site.LabelDRA] != "" || n.Annotations[site.AnnotationJournal] != "" {
			k.managed = true
		}
	}
}

// AddPermanent keeps the old settings that remain in the end state. gpufleet never changes a node that is in no pool
// of c and never was in a pool, so the configs that its labels name stay, and so does the DRA driver's selector for
// it. A DRA driver with its own selector is kept in any case, since the fleet's values must replace that selector.
func (k *Keep) AddPermanent(c *Cluster, observed *allocation.Allocation) {
	k.AddNames(observed)
	s := observed.Site
	k.AddQuotas(s)
	k.addUserDefault(c, s)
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

// groupsBeforeChange returns a group for each node in the middle of a change, with the node's previous labels.
func groupsBeforeChange(observed *allocation.Allocation, earlier map[string]map[string]string) []*site.Group {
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

// templateGroups returns a group without node names for each node template that creates GPU nodes.
// Such a template is recognised by its labels, by a pool that selects them, or by its existing nodes.
func (c *Cluster) templateGroups(s *site.Site) []*site.Group {
	var groups []*site.Group
	for _, t := range s.Scaling.Templates {
		nodeLabels := maps.Clone(t.Labels)
		hasGPULabel := slices.ContainsFunc(slices.Collect(maps.Keys(nodeLabels)), func(key string) bool {
			return strings.Contains(key, "nvidia") || slices.Contains(site.OwnedLabels(), key)
		})
		isItsGPUNode := func(n *site.Node) bool { return t.Made(n) && n.HasGPU() }
		if hasGPULabel || c.selects(nodeLabels) || slices.ContainsFunc(s.Nodes, isItsGPUNode) {
			nodeLabels[site.LabelGPUPresent] = "true"
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}}
			groups = append(groups, &site.Group{Seen: &site.Node{Node: node, Pos: t.Pos}, Labels: nodeLabels})
		}
	}
	return groups
}

func (k *Keep) addNode(s *site.Site, n *allocation.Node) {
	k.addConfigs(s, n)
	if p := n.Plugin(); p != nil && p.Runner == site.ByOperator {
		k.addPluginNode(n)
	} else if value, _ := n.Label(site.LabelDeployPlugin); value == "true" && n.Advertiser != site.NoAdvertiser && pluginIsOff(s) {
		k.plugin = site.No // Nothing else keeps the plugin off this node.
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
		inClass := func(d allocation.Device) bool { return slices.Contains(d.DeviceClasses, class.Name) }
		// A node template does not say which GPUs its nodes will have, so it keeps every class.
		if len(n.Devices) == 0 || slices.ContainsFunc(n.Devices, inClass) {
			k.addClass(class)
		}
	}
}

func pluginIsOff(s *site.Site) bool {
	mayRun := func(p *site.Plugin) bool { return p.Runner == site.ByOperator && site.On(p.Enabled) != site.No }
	return s.Operator != nil && !slices.ContainsFunc(s.Plugins, mayRun)
}

func (k *Keep) addPluginNode(n *allocation.Node) {
	k.plugin = site.Yes
	// A pool's node normally has no config label if it shares nothing. It must not count
	// as using a default that shares nothing, or that default could never be dropped.
	if n.Config != nil && n.Labels[site.LabelPluginConfig] == "" && (n.Labels[site.LabelPool] == "" || n.Config.Sharing != nil) {
		k.pluginDefault = n.Config.Key
		k.defaultNeed = needed
		k.addPluginConfig(n.Config, needed)
	}
	migConfig := n.Labels[site.LabelMIGConfig]
	mayUseMIG := slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return g.Geometry != nil || !g.Known }) ||
		len(n.GPUs) == 0 && migConfig != "" && migConfig != site.AllDisabled
	if mayUseMIG && n.Strategy.Known {
		k.strategy = n.Strategy.Value
		k.strategyNeed = needed
	}
}

// tolerated returns the node's taints that a DaemonSet currently tolerates.
func tolerated(p site.Placement, n *allocation.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(n.Taints), func(t corev1.Taint) bool { return len(p.Untolerated([]corev1.Taint{t})) > 0 })
}

// addConfigs keeps the configs that a node's labels name.
func (k *Keep) addConfigs(s *site.Site, n *allocation.Node) {
	if op := s.Operator; op != nil {
		k.addMIGConfig(op.MIG, n.Labels[site.LabelMIGConfig], n)
		k.addHandMade(op.MIG.ConfigMap)
	}
	for _, p := range s.Plugins {
		if p.Runner == site.ByOperator {
			k.addPluginConfig(p.Configs[n.Labels[site.LabelPluginConfig]], needed)
			k.addHandMade(p.ConfigMap)
		}
	}
}

// addUserDefault keeps the default config of a ConfigMap that the fleet only names. Every node that joins the cluster gets it.
func (k *Keep) addUserDefault(c *Cluster, s *site.Site) {
	key := c.userDefault()
	if key == "" || c.Operator().Values.At(pluginConfigPath+".create").Text() == "true" {
		return
	}
	for _, p := range s.Plugins {
		if p.Runner == site.ByOperator && p.ConfigMap.Name.Value == c.Operator().Values.At(pluginConfigPath+".name").Text() {
			k.addPluginConfig(p.Configs[key], unneeded)
			k.addHandMade(p.ConfigMap)
		}
	}
}

func (k *Keep) addHandMade(ref site.ConfigMapRef) {
	if ref.ByHand && !slices.Contains(k.handMade, ref.Name.Value) {
		k.handMade = append(k.handMade, ref.Name.Value)
	}
}
