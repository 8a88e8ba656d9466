package adopt

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// operatorRelease returns the release that the fleet will name, or the newest if the input has no version.
func (d *draft) operatorRelease() *nvidia.Release {
	release, _ := nvidia.For(site.OperatorChart, d.operatorInstall().Version.Value)
	return release
}

// givenOperatorValues returns the operator chart's values. If they were not given, it infers them from the cluster's objects.
func (d *draft) givenOperatorValues() *values.Value {
	op := d.operator()
	switch {
	case op == nil:
		return nil
	case op.Release != nil:
		return op.Release.Values
	case op.Spec != nil:
		return d.withDiscovery(policyValues(op.Spec, d.operatorInstall().Version.Value))
	}
	tree := withTolerations(nil, d.operatorRelease(), "daemonsets.tolerations", op.Operands)
	if site.On(op.MIG.Enabled) == site.No {
		tree = with(tree, "migManager.enabled", boolean(false))
	}
	if operatorPlugin(d.today.Site) == nil && d.today.Site.HasAll(site.KindDaemonSet) {
		tree = with(tree, allocpolicy.PathDevicePluginEnabled, boolean(false))
	}
	return d.withDiscovery(tree)
}

// withDiscovery adds what only the DaemonSets show: whether the chart installs Node Feature Discovery.
func (d *draft) withDiscovery(tree *values.Value) *values.Value {
	s := d.today.Site
	install := d.operator().Install
	name := install.Namespace + "/" + cmp.Or(install.Release, "gpu-operator") + "-node-feature-discovery-worker"
	if i := slices.IndexFunc(s.Discovery, func(worker site.Daemon) bool { return strings.HasSuffix(worker.Name, name) }); i >= 0 {
		return withTolerations(tree, d.operatorRelease(), "node-feature-discovery.worker.tolerations", s.Discovery[i].Placement)
	}
	if s.HasAll(site.KindDaemonSet) {
		return with(tree, "nfd.enabled", boolean(false))
	}
	return tree
}

// operatorValues returns the values that the pools do not derive.
func (d *draft) operatorValues() *values.Value {
	tree := withoutPaths(d.givenOperatorValues(), "mig.strategy", "migManager.config.default")
	tree = d.withoutStrategyVariable(tree)
	if d.profile.overrides[allocpolicy.ComponentGPUOperator].At("driver.enabled").Text() == "false" {
		tree = withoutPaths(tree, "driver.version")
	} else {
		tree = d.withPinnedDriver(d.withChartDriverResource(tree))
	}
	if d.anyPool(func(p *pool) bool { return p.advertiser == site.DevicePlugin }) {
		tree = withoutPaths(tree, allocpolicy.PathDevicePluginEnabled)
	}
	if d.anyPool(func(p *pool) bool { return len(p.partitions) > 0 }) {
		if tree.At("migManager.enabled").Text() == "false" {
			d.notef("The MIG manager is off today, and pools with mig turn it on.")
		}
		tree = withoutPaths(tree, "migManager.enabled")
	}
	if len(d.pools) > 0 {
		tree = withoutPaths(tree, "clusterPolicy.deployCR")
	}
	if d.operator() != nil && fleet.AddsConfigSource(d.profile.selection, d.operatorRelease(), tree) {
		d.notef("The render sets RUNTIME_CONFIG_SOURCE for the container toolkit, as %s needs. That restarts the toolkit on every GPU node.", d.profile.selection)
	}
	tree = d.withMIGConfig(d.withPluginConfig(tree))
	return withoutRepeatedConfigMaps(d.withReleaseConfigMaps(tree))
}

// withoutStrategyVariable removes MIG_STRATEGY from the plugin's environment, without bringing back the chart's default list.
func (d *draft) withoutStrategyVariable(tree *values.Value) *values.Value {
	const path = "devicePlugin.env"
	rest := withoutVariable(tree, path, "MIG_STRATEGY")
	if tree.At(path) != nil && rest.At(path) == nil && d.operatorRelease().Defaults().At(path) != nil {
		return with(rest, path, listOf())
	}
	return rest
}

func (d *draft) anyPool(match func(*pool) bool) bool { return slices.ContainsFunc(d.pools, match) }

// chooseStrategy picks the MIG strategy that keeps today's resource names for MIG devices.
// A fleet has no strategy none, which for whole GPUs is the same as single.
func (d *draft) chooseStrategy() {
	var strategy string
	if op := d.runningOperator(); op != nil {
		strategy = op.Strategy.Value
	}
	for _, n := range d.nodes() {
		strategy = cmp.Or(strategy, n.Labels["nvidia.com/mig.strategy"], n.Strategy.Value)
		if n.Strategy.Known && slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return g.Geometry != nil }) {
			strategy = n.Strategy.Value
			break
		}
	}
	d.strategy = site.StrategySingle
	switch strategy {
	case site.StrategyMixed:
		d.strategy = strategy
	case site.StrategyNone:
		d.notef("The MIG strategy none becomes single, which names whole GPUs in the same way.")
	}
}
