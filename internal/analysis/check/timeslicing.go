package check

import (
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var timeSlicingRule = Rule{
	ID: "time-slicing-forbidden", Severity: diag.Error,
	Why: "The fleet's rule forbidTimeSlicing is set, since time-slicing gives no isolation of memory or faults. It covers pools, nodes outside them, " +
		"DeviceClasses, claims, and every plugin config, since one label would select it. What only allows time-slicing, or cannot be read, is a warning.",
	Fix: "share by MPS, or partition the GPUs by MIG",
	check: inFleet(func(s *Subject, c *fleet.Cluster, report Reporter) {
		if c.Spec.Rules.ForbidTimeSlicing {
			allOf(eachPool(slicedPool), slicedConfigs, unreadConfigs, ownConfigFile, slicedNodes, slicingGates, slicedClasses, slicedClaims)(s, report)
		}
	}),
}

func forbidsTimeSlicing(c *fleet.Cluster) diag.Note {
	return diag.Notef(c.Spec.Rules.Pos("forbidTimeSlicing"), "forbidTimeSlicing: true")
}

func isSliced(sharing *site.Sharing) bool {
	return sharing != nil && sharing.Strategy == site.TimeSlicing
}

func declaresSlicing(p *fleet.Pool) bool { return p != nil && p.Devices[0].Sharing == site.TimeSlicing }

func slicedPool(c *fleet.Cluster, p *fleet.Pool, report Reporter) {
	if declaresSlicing(p) {
		report.Citing(diag.Notef(p.Pos("sharing", "strategy"), "strategy: time-slicing"), forbidsTimeSlicing(c)).
			Errorf("pool %s uses time-slicing, which the site forbids", p.Name)
	}
}

// slicedConfigs reports each plugin config that time-slices, with the nodes that get it. A pool's own config is left to slicedPool.
func slicedConfigs(s *Subject, report Reporter) {
	seen := map[string]bool{}
	for _, config := range s.Site.PluginConfigs {
		if !isSliced(config.Sharing) {
			continue
		}
		seen[config.Key] = true
		var nodes []string
		for _, n := range s.Nodes {
			if n.Config != nil && n.Config.Key == config.Key && !declaresSlicing(s.pool(n)) {
				nodes = append(nodes, n.Names...)
			}
		}
		ofPool := config.Key != "" && slices.ContainsFunc(s.Site.Fleet.Pools, func(p *site.Pool) bool { return p.Labels[site.LabelPluginConfig] == config.Key })
		if ofPool && len(nodes) == 0 {
			continue
		}
		fix := "remove the config, or share by MPS"
		if len(nodes) > 0 {
			fix = "put the nodes in a pool that does not time-slice, and remove the config from your values"
		}
		report.OnNodes(nodes...).Citing(diag.Notef(config.Sharing.Pos, "sharing.timeSlicing"), forbidsTimeSlicing(s.Fleet)).Fixf("%s", fix).
			Errorf("%s has time-slicing, which the site forbids", strings.TrimSpace("plugin config "+config.Key))
	}
	// A kept config only warns, or the change that ends time-slicing could not be rendered.
	for _, config := range s.rendered().Site.PluginConfigs {
		if isSliced(config.Sharing) && !seen[config.Key] {
			report.Citing(forbidsTimeSlicing(s.Fleet)).Fixf("once apply has moved its nodes, render with --narrow and install that").
				Warnf("the render keeps plugin config %s, which has time-slicing", config.Key)
		}
	}
}

func unreadConfigs(s *Subject, report Reporter) {
	for _, p := range s.Site.Plugins {
		ref := p.ConfigMap
		if site.On(p.Enabled) == site.No || site.Is(ref.Name, "") == site.Yes {
			continue
		}
		cited := report.Citing(ref.Name.Note(), forbidsTimeSlicing(s.Fleet))
		hidden := ref.Opaque || slices.ContainsFunc(slices.Collect(maps.Values(p.Configs)), func(c *site.PluginConfig) bool { return c.Opaque })
		// The fleet takes over a hand-made ConfigMap to add its pools' configs, and the default then shows that there are others.
		lacksDefault := p.Default.Value != "" && p.Configs[p.Default.Value] == nil && !s.Site.HasAll(site.KindConfigMap)
		switch {
		case hidden:
			cited.Fixf("write the configs out").Warnf("a placeholder hides whether ConfigMap %s has time-slicing, which the site forbids", ref.Name.Value)
		case p.Runner == site.ByOwnChart && !ref.Name.Known && ref.Name.Path != "":
			cited.Fixf("mount its config from a ConfigMap, and give that too").
				Warnf("%s reads a config that the input does not show, and that may have time-slicing, which the site forbids", p.Name)
		case ref.Name.Value != "" && (ref.Found == site.Unknown || lacksDefault):
			cited.Fixf("give the ConfigMap too, or a dump that includes ConfigMaps").
				Warnf("ConfigMap %s was not given, and may have time-slicing, which the site forbids", ref.Name.Value)
		}
	}
}

// ownConfigFile reports the settings that point the operator's plugin at another file than the config that its node selects.
func ownConfigFile(s *Subject, report Reporter) {
	op := s.Site.Operator
	if p := operatorPlugin(s.Site); p == nil || site.On(p.Enabled) == site.No {
		return
	}
	plugin := op.Spec.Get("devicePlugin")
	if op.Release != nil {
		plugin = op.Release.Values.Get("devicePlugin")
	}
	warn := func(at *values.Value, setting string) {
		report.Citing(diag.Notef(at.Pos(), "%s", setting), forbidsTimeSlicing(s.Fleet)).Fixf("remove it, and put the config under devicePlugin.config.data").
			Warnf("%s gives the plugin a file that may have time-slicing, which the site forbids", setting)
	}
	for _, variable := range plugin.Get("env").Items() {
		value := variable.Get("value").Text()
		if variable.Get("name").Text() == "CONFIG_FILE" && value != "" && value != nvidia.ManagedConfigFile {
			warn(variable, "CONFIG_FILE in devicePlugin.env")
		}
	}
	for _, argument := range plugin.Get("args").Items() {
		if nvidia.NamesConfigFile(argument.Text()) {
			warn(argument, "devicePlugin.args")
		}
	}
}

// slicedNodes reports the nodes that are time-sliced by something other than a config in the input.
func slicedNodes(s *Subject, report Reporter) {
	for _, node := range s.Site.Nodes {
		n := s.Node(node.Name)
		if n == nil || declaresSlicing(s.pool(n)) {
			continue
		}
		report := report.OnNodes(node.Name)
		label := slicingLabel(node)
		advertised := n.Advertised.Plugin[gpu.Resource] + n.Advertised.Plugin[gpu.SharedResource(gpu.Resource)]
		hw := n.Hardware
		unexplained := hw.Platform == site.PlatformGPUs{} && len(hw.MIGDevices) == 0 && node.Labels[labelSharing] == ""
		switch {
		case hw.Platform.Sharing == site.TimeSlicing:
			report.Citing(diag.Notef(node.Pos, "its labels ask for time-sharing"), forbidsTimeSlicing(s.Fleet)).Fixf("replace their node pool with one without time-sharing").
				Errorf("the platform uses time-slicing, which the site forbids")
		case n.Config != nil || n.Predicted && n.Advertiser != site.External:
			continue // The input decides what the node will advertise, whatever it does today.
		case label != "":
			// apply may be about to end it on a node of a pool.
			stays := n.Pool == nil || n.Pool.Advertiser == site.External
			report.Citing(diag.Notef(node.LabelPos(label), "label %s=%s", label, node.Labels[label]), forbidsTimeSlicing(s.Fleet)).
				Fixf("turn it off in the plugin that serves the nodes, or put them in a pool").
				Reportf(errorIf(stays), "the device plugin uses time-slicing, which the site forbids")
		case unexplained && hw.GPUs > 0 && advertised > hw.GPUs:
			report.Citing(diag.Notef(node.Pos, "%d devices on %s", advertised, diag.Count(hw.GPUs, "GPU")), forbidsTimeSlicing(s.Fleet)).
				Fixf("give the config of the plugin that serves the nodes").
				Warnf("more devices are advertised than there are GPUs, as under time-slicing, which the site forbids")
		}
	}
}

const (
	sharingSuffix = ".sharing-strategy"
	labelSharing  = gpu.Resource + sharingSuffix
)

// slicingLabel returns the label by which GPU Feature Discovery says that a node is time-sliced, or "".
func slicingLabel(node *site.Node) string {
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if strings.HasPrefix(key, "nvidia.com/") && strings.HasSuffix(key, sharingSuffix) && node.Labels[key] == string(site.TimeSlicing) {
			return key
		}
	}
	// The releases without that label know no other way to share.
	if node.Labels[labelSharing] == "" && strings.HasSuffix(node.Labels[site.LabelGPUProduct], "-SHARED") {
		return site.LabelGPUProduct
	}
	return ""
}

