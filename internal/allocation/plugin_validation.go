package allocation

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var flagValues = map[string][]string{
	site.FlagMIGStrategy:        {site.StrategyNone, site.StrategySingle, site.StrategyMixed},
	site.FlagDiscoveryStrategy:  {"auto", "nvml", "tegra"},
	site.FlagDeviceListStrategy: {"envvar", "volume-mounts", "cdi-annotations", "cdi-cri"},
	site.FlagDeviceIDStrategy:   {"uuid", "index"},
	site.FlagAllocationPolicy:   {"distributed", "packed"},
}

// FlagProblem says why the plugin refuses the value of a flag, or returns "".
func FlagProblem(name string, f site.Fact[string]) string {
	valid := flagValues[name]
	words := []string{f.Value}
	if name == site.FlagDeviceListStrategy {
		words = strings.Split(f.Value, ",")
	}
	if !f.Known || valid == nil || !slices.ContainsFunc(words, func(w string) bool { return !slices.Contains(valid, w) }) {
		return ""
	}
	return f.Path + " is " + strconv.Quote(f.Value) + ", and must be one of " + strings.Join(valid, ", ")
}

func (n *Node) acceptsFlags(p *site.Plugin) bool {
	accepts := true
	release := nvidia.PluginRelease(p)
	unread := map[string]bool{site.FlagDiscoveryStrategy: !release.HasDiscoveryStrategy, site.FlagAllocationPolicy: !release.HasAllocationPolicy}
	for _, name := range slices.Sorted(maps.Keys(flagValues)) {
		if unread[name] {
			continue
		}
		f := Flag(p, n.Config, name, flagValues[name][0])
		if problem := FlagProblem(name, f); problem != "" {
			n.addObstacle(BadFlag, notes(f.Note()), "%s", problem)
			accepts = false
		}
	}
	list := Flag(p, n.Config, site.FlagDeviceListStrategy, "")
	discovery := Flag(p, n.Config, site.FlagDiscoveryStrategy, "")
	if strings.Contains(list.Value, "cdi-cri") && !release.HasCDICRI {
		n.addObstacle(BadFlag, notes(list.Note(), p.Version.Note()), "the device plugin %s does not know the list strategy cdi-cri", p.Version.Value)
		return false
	}
	if strings.Contains(list.Value, "cdi-") && discovery.Value == "tegra" && release.HasDiscoveryStrategy {
		n.addObstacle(BadFlag, notes(list.Note(), discovery.Note()), "a CDI list strategy needs NVML, and the devices are discovered as tegra")
		return false
	}
	return accepts
}

// acceptsStrategy reports whether the plugin's MIG strategy allows the way in which the GPUs are partitioned.
func (n *Node) acceptsStrategy(release *nvidia.Release) bool {
	devices, empty := n.inventory()
	profiles := slices.Sorted(maps.Keys(devices))
	matchesExactly := site.Is(n.Strategy, site.StrategyMixed) == site.Yes && !release.MatchesProfileSubstring
	if i := slices.IndexFunc(profiles, gpu.IsComputeInstance); i >= 0 && matchesExactly {
		n.addObstacle(ComputeInstance, n.strategyNotes(), "the strategy mixed has no resource for the compute instance %s", profiles[i])
		return false
	}
	if site.Is(n.Strategy, site.StrategySingle) != site.Yes {
		return true
	}
	var problem string
	switch {
	case empty > 0:
		problem = "leaves a GPU in MIG mode with no instance"
	case devices[""] > 0 && len(profiles) > 1:
		problem = "has both whole and partitioned GPUs"
	case len(profiles) > 1:
		problem = "mixes " + diag.List(profiles)
	default:
		return true
	}
	subject := "the node"
	if n.MIGConfig != "" {
		subject = "MIG config " + n.MIGConfig
	}
	n.addObstacle(NotUniform, n.strategyNotes(), "the strategy single needs one profile on every GPU, and %s %s", subject, problem)
	return false
}

func (n *Node) acceptsMPS(p *site.Plugin, sharing *site.Sharing) bool {
	if sharing == nil || sharing.Strategy != site.MPS {
		return true
	}
	before := len(n.Obstacles)
	asked := diag.Notef(sharing.Pos, "config %s shares by MPS", n.Config.Key)
	if site.Is(n.Strategy, site.StrategyMixed) == site.Yes {
		n.addObstacle(MPSWithMixed, notes(asked, n.Strategy.Note()), "config %s uses MPS under the MIG strategy mixed", n.Config.Key)
	}
	if site.Is(Flag(p, n.Config, site.FlagMPSRoot, ""), "") == site.Yes {
		n.addObstacle(MPSWithoutRoot, notes(asked, diag.Notef(p.Pos, "%s has no MPS_ROOT", p.Name)),
			"config %s uses MPS, and the plugin has no MPS root", n.Config.Key)
	}
	if slices.ContainsFunc(n.GPUs, func(g GPU) bool { return g.Geometry != nil }) {
		n.addObstacle(MPSOnMIGDevices, append(notes(asked), n.migConfigNotes()...), "config %s uses MPS on GPUs in MIG mode", n.Config.Key)
	}
	if site.On(p.FeatureDiscovery) == site.No && n.Labels[site.LabelMPSCapable] != "true" && (n.Seen != nil || n.Pool != nil) {
		n.addObstacle(MPSWithoutDaemon, notes(p.FeatureDiscovery.Note(), asked),
			"config %s uses MPS, and nothing sets the label that brings the control daemon", n.Config.Key)
	}
	if p.LacksMPSDaemon {
		first, _ := nvidia.Newest(site.OperatorChart).Span(nvidia.FactKey, "devicePlugin.mps")
		n.addObstacle(MPSUnknown, notes(asked), "config %s uses MPS, and the operator runs no control daemon before %s", n.Config.Key, first.Version)
		return false
	}
	limit, gpuName := n.mpsLimit()
	for _, r := range sharing.Resources {
		if r.Name == gpu.Resource && r.Replicas.Value > limit {
			n.addObstacle(TooManyReplicas, notes(r.Replicas.Note()),
				"config %s asks for %d MPS replicas, and %s takes at most %d", n.Config.Key, r.Replicas.Value, gpuName, limit)
		}
	}
	return len(n.Obstacles) == before
}

func (n *Node) mpsLimit() (limit int, gpuName string) {
	if model := n.Hardware.Model; model != nil {
		return model.MaxMPSReplicas(), "model " + model.ID
	}
	major, err := strconv.Atoi(n.Labels[site.LabelComputeMajor])
	if err != nil {
		return MostMPSReplicas(), "any GPU"
	}
	minor, _ := strconv.Atoi(n.Labels[site.LabelComputeMinor])
	return gpu.MaxMPSReplicas(major, minor), "this GPU"
}

// MostMPSReplicas returns the highest limit on MPS replicas of any GPU.
func MostMPSReplicas() int { return gpu.MaxMPSReplicas(math.MaxInt8, 0) }
