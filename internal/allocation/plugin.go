package allocation

import (
	"maps"
	"regexp"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// pluginDevices predicts what the device plugin advertises. For a plugin that refuses to
// start, the prediction is no devices.
func (n *Node) pluginDevices(p *site.Plugin) (devices []Device, predicted bool) {
	starts := n.chooseConfig(p)
	if starts != site.Yes {
		return nil, starts == site.No
	}
	n.Strategy = Flag(p, n.Config, site.FlagMIGStrategy, site.StrategyNone)
	release := nvidia.PluginRelease(p)
	n.Sharing = n.sharing(p, release)
	if !n.acceptsFlags(p) || !n.acceptsMPS(p, n.Sharing) || !n.acceptsStrategy(release) {
		return nil, true
	}
	if !n.geometryKnown() || p.SomeGPUs {
		return nil, false
	}
	inventory, empty := n.inventory()
	if !n.Strategy.Known && inventory[""] != len(n.GPUs) || n.Config != nil && n.Config.Opaque {
		return nil, false
	}
	if n.Strategy.Value == site.StrategyNone && inventory[""] != len(n.GPUs) {
		n.addObstacle(MIGDevicesHidden, n.strategyNotes(), "GPUs in MIG mode are advertised as whole ones under the strategy none")
		inventory = map[string]int{"": len(n.GPUs)}
	} else if empty > 0 {
		n.addObstacle(GPUEmpty, n.migConfigNotes(), "%s in MIG mode with no instance", diag.Count(empty, "GPU"))
	}
	for _, profile := range slices.Sorted(maps.Keys(inventory)) {
		devices = append(devices, Device{
			Profile: profile, Count: inventory[profile], Replicas: 1,
			Resources: []string{n.pluginResource(p, release, profile)},
		})
	}
	return n.share(devices, n.Sharing), true
}

// sharing returns the config's sharing block as that release of the plugin acts on it, or nil.
func (n *Node) sharing(p *site.Plugin, release *nvidia.Release) *site.Sharing {
	if n.Config == nil || n.Config.Sharing == nil {
		return nil
	}
	sharing := *n.Config.Sharing
	if sharing.Strategy != site.MPS {
		return &sharing
	}
	if !release.HasMPS {
		first := nvidia.First(site.PluginChart, func(r *nvidia.Release) bool { return r.HasMPS })
		n.addObstacle(MPSUnknown, notes(diag.Notef(sharing.Pos, "config %s shares by MPS", n.Config.Key), p.Version.Note()),
			"the device plugin %s drops the block sharing.mps of config %s: MPS came with %s", p.Version.Value, n.Config.Key, first.Version)
		return nil
	}
	sharing.FailRequestsGreaterThanOne = sharing.FailRequestsGreaterThanOne || release.LimitsMPSRequests
	return &sharing
}

// pluginResource returns the name under which that release of the plugin advertises an unshared device.
func (n *Node) pluginResource(p *site.Plugin, release *nvidia.Release, profile string) string {
	own := PluginResource(n.Strategy.Value, profile)
	plain := PluginResource(n.Strategy.Value, plainProfile.FindString(profile))
	if !release.MatchesProfileSubstring || own == plain {
		return own
	}
	if !gpu.IsComputeInstance(profile) {
		n.addObstacle(SuffixDropped, append(n.migConfigNotes(), p.Version.Note()),
			"the device plugin %s advertises %s as %s, so there is no %s", p.Version.Value, profile, plain, own)
	}
	return plain
}

// plainProfile matches the part of a profile's name that is left without a compute instance and a suffix.
var plainProfile = regexp.MustCompile(`[0-9]+g\.[0-9]+gb`)

// PluginResource returns the plugin's name for an unshared device.
func PluginResource(strategy, profile string) string {
	if profile == "" || strategy != site.StrategyMixed {
		return gpu.Resource
	}
	return gpu.MIGResource(profile)
}

// Flag returns one of the plugin's flags under a config file, which may be nil.
// The environment overrides the file.
func Flag(p *site.Plugin, config *site.PluginConfig, name, fallback string) site.Fact[string] {
	if f, set := p.Flags[name]; set {
		return f
	}
	if !p.FlagsKnown {
		return site.Fact[string]{Path: name, Pos: p.Pos}
	}
	if config != nil {
		if f, set := config.Flags[name]; set {
			return f
		}
	}
	return site.Given(fallback, name, diag.Pos{})
}

// chooseConfig picks the file as the plugin's config manager does, and reports
// whether the plugin gets past reading it.
func (n *Node) chooseConfig(p *site.Plugin) site.Truth {
	if named := site.Is(p.ConfigMap.Name, "").Not(); named != site.Yes {
		return named.Not()
	}
	if p.ConfigMap.Found != site.Yes {
		return p.ConfigMap.Found
	}
	key := n.Labels[site.LabelPluginConfig]
	asked := n.LabelNote(site.LabelPluginConfig)
	if key == "" {
		if !p.Default.Known {
			return site.Unknown
		}
		key = DefaultKey(p)
		asked = p.Default.Note()
	}
	if key == "" {
		if slices.Contains(p.Fallbacks, "empty") {
			return site.Yes
		}
		if n.Seen == nil {
			return site.Unknown // The real nodes may all have the label.
		}
		n.addObstacle(ConfigKeyMissing, notes(asked), "no label and no default picks one of the configs %s", diag.List(slices.Sorted(maps.Keys(p.Configs))))
		return site.No
	}
	n.Config = p.Configs[key]
	if n.Config == nil && p.ConfigMap.Opaque {
		return site.Unknown
	}
	if n.Config == nil {
		n.addObstacle(ConfigKeyMissing, notes(asked), "config %s is not in ConfigMap %s, which has %s",
			key, p.ConfigMap.Name.Value, diag.List(slices.Sorted(maps.Keys(p.Configs))))
		return site.No
	}
	return site.TruthOf(len(n.Config.Problems) == 0)
}

// DefaultKey returns the name of the config that the plugin uses on a node without a config label, or "".
func DefaultKey(p *site.Plugin) string {
	if p.Default.Value != "" {
		return p.Default.Value
	}
	for _, fallback := range p.Fallbacks {
		switch {
		case fallback == "named" && p.Configs["default"] != nil:
			return "default"
		case fallback == "single" && len(p.Configs) == 1:
			return slices.Collect(maps.Keys(p.Configs))[0]
		case fallback == "empty":
			return ""
		}
	}
	return ""
}

// share replicates the devices that the sharing block names.
func (n *Node) share(devices []Device, sharing *site.Sharing) []Device {
	if sharing == nil {
		return devices
	}
	matched := false
	for i, d := range devices {
		for _, r := range sharing.Resources {
			// Entries for one resource make the same replica ids, so the largest wins.
			if r.Name == d.Resources[0] {
				devices[i].Replicas = max(devices[i].Replicas, r.Replicas.Value)
				devices[i].Sharing = sharing.Strategy
				matched = true
			}
		}
		if devices[i].Sharing != "" && sharing.Rename {
			devices[i].Resources = []string{gpu.SharedResource(d.Resources[0])}
		}
	}
	if !matched && len(devices) > 0 {
		r := sharing.Resources[0]
		n.addObstacle(SharingUnmatched, notes(diag.Notef(r.Pos, "name: %s", r.Name)),
			"config %s shares %s, and the node has only %s", n.Config.Key, r.Name, devices[0].Resources[0])
	}
	return devices
}

func (n *Node) strategyNotes() []diag.Note {
	return append(notes(n.Strategy.Note()), n.migConfigNotes()...)
}

func (n *Node) migConfigNotes() []diag.Note {
	if n.Labels[site.LabelMIGConfig] == "" {
		return nil
	}
	return notes(n.LabelNote(site.LabelMIGConfig))
}
