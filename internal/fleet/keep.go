package fleet

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/gpu"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// Keep is what a render holds beside the end state, because nodes may still
// use it. NVIDIA's components read one configuration for the whole cluster,
// while nodes move one at a time. The zero Keep holds nothing.
type Keep struct {
	// managed is set where nodes are in the pools of an earlier fleet.
	managed bool

	layouts map[string]*values.Value
	// customLayouts is set where the stock layouts would not do for those.
	customLayouts bool

	pluginConfigs map[string]*values.Value
	pluginDefault string
	mps           bool
	// plugin is Yes where the device plugin must stay on, and No where it must stay off.
	plugin site.Truth

	dra, computeDomains bool
	// draTerms select the DRA nodes that lack gpufleet's label.
	draTerms []corev1.NodeSelectorTerm
	classes  []site.DeviceClass

	operandTolerations, draTolerations []*values.Value
}

// AddRendered keeps all that an earlier render holds. Where the cluster is
// known, what would change a node is left for AddInUse to decide.
func (k *Keep) AddRendered(earlier *allocation.Allocation, clusterKnown bool) {
	s := earlier.Site
	k.managed = k.managed || s.Operator != nil
	if op := s.Operator; op != nil && op.MIG.Config != nil {
		for _, key := range op.MIG.Config.Keys() {
			k.addLayout(op.MIG, key, nil)
		}
	}
	for _, p := range s.Plugins {
		for key, config := range p.Configs {
			k.addPluginConfig(key, config, !clusterKnown && config.Sharing != nil && p.Flags[site.FlagMIGStrategy].Value == site.StrategyNone)
		}
		k.pluginDefault = cmp.Or(k.pluginDefault, p.Default.Value)
		if !clusterKnown {
			k.plugin = site.On(p.Enabled)
		}
	}
	if s.DRA != nil && site.On(s.DRA.GPUs) == site.Yes {
		k.addDRA(s.DRA, true)
		k.draTolerations = append(k.draTolerations, addedTolerations(s.DRA.Placement)...)
	}
	if s.Operator != nil {
		k.operandTolerations = append(k.operandTolerations, addedTolerations(s.Operator.Operands)...)
	}
	for _, class := range s.DeviceClasses {
		k.addClass(class)
	}
}

// addedTolerations returns the tolerations that have the form of a pool's.
func addedTolerations(p site.Placement) []*values.Value {
	var added []*values.Value
	for _, t := range p.Tolerations.Value {
		if !p.Tolerations.Pos.IsDefault() && t.Operator == corev1.TolerationOpExists && t.Key != "" && t.Effect != "" {
			added = append(added, toleration(p.Tolerations.Pos, t.Key, string(t.Effect)))
		}
	}
	return added
}

// AddInUse keeps what the cluster's nodes and node templates use.
func (k *Keep) AddInUse(observed *allocation.Allocation) {
	s := observed.Site
	for _, n := range observed.Nodes {
		if n.Seen != nil {
			k.addNode(s, n)
		}
	}
	for _, n := range s.Nodes {
		// A node in mid-change may have to be put back as it was.
		k.managed = k.managed || n.Labels[site.LabelPool] != "" || n.Annotations[site.AnnotationJournal] != ""
	}
	for _, t := range s.Cluster.NodeTemplates {
		k.addLabels(s, t.Labels, nil)
		if s.DRA != nil && t.Labels[site.LabelDRA] == "true" {
			k.addDRA(s.DRA, false)
			for _, class := range s.DeviceClasses {
				k.addClass(class)
			}
		}
	}
}

func (k *Keep) addNode(s *site.Site, n *allocation.Node) {
	k.addLabels(s, n.Labels, n)
	if p := n.Plugin(); p != nil && p.Runner == site.ByOperator {
		k.plugin = site.Yes
		if n.Config != nil && n.Labels[site.LabelPluginConfig] == "" {
			k.pluginDefault = n.Config.Key
			k.addPluginConfig(n.Config.Key, n.Config, true)
		}
	}
	if s.Operator != nil {
		k.operandTolerations = append(k.operandTolerations, toleratedTaints(s.Operator.Operands, n)...)
	}
	if s.DRA == nil || n.Advertises(site.DRA) != site.Yes {
		return
	}
	k.addDRA(s.DRA, n.Labels[site.LabelDRA] != "true")
	k.draTolerations = append(k.draTolerations, toleratedTaints(s.DRA.Placement, n)...)
	if value, _ := n.Label(site.LabelDeployPlugin); value == "true" && k.plugin == site.Unknown {
		k.plugin = site.No // nothing else keeps it off this node
	}
	for _, class := range s.DeviceClasses {
		if slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return slices.Contains(d.DeviceClasses, class.Name) }) {
			k.addClass(class)
		}
	}
}