func slicingGates(s *Subject, report Reporter) {
	d := s.rendered().Site.DRA
	if d == nil || site.On(d.GPUs) == site.No {
		return
	}
	release, _ := nvidia.For(site.DRAChart, d.Version.Value)
	if len(release.Gates) == 0 {
		gated := nvidia.First(site.DRAChart, func(r *nvidia.Release) bool { return r.HasGate(nvidia.GateTimeSlicing) })
		report.Citing(d.Version.Note(), forbidsTimeSlicing(s.Fleet)).Fixf("use %s or later, where it needs the gate %s", gated.Version, nvidia.GateTimeSlicing).
			Warnf("the DRA driver %s lets any claim ask for time-slicing, which the site forbids", d.Version.Value)
	}
	if gate := release.Gate(d.Gates, nvidia.GateTimeSlicing); site.On(gate) != site.No {
		report.Citing(gate.Note(), forbidsTimeSlicing(s.Fleet)).Fixf("turn the gate off").
			Warnf("the DRA driver's gate %s lets any claim ask for time-slicing, which the site forbids", nvidia.GateTimeSlicing)
	}
}

func (s *Subject) sharingOf(entry resourcev1.DeviceConfiguration) site.SharingStrategy {
	config, _ := allocation.ReadDeviceConfig(s.Site.DRA, entry)
	return config.Sharing
}

