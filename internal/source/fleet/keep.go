package fleet

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Keep lists the old settings that a render includes beside the end state, because nodes
// may still use them. They are needed because NVIDIA's components read one configuration
// for the whole cluster, while nodes change one at a time. The zero Keep keeps nothing.
type Keep struct {
	// managed is set if nodes are in the pools of an earlier fleet.
	managed bool

	migConfigs map[string]*values.Value
	// customMIGConfigs is set if any of migConfigs comes from a custom config file, and is not built in.
	customMIGConfigs bool
	pluginConfigs    map[string]*values.Value
	// handMade names the ConfigMaps in use that no chart creates.
	handMade []string

	pluginDefault string
	// strategy is the MIG strategy under which the plugin advertises MIG devices.
	strategy string
	// These say how much pluginDefault, strategy and the MIG_STRATEGY=none override for MPS are needed.
	defaultNeed, strategyNeed, mpsNeed need
	// plugin is Yes if the device plugin must stay enabled, and No if it must stay disabled.
	plugin site.Truth

	dra, computeDomains, eviction bool
	// draName is the name of the DRA driver's objects. It stays for good, since the chart's own name has changed.
	draName string
	// draTerms select the DRA nodes that lack gpufleet's label.
	draTerms []corev1.NodeSelectorTerm
	classes  []site.DeviceClass
	// unrequested reports whether no workload requests a resource. It is nil unless
	// such resource names are being pruned.
	unrequested func(resource string) bool
	quotas      quotaKeep

	// These are the taints that each DaemonSet must go on tolerating.
	operandTaints, discoveryTaints, draTaints []corev1.Taint
}

// A need says how important it is to keep a cluster-wide setting. Such a setting also
// applies to the nodes that have already changed, so it can conflict with their pools.
type need uint8

const (
	unneeded need = iota
	// idle means that an earlier render has the setting, but the cluster shows that no
	// node uses it. The setting is dropped if it conflicts with a pool.
	idle
	needed
)

// stays reports whether the setting is kept, given whether it conflicts with a pool.
func (n need) stays(conflicts bool) bool { return n == needed || n == idle && !conflicts }

// AddNames keeps the names under which the charts are installed. A later call overrides an earlier one.
func (k *Keep) AddNames(installed *allocation.Allocation) {
	if installed != nil {
		k.draName = cmp.Or(DRAName(installed.Site.DRA), k.draName)
	}
}

// AddRendered keeps every setting of an earlier render. If clusterKnown is set, the caller must
// then call AddInUse, which decides whether the settings that would change a node are still needed.
func (k *Keep) AddRendered(earlier *allocation.Allocation, clusterKnown bool) {
	s := earlier.Site
	level := needed
	if clusterKnown {
		level = idle
	}
	if op := s.Operator; op != nil {
		k.managed = true
		k.strategy = op.Strategy.Value
		k.strategyNeed = level
		k.operandTaints = append(k.operandTaints, taintsOfPools(op.Operands)...)
		if op.MIG.File != nil {
			for _, key := range op.MIG.File.Keys() {
				k.addMIGConfig(op.MIG, key, nil)
			}
		}
	}
	for _, worker := range s.Discovery {
		k.discoveryTaints = append(k.discoveryTaints, taintsOfPools(worker.Placement)...)
	}
	for _, p := range s.Plugins {
		k.addRenderedPlugin(p, level)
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
			k.addMIGConfig(op.MIG, key, nil)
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

// AddUnseen keeps every setting of a cluster that a node might need. Use it if the dump lacks some of the nodes.
func (k *Keep) AddUnseen(observed *allocation.Allocation) {
	k.quotas.users = nil
	managed := k.managed
	k.AddRendered(observed, false)
	k.managed = managed // A running operator does not prove that a fleet installed it.
}

func (k *Keep) addRenderedPlugin(p *site.Plugin, level need) {
	for _, config := range p.Configs {
		if p.Flags[site.FlagMIGStrategy].Value == site.StrategyMixed {
			k.addPluginConfig(config, unneeded) // No node can run MPS under the mixed strategy.
		} else {
			k.addPluginConfig(config, level)
		}
	}
	if p.Default.Value != "" {
		k.pluginDefault = p.Default.Value
		k.defaultNeed = level
	}
	if on := site.On(p.Enabled); on == site.Yes || level == needed {
		k.plugin = on
	}
}

// taintsOfPools returns a taint for each toleration of the form that addToleration writes for a pool. The
// taints have the value "*", which no real taint has, so only a toleration of any value matches them.
func taintsOfPools(p site.Placement) []corev1.Taint {
	var taints []corev1.Taint
	for _, t := range p.Tolerations.Value {
		if t.Operator == corev1.TolerationOpExists && t.Key != "" && t.Effect != "" {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: "*", Effect: t.Effect})
		}
	}
	return taints
}

func (k *Keep) addPluginConfig(config *site.PluginConfig, level need) {
	if config == nil || config.Source == nil {
		return
	}
	if k.pluginConfigs == nil {
		k.pluginConfigs = map[string]*values.Value{}
	}
	k.pluginConfigs[config.Key] = config.Source
	if config.Sharing != nil && config.Sharing.Strategy == site.MPS {
		k.mpsNeed = max(k.mpsNeed, level)
	}
}

// addDRA keeps the DRA driver. If withSelector is set, it also keeps the driver on
// the nodes that it selects without gpufleet's label.
func (k *Keep) addDRA(s *site.Site, withSelector bool) {
	d := s.DRA
	k.dra = true
	k.computeDomains = k.computeDomains || site.On(d.ComputeDomains) == site.Yes
	k.eviction = k.eviction || s.Operator != nil && s.Operator.Driver.EvictionLabel.Value == site.LabelDRA
	if !withSelector || d.Selector.Value[site.LabelDRA] != "" {
		return
	}
	terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{labelEquals(site.LabelGPUPresent, "true")}}}
	if d.Affinity.Value != nil {
		terms = d.Affinity.Value.NodeSelectorTerms
	} else if len(d.Selector.Value) > 0 {
		terms = []corev1.NodeSelectorTerm{{}}
	}
	for _, term := range terms {
		term = *term.DeepCopy()
		for _, key := range slices.Sorted(maps.Keys(d.Selector.Value)) {
			term.MatchExpressions = append(term.MatchExpressions, labelEquals(key, d.Selector.Value[key]))
		}
		ours := slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == site.LabelDRA })
		if !ours && !slices.ContainsFunc(k.draTerms, func(other corev1.NodeSelectorTerm) bool { return other.String() == term.String() }) {
			k.draTerms = append(k.draTerms, term)
		}
	}
}
