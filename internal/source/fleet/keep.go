package fleet

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Keep is what a render holds beside the end state, because nodes may still
// use it. NVIDIA's components read one configuration for the whole cluster,
// while nodes move one at a time. The zero Keep holds nothing.
type Keep struct {
	// managed is set where nodes are in the pools of an earlier fleet.
	managed bool

	layouts map[string]*values.Value
	// customMIGConfigs is set where the built-in MIG configs would not do for those.
	customMIGConfigs bool
	pluginConfigs    map[string]*values.Value
	// handMade are the ConfigMaps in use that no chart makes.
	handMade []string

	pluginDefault string
	// strategy is the MIG strategy under which the plugin serves slices.
	strategy                   string
	forDefault, forSlices, mps need
	// plugin is Yes where the device plugin must stay on, and No where it must stay off.
	plugin site.Truth

	dra, computeDomains, eviction bool
	// draTerms select the DRA nodes that lack gpufleet's label.
	draTerms []corev1.NodeSelectorTerm
	classes  []site.DeviceClass
	// unrequested reports whether no workload asks for a resource. It is nil unless such names are to go.
	unrequested func(resource string) bool

	// These are the taints that each DaemonSet must go on tolerating.
	operandTaints, discoveryTaints, draTaints []corev1.Taint
}

// need says how firmly a setting is kept that is the same for all nodes, and so
// can stand in the way of those that have moved.
type need uint8

const (
	unneeded need = iota
	// idle is for what an earlier render holds and the cluster shows no node to
	// use. It gives way to a pool that needs something else.
	idle
	needed
)

// holds reports whether the setting stays, given whether it is in a pool's way.
func (n need) holds(inTheWay bool) bool { return n == needed || n == idle && !inTheWay }

// AddRendered keeps all that an earlier render holds. Where the cluster is
// known, AddInUse must follow, and decides on what would change a node.
func (k *Keep) AddRendered(earlier *allocation.Allocation, clusterKnown bool) {
	s := earlier.Site
	firm := needed
	if clusterKnown {
		firm = idle
	}
	if op := s.Operator; op != nil {
		k.managed = true
		k.strategy = op.Strategy.Value
		k.forSlices = firm
		k.operandTaints = append(k.operandTaints, taintsOfPools(op.Operands)...)
		if op.MIG.File != nil {
			for _, key := range op.MIG.File.Keys() {
				k.addLayout(op.MIG, key, nil)
			}
		}
	}
	for _, worker := range s.Discovery {
		k.discoveryTaints = append(k.discoveryTaints, taintsOfPools(worker.Placement)...)
	}
	for _, p := range s.Plugins {
		k.addRenderedPlugin(p, firm)
	}
	if s.DRA != nil && site.On(s.DRA.GPUs) == site.Yes {
		k.addDRA(s, true)
		k.draTaints = append(k.draTaints, taintsOfPools(s.DRA.Placement)...)
	}
	for _, class := range s.DeviceClasses {
		k.addClass(class)
	}
}

// AddInstalled keeps the configs and DeviceClasses that a cluster has, whether or not a node uses them.
func (k *Keep) AddInstalled(s *site.Site) {
	if op := s.Operator; op != nil && op.MIG.File != nil {
		k.addHandMade(op.MIG.ConfigMap)
		for _, key := range op.MIG.File.Keys() {
			k.addLayout(op.MIG, key, nil)
		}
	}
	for _, p := range s.Plugins {
		if p.Runner != site.ByOperator {
			continue
		}
		k.addHandMade(p.ConfigMap)
		for _, config := range p.Configs {
			k.addPluginConfig(config, unneeded)
		}
	}
	for _, class := range s.DeviceClasses {
		k.addClass(class)
	}
}

// AddUnseen keeps every setting of a cluster that a node may need, for a dump that lacks some of the nodes.
func (k *Keep) AddUnseen(observed *allocation.Allocation) {
	managed := k.managed
	k.AddRendered(observed, false)
	k.managed = managed // An operator that runs does not show that a fleet installed it.
}

func (k *Keep) addRenderedPlugin(p *site.Plugin, firm need) {
	for _, config := range p.Configs {
		if p.Flags[site.FlagMIGStrategy].Value == site.StrategyMixed {
			k.addPluginConfig(config, unneeded) // no node can run MPS under it
		} else {
			k.addPluginConfig(config, firm)
		}
	}
	if p.Default.Value != "" {
		k.pluginDefault = p.Default.Value
		k.forDefault = firm
	}
	if on := site.On(p.Enabled); on == site.Yes || firm == needed {
		k.plugin = on
	}
}

// taintsOfPools returns a taint for each toleration that has the form of a
// pool's. No real taint has its value, so only a toleration of any value takes it.
func taintsOfPools(p site.Placement) []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range p.Tolerations.Value {
		if t.Operator == corev1.TolerationOpExists && t.Key != "" && t.Effect != "" {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: "*", Effect: t.Effect})
		}
	}
	return taints
}

func (k *Keep) addPluginConfig(config *site.PluginConfig, firm need) {
	if config == nil || config.Source == nil {
		return
	}
	if k.pluginConfigs == nil {
		k.pluginConfigs = map[string]*values.Value{}
	}
	k.pluginConfigs[config.Key] = config.Source
	if config.Sharing != nil && config.Sharing.Strategy == site.MPS {
		k.mps = max(k.mps, firm)
	}
}

// addDRA keeps the DRA driver, and if asked the nodes that it reaches without gpufleet's label.
func (k *Keep) addDRA(s *site.Site, withSelector bool) {
	d := s.DRA
	k.dra = true
	k.computeDomains = k.computeDomains || site.On(d.ComputeDomains) == site.Yes
	k.eviction = k.eviction || s.Operator != nil && s.Operator.Driver.EvictionLabel.Value == site.LabelDRA
	if !withSelector || d.Selector.Value[site.LabelDRA] != "" {
		return
	}
	terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{has(site.LabelGPUPresent, "true")}}}
	if d.Affinity.Value != nil {
		terms = d.Affinity.Value.NodeSelectorTerms
	} else if len(d.Selector.Value) > 0 {
		terms = []corev1.NodeSelectorTerm{{}}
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