func slicedClasses(s *Subject, report Reporter) {
	for _, class := range s.Site.DeviceClasses {
		if s.classShares(class, site.TimeSlicing) {
			report.Citing(diag.Notef(class.Pos, "DeviceClass %s", class.Name), forbidsTimeSlicing(s.Fleet)).Fixf("remove sharing from its config").
				Errorf("DeviceClass %s asks for time-slicing, which the site forbids", class.Name)
		}
	}
}

func (s *Subject) classShares(class site.DeviceClass, strategy site.SharingStrategy) bool {
	return slices.ContainsFunc(class.Config, func(c resourcev1.DeviceClassConfiguration) bool {
		return s.sharingOf(c.DeviceConfiguration) == strategy
	})
}

func (s *Subject) claimShares(claim *resourcev1.ResourceClaimSpec, strategy site.SharingStrategy) bool {
	return slices.ContainsFunc(claim.Devices.Config, func(c resourcev1.DeviceClaimConfiguration) bool {
		return s.sharingOf(c.DeviceConfiguration) == strategy
	})
}

// slicedClaims reports the claims that ask for time-slicing. Those in the cluster only warn, so that a user cannot block a rollout.
func slicedClaims(s *Subject, report Reporter) {
	rule := forbidsTimeSlicing(s.Fleet)
	report = report.Fixf("give each pod a device of its own, or share by MPS")
	for _, w := range s.Site.Submitted {
		if w.Claim != nil && s.claimShares(w.Claim, site.TimeSlicing) {
			report.Citing(diag.Notef(w.Pos, "%s", &w), rule).Errorf("%s asks for time-slicing, which the site forbids", &w)
		}
	}
	var asking, shared []string
	for _, t := range s.Site.Cluster.ClaimTemplates {
		if s.claimShares(&t.Spec.Spec, site.TimeSlicing) {
			asking = append(asking, t.Namespace+"/"+t.Name)
		}
	}
	for _, claim := range s.Site.Cluster.Claims {
		if s.claimShares(&claim.Spec, site.TimeSlicing) {
			asking = append(asking, claim.Namespace+"/"+claim.Name)
		} else if s.takesTurns(claim) {
			shared = append(shared, claim.Namespace+"/"+claim.Name)
		}
	}
	if len(asking) > 0 {
		report.Citing(rule).Warnf("claims or their templates ask for time-slicing, which the site forbids: %s", diag.List(asking))
	}
	if len(shared) > 0 {
		report.Citing(rule).Warnf("several pods use one claim's GPU without MPS, and so by time-slicing, which the site forbids: %s", diag.List(shared))
	}
}

// takesTurns reports whether several pods use the GPUs of one claim without MPS.
func (s *Subject) takesTurns(claim *resourcev1.ResourceClaim) bool {
	if len(claim.Status.ReservedFor) < 2 || claim.Status.Allocation == nil || s.claimShares(&claim.Spec, site.MPS) {
		return false
	}
	byMPS := slices.ContainsFunc(s.Site.DeviceClasses, func(c site.DeviceClass) bool {
		return site.NamesClass(&claim.Spec, c.Name) && s.classShares(c, site.MPS)
	})
	return !byMPS && slices.ContainsFunc(claim.Status.Allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool {
		return r.Driver == site.DRADriverName
	})
}
