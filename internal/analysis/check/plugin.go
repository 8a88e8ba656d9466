package check

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var pluginRules = []Rule{{
	ID: "plugin-config-invalid", Severity: diag.Error,
	Why:   "The device plugin and feature discovery both refuse to start with a config that they cannot parse.",
	Fix:   "fix the value; to share nothing, leave the sharing block out",
	check: pluginConfigInvalid,
}, {
	ID: "plugin-flag-invalid", Severity: diag.Error,
	Why:   "The device plugin refuses to start with a strategy or policy that it does not know.",
	Fix:   "use one of the values that the plugin takes",
	check: allOf(obstacle(diag.Error, allocation.BadFlag), unusedFlags),
}, {
	ID: "plugin-setting-ignored", Severity: diag.Warning,
	Why:   "The plugin parses custom resource names, per-entry rename and devices, and timeSlicing beside mps, and then ignores them.",
	Fix:   "remove the setting; renameByDefault adds .shared, and a node shares all of a resource's devices or none",
	check: pluginSettingIgnored,
}, {
	ID: "mps-with-mixed-mig", Severity: diag.Error,
	Why:   "The device plugin refuses to start with MPS under the mixed MIG strategy, even on a GPU without MIG. Under the operator, flags.migStrategy in the config file does not help: the environment beats it.",
	Fix:   "set MIG_STRATEGY to none in devicePlugin.env, which applies to every node, and serve any MIG devices through DRA; or use time-slicing",
	check: allOf(obstacle(diag.Error, allocation.MPSWithMixed), unusedMPSWithMixed),
}, {
	ID: "mps-on-mig", Severity: diag.Error,
	Why:   "The device plugin refuses to share MIG devices by MPS.",
	Fix:   "share whole GPUs by MPS, or the MIG devices by time-slicing",
	check: allOf(obstacle(diag.Error, allocation.MPSOnMIGDevices), unusedMPSOnMIGDevices),
}, {
	ID: "mps-too-many-replicas", Severity: diag.Error,
	Why:   "The MPS control daemon takes at most 48 replicas of a GPU, and 16 below compute capability 7.5. It has no readiness probe, so it looks well while it fails.",
	Fix:   "lower replicas",
	check: allOf(obstacle(diag.Error, allocation.TooManyReplicas), unusedTooManyReplicas),
}, {
	ID: "mps-root-missing", Severity: diag.Error,
	Why:   "The device plugin refuses to start with MPS unless it is told where the control daemon's files are.",
	Fix:   "set MPS_ROOT to /run/nvidia/mps and run the MPS control daemon, as the plugin's chart does",
	check: obstacle(diag.Error, allocation.MPSWithoutRoot),
}, {
	ID: "mps-daemon-missing", Severity: diag.Error,
	Why:   "The MPS control daemon runs where GPU Feature Discovery has set " + site.LabelMPSCapable + ", and without it the plugin never registers. A plain manifest of the plugin has no such daemon.",
	Fix:   "set gfd.enabled: true",
	check: allOf(obstacle(diag.Error, allocation.MPSWithoutDaemon), eachNode(standaloneMPSDaemon)),
}, {
	ID: "sharing-unmatched", Severity: diag.Warning,
	Why:   "The plugin skips a sharing entry whose resource the node lacks, silently.",
	Fix:   "name the resource that the node advertises",
	check: obstacle(diag.Warning, allocation.SharingUnmatched),
}}

func (s *Subject) uses(config *site.PluginConfig) bool {
	return slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Config == config })
}

// provesUnused reports whether the input shows the plugin that reads the config and all the nodes, and no node uses it.
func (s *Subject) provesUnused(config *site.PluginConfig) bool {
	return s.knowsNodes() && !s.uses(config) && s.readerOf(config) != nil
}

func (s *Subject) readerOf(config *site.PluginConfig) *site.Plugin {
	for _, p := range s.Site.Plugins {
		if p.Configs[config.Key] == config {
			return p
		}
	}
	return nil
}

// unusedConfigs returns the valid configs that the prediction has tried on no node.
func (s *Subject) unusedConfigs() []*site.PluginConfig {
	return slices.DeleteFunc(slices.Clone(s.Site.PluginConfigs), func(c *site.PluginConfig) bool { return len(c.Problems) > 0 || s.uses(c) })
}

func configName(config *site.PluginConfig) string { return strings.TrimSpace("config " + config.Key) }

func pluginConfigInvalid(s *Subject, report Reporter) {
	for _, config := range s.Site.PluginConfigs {
		var nodes []string
		for _, n := range s.Nodes {
			if n.Config == config {
				nodes = append(nodes, n.Names...)
			}
		}
		// If the plugin has a default config, nothing shows that any node picks this one.
		p := s.readerOf(config)
		spare := p != nil && !s.uses(config) && p.Configs[allocation.DefaultKey(p)] != nil
		severity := errorIf(!s.provesUnused(config) && !spare)
		for _, problem := range config.Problems {
			report.OnNodes(nodes...).At(problem.Pos).Reportf(severity, "the device plugin rejects its %s: %s", configName(config), problem.Message)
		}
	}
}