// toleratedTaints returns tolerations for the node's taints that a DaemonSet tolerates today.
func toleratedTaints(p site.Placement, n *allocation.Node) []*values.Value {
	var tolerations []*values.Value
	for _, t := range n.Taints {
		if t.Key != gpu.Resource && t.Effect != corev1.TaintEffectPreferNoSchedule && len(p.Untolerated([]corev1.Taint{t})) == 0 {
			tolerations = append(tolerations, toleration(n.Pos(), t.Key, string(t.Effect)))
		}
	}
	return tolerations
}

// addLabels keeps the configs that the labels of a node, or of a template, name.
func (k *Keep) addLabels(s *site.Site, labels map[string]string, n *allocation.Node) {
	if key := labels[site.LabelMIGConfig]; key != "" && key != site.WholeCards && s.Operator != nil {
		k.addLayout(s.Operator.MIG, key, n)
	}
	for _, p := range s.Plugins {
		if key := labels[site.LabelPluginConfig]; p.Runner == site.ByOperator && p.Configs[key] != nil {
			k.addPluginConfig(key, p.Configs[key], true)
		}
	}
}

func (k *Keep) addLayout(manager site.MIGManager, key string, n *allocation.Node) {
	if k.layouts == nil {
		k.layouts = map[string]*values.Value{}
	}
	switch {
	case key == site.WholeCards:
	case manager.Config != nil:
		if layout := manager.Config.Source.Get("mig-configs", key); layout != nil {
			k.layouts[key], k.customLayouts = layout, true
		}
	case site.Is(manager.ConfigMap.Name, "") == site.Yes:
		if layout := stockLayout(key, n, k.layouts[key]); len(layout.Items()) > 0 {
			k.layouts[key] = layout
		}
	}
}

// stockLayout writes out a stock layout, which a custom config would otherwise
// take away, for the node's model or for every model that has it.
func stockLayout(key string, n *allocation.Node, sofar *values.Value) *values.Value {
	var at diag.Pos
	models, entries := gpu.Models(), slices.Clone(sofar.Items())
	add := func(entry *values.Value) {
		if !slices.ContainsFunc(entries, func(other *values.Value) bool { return values.Equal(other, entry) }) {
			entries = append(entries, entry)
		}
	}
	if n != nil {
		if at, models = n.Pos(), []*gpu.Model{n.Hardware.Model}; n.Hardware.Model == nil {
			if models = nil; n.Hardware.CutKnown {
				add(migEntry(at, nil, n.Hardware.Cut))
			}
		}
	}
	for _, model := range models {
		if g, ok := model.StockLayout(key); ok {
			var filters []string
			for _, p := range model.Products {
				filters = append(filters, p.DeviceFilter)
			}
			add(migEntry(at, nil, g).With([]string{"device-filter"}, values.NewStrings(at, slices.Compact(filters))))
		}
	}
	return values.NewList(at, entries...)
}

func (k *Keep) addPluginConfig(key string, config *site.PluginConfig, inUse bool) {
	if config.Source == nil {
		return
	}
	if k.pluginConfigs == nil {
		k.pluginConfigs = map[string]*values.Value{}
	}
	k.pluginConfigs[key] = config.Source
	k.mps = k.mps || inUse && config.Sharing != nil && config.Sharing.Strategy == site.MPS
}

// addDRA keeps the DRA driver, and if asked the nodes that it reaches without gpufleet's label.
func (k *Keep) addDRA(d *site.DRADriver, withSelector bool) {
	k.dra, k.computeDomains = true, k.computeDomains || site.On(d.ComputeDomains) == site.Yes
	if !withSelector || d.Selector.Value[site.LabelDRA] != "" {
		return
	}
	terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{has(site.LabelGPUPresent, "true")}}}
	if d.Affinity.Value != nil {
		terms = d.Affinity.Value.NodeSelectorTerms
	}
	for _, term := range terms {
		term = *term.DeepCopy()
		for _, key := range slices.Sorted(maps.Keys(d.Selector.Value)) {
			term.MatchExpressions = append(term.MatchExpressions, has(key, d.Selector.Value[key]))
		}
		ours := slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == site.LabelDRA })
		if !ours && !slices.ContainsFunc(k.draTerms, func(other corev1.NodeSelectorTerm) bool { return other.String() == term.String() }) {
			k.draTerms = append(k.draTerms, term)
		}
	}
}

func (k *Keep) addClass(class site.DeviceClass) {
	if class.Ours && !slices.ContainsFunc(k.classes, func(other site.DeviceClass) bool { return other.Name == class.Name }) {
		k.classes = append(k.classes, class)
	}
}