func unusedFlags(s *Subject, report Reporter) {
	for _, config := range s.unusedConfigs() {
		for _, name := range slices.Sorted(maps.Keys(config.Flags)) {
			if p := s.readerOf(config); p != nil && p.Flags[name].Known {
				continue // The plugin's environment overrides the flag.
			}
			if problem := allocation.FlagProblem(name, config.Flags[name]); problem != "" {
				report.Citing(config.Flags[name].Note()).Warnf("%s, unless the plugin's environment overrides it", problem)
			}
		}
	}
}

func pluginSettingIgnored(s *Subject, report Reporter) {
	for _, config := range s.Site.PluginConfigs {
		for _, note := range config.Ignored {
			report.At(note.Pos).Warnf("the device plugin ignores part of its %s: %s", configName(config), note.Message)
		}
	}
}

// standaloneMPSDaemon warns of a control daemon that the input does not bring to a node. The host may run one.
func standaloneMPSDaemon(s *Subject, n *allocation.Node, report Reporter) {
	p := n.Plugin()
	if p == nil || p.Runner != site.ByOwnChart || !sharesByMPS(n) {
		return
	}
	isReported := slices.ContainsFunc(n.Obstacles, func(o allocation.Obstacle) bool {
		return o.Cause == allocation.MPSWithoutDaemon || o.Cause == allocation.MPSWithoutRoot
	})
	if before := s.before(n); isReported || before != nil && sharesByMPS(before) && n.Serving() {
		return
	}
	report = report.Citing(diag.Notef(n.Sharing.Pos, "%s shares by MPS", configName(n.Config)))
	switch label := site.LabelMPSCapable; {
	case p.MPSDaemon == nil:
		report.Fixf("install the plugin with its chart and gfd.enabled: true, or run the control daemon yourself").
			Warnf("%s uses MPS, and no DaemonSet in the input runs the MPS control daemon, for which the plugin waits", configName(n.Config))
	case p.MPSDaemon.Selector.Value[label] != "" && n.Labels[label] != "true" && site.On(p.FeatureDiscovery) != site.Yes:
		report.Fixf("set gfd.enabled: true, or label the nodes %s=true", label).
			Warnf("%s uses MPS, and nothing in the input sets the label %s that brings the control daemon", configName(n.Config), label)
	}
}

func sharesByMPS(n *allocation.Node) bool { return n.Sharing != nil && n.Sharing.Strategy == site.MPS }

// unusedMPS returns the unused configs that share GPUs by MPS.
func unusedMPS(s *Subject) []*site.PluginConfig {
	return slices.DeleteFunc(s.unusedConfigs(), func(c *site.PluginConfig) bool { return c.Sharing == nil || c.Sharing.Strategy != site.MPS })
}

func unusedMPSWithMixed(s *Subject, report Reporter) {
	for _, config := range unusedMPS(s) {
		strategy := config.Flags[site.FlagMIGStrategy]
		if p := s.readerOf(config); p != nil {
			strategy = allocation.Flag(p, config, site.FlagMIGStrategy, site.StrategyNone)
		}
		if site.Is(strategy, site.StrategyMixed) == site.Yes {
			report.Citing(diag.Notef(config.Sharing.Pos, "%s shares by MPS", configName(config)), strategy.Note()).
				Warnf("the device plugin will not start on a node with %s, which uses MPS under the MIG strategy mixed", configName(config))
		}
	}
}

func unusedMPSOnMIGDevices(s *Subject, report Reporter) {
	for _, config := range s.Site.PluginConfigs {
		if config.Sharing == nil || config.Sharing.Strategy != site.MPS || s.uses(config) && s.knowsNodes() {
			continue
		}
		for _, r := range config.Sharing.Resources {
			if strings.HasPrefix(r.Name, gpu.MIGResource("")) {
				report.At(r.Pos).Reportf(errorIf(!s.provesUnused(config)), "%s shares %s by MPS", configName(config), r.Name)
			}
		}
	}
}

func unusedTooManyReplicas(s *Subject, report Reporter) {
	for _, config := range unusedMPS(s) {
		for _, r := range config.Sharing.Resources {
			if r.Replicas.Value > allocation.MostMPSReplicas() {
				report.Citing(r.Replicas.Note()).Reportf(errorIf(!s.provesUnused(config)),
					"%s asks for %d MPS replicas, and no GPU takes more than %d", configName(config), r.Replicas.Value, allocation.MostMPSReplicas())
			}
		}
	}
}
