package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// operator reads the GPU Operator from the best available source: its values, a
// ClusterPolicy, a GPUCluster, or else the DaemonSets that it created.
func (b *builder) operator() {
	policies := b.proposed.policies
	if len(policies) == 0 {
		policies = b.dump.policies
	}
	gpuClusters := slices.Concat(b.proposed.gpuClusters, b.dump.gpuClusters)
	installed := len(policies)+len(gpuClusters)+len(b.daemons(operand, operatorPlugin)) > 0
	r := b.release(site.OperatorChart, installed)
	switch {
	case r != nil:
		b.operatorFromValues(r)
	case len(policies) > 0:
		b.operatorFromPolicy(policies)
		if len(gpuClusters) > 0 {
			b.site.Operator.GPUCluster = site.Given(true, "GPUCluster "+nameOf(gpuClusters[0]), gpuClusters[0].Pos())
		}
	case len(gpuClusters) > 0:
		b.operatorFromGPUCluster(gpuClusters[0])
	case installed || len(b.proposed.drivers)+len(b.dump.drivers) > 0:
		b.operatorFromDaemonSets()
	default:
		return
	}
	b.site.Operator.ConfigMaps = b.configMapsBeside(b.site.Operator.Install)
	b.driverResources()
}

func (b *builder) operatorFromValues(r *resolved) {
	s := b.chartSettings(r, nvidia.PolicyDefaults())
	op := &site.Operator{Install: overlay(b.installedOperator(), r.Install), Pos: r.Pos, Release: r.Release}
	op.ClusterPolicy = s.condition("clusterPolicy.deployCR")
	op.GPUCluster = s.condition("gpuCluster.deployCR")
	if site.On(op.ClusterPolicy) == site.No && site.On(op.GPUCluster) != site.Yes {
		// The ClusterPolicy comes from elsewhere, so these values decide nothing.
		if policies := slices.Concat(b.proposed.policies, b.dump.policies); len(policies) > 0 {
			b.operatorFromPolicy(policies[:1])
			return
		}
		s.user = nil
		s.partial = true
	}
	b.dropChartObjects()
	b.addExtraObjects(r.Values)
	op.Driver.ByResource = s.condition("driver.nvidiaDriverCRD.enabled")
	op.Discovery = s.condition("nfd.enabled")
	b.readOperator(op, s, true)
	if site.On(op.Discovery) == site.Yes {
		placement := s.placement("node-feature-discovery.worker.")
		b.site.Discovery = append(b.site.Discovery, site.Daemon{Name: "the chart's Node Feature Discovery", Pos: r.Pos, Placement: placement})
	}
	if site.On(op.Driver.ByResource).And(site.On(s.condition("driver.nvidiaDriverCRD.deployDefaultCR"))) == site.Yes {
		daemon := site.Daemon{Name: "default", Pos: op.Driver.ByResource.Pos, Placement: op.Operands}
		op.Driver.Resources = []site.DriverResource{{Daemon: daemon, Image: op.Driver.Image, Default: true}}
	}
}

func (b *builder) operatorFromPolicy(policies []*values.Value) {
	policy := policies[0]
	for _, other := range policies[1:] {
		if nameOf(other) == nameOf(policy) {
			policy = values.Merge(policy, other)
			continue
		}
		first := diag.Notef(policy.Pos(), "ClusterPolicy %s", nameOf(policy))
		b.addConflict(site.OperatorChart, first, diag.Notef(other.Pos(), "ClusterPolicy %s", nameOf(other)))
	}
	s := b.specSettings(policy, nvidia.PolicyDefaults())
	op := &site.Operator{Install: b.installedOperator(), Pos: policy.Pos(), Spec: policy.Get("spec")}
	if len(b.proposed.policies) > 0 {
		op.Policy = policy.Get("spec")
	}
	if namespace := b.proposed.subscribedIn; namespace != "" {
		op.Install = overlay(op.Install, site.Install{Namespace: namespace, Controller: site.ACM})
	}
	op.ClusterPolicy = site.Given(true, "ClusterPolicy "+nameOf(policy), policy.Pos())
	op.GPUCluster = site.Given(false, "GPUCluster", diag.Pos{})
	op.Driver.ByResource = s.flag("driver.useNvidiaDriverCRD")
	b.readOperator(op, s, false)
}

func (b *builder) operatorFromGPUCluster(doc *values.Value) {
	op := &site.Operator{Install: b.installedOperator(), Pos: doc.Pos()}
	op.ClusterPolicy = site.Given(false, "ClusterPolicy", diag.Pos{})
	op.GPUCluster = site.Given(true, "GPUCluster "+nameOf(doc), doc.Pos())
	b.readOperator(op, b.specSettings(doc, nvidia.PolicyDefaults()), false)
	op.Driver = site.Driver{ByResource: site.Given(true, op.GPUCluster.Path, doc.Pos())}
}

func (b *builder) specSettings(doc, defaults *values.Value) settings {
	return settings{user: doc.Get("spec"), defaults: defaults, removed: defaults, pos: doc.Pos(), invalid: &b.site.Invalid}
}

// readOperator reads the settings that have the same path in the chart's values
// and in a ClusterPolicy. chart says which of the two s reads.
func (b *builder) readOperator(op *site.Operator, s settings, chart bool) {
	b.site.Operator = op
	op.Strategy = s.choice("mig.strategy", site.StrategyNone, site.StrategySingle, site.StrategyMixed)
	op.CDI = s.flag("cdi.enabled")
	op.NRI = s.flag("cdi.nriPluginEnabled")
	op.Sandbox = s.flag("sandboxWorkloads.enabled")
	op.DefaultWorkload = s.text("sandboxWorkloads.defaultWorkload")
	op.Operands = anywhere(s.tolerations("daemonsets.tolerations"))
	if op.Operands.Tolerations.Known && len(op.Operands.Tolerations.Value) == 0 {
		op.Operands.Tolerations.Value = settings{defaults: nvidia.PolicyDefaults()}.tolerations("daemonsets.tolerations").Value
	}
	op.Driver.Enabled = s.flag("driver.enabled")
	op.Driver.Image = driverImage(s, "driver.")
	op.Driver.InstallDir = s.text("hostPaths.driverInstallDir")
	op.Driver.EvictionLabel = s.variable("driver.manager.env", "NODE_LABEL_FOR_GPU_POD_EVICTION", "")
	op.Toolkit.Enabled = s.flag("toolkit.enabled")
	op.Toolkit.Socket = s.variable("toolkit.env", "CONTAINERD_SOCKET", "/run/containerd/containerd.sock")
	if vars, _ := s.env("toolkit.env"); vars["RUNTIME_SOCKET"].Path != "" && op.Toolkit.Socket.Pos.IsDefault() {
		op.Toolkit.Socket = vars["RUNTIME_SOCKET"]
	}
	if site.On(op.GPUCluster) == site.Yes && site.On(op.ClusterPolicy) == site.No {
		off := site.Fact[bool]{Known: true, Path: op.GPUCluster.Path, Pos: op.GPUCluster.Pos}
		op.Toolkit.Enabled = off
		op.MIG.Enabled = off
		return
	}
	b.readMIGManager(op, s, chart)
	b.site.Plugins = append(b.site.Plugins, b.operatorPlugin(op, s, chart))
}

func anywhere(tolerations site.Fact[[]corev1.Toleration]) site.Placement {
	return site.Placement{
		Selector: site.Fact[map[string]string]{Known: true}, Affinity: site.Fact[*corev1.NodeSelector]{Known: true}, Tolerations: tolerations,
	}
}

func driverImage(s settings, prefix string) site.DriverImage {
	return site.DriverImage{Repository: s.text(prefix + "repository"), Version: s.text(prefix + "version"), Precompiled: s.flag(prefix + "usePrecompiled")}
}

func (b *builder) readMIGManager(op *site.Operator, s settings, chart bool) {
	m := &op.MIG
	m.Enabled = s.flag("migManager.enabled")
	m.Default = s.choice("migManager.config.default", site.AllDisabled)
	m.Reboot = s.variable("migManager.env", "WITH_REBOOT", "false")
	if !chart && s.user.At("migManager.config").IsSet() && s.user.At("migManager.config.default") == nil {
		m.Default.Value = site.AllDisabled // The CRD's default applies only if the enclosing map exists.
	}
	var found *configMap
	m.ConfigMap, found = b.configMapRef(s, "migManager.config", op.Namespace, chart)
	if m.ConfigMap.Name.Value == site.BuiltInMIGConfigMap && site.On(m.ConfigMap.Create) != site.Yes {
		m.ConfigMap.Name.Value = ""
		m.ConfigMap.Found = site.Unknown
		m.ConfigMap.Data = nil
	} else if found != nil && site.On(m.Enabled) != site.No {
		m.File = b.migConfig(found)
	}
}

func (b *builder) operatorPlugin(op *site.Operator, s settings, chart bool) *site.Plugin {
	p := &site.Plugin{
		Daemon:  site.Daemon{Name: "the operator's device plugin", Pos: op.Pos, Placement: op.Operands.Selecting(site.LabelDeployPlugin, "true")},
		Enabled: s.flag("devicePlugin.enabled"), Default: s.text("devicePlugin.config.default"), Fallbacks: []string{"empty"},
		FeatureDiscovery: s.flag("gfd.enabled"),
	}
	// The operator sets these in the plugin's environment, and then applies devicePlugin.env.
	p.Flags = map[string]site.Fact[string]{
		site.FlagMPSRoot:            site.Given("/run/nvidia/mps", "MPS_ROOT", diag.Pos{}),
		site.FlagDeviceListStrategy: site.Given("envvar", "DEVICE_LIST_STRATEGY", diag.Pos{}),
		site.FlagDeviceIDStrategy:   site.Given("uuid", "DEVICE_ID_STRATEGY", diag.Pos{}),
	}
	if site.Is(op.Strategy, "") != site.Yes {
		p.Flags[site.FlagMIGStrategy] = op.Strategy
	}
	vars, known := s.env("devicePlugin.env")
	p.FlagsKnown = known
	if !known {
		delete(p.Flags, site.FlagMIGStrategy)
	}
	setFlags(p, vars, read(s, "devicePlugin.args", textList))
	var found *configMap
	p.ConfigMap, found = b.configMapRef(s, "devicePlugin.config", op.Namespace, chart)
	p.Configs = b.pluginConfigs(found)
	return p
}

func textList(v *values.Value) ([]string, string) {
	var list []string
	for _, item := range v.Items() {
		list = append(list, item.Text())
	}
	return list, needUnless(v == nil || v.Kind() == values.List, "a list")
}

// driverResources adds the NVIDIADriver objects. The chart's values take
// precedence over the object that the chart created.
func (b *builder) driverResources() {
	d := &b.site.Operator.Driver
	for _, doc := range slices.Concat(b.proposed.drivers, b.dump.drivers) {
		if slices.ContainsFunc(d.Resources, func(r site.DriverResource) bool { return r.Name == nameOf(doc) }) {
			continue
		}
		s := b.specSettings(doc, nil)
		placement := anywhere(s.tolerations("tolerations"))
		placement.Selector = s.placement("").Selector
		placement.Tolerations.Value = append(placement.Tolerations.Value, corev1.Toleration{Key: gpu.Resource, Operator: corev1.TolerationOpExists})
		d.Resources = append(d.Resources, site.DriverResource{
			Daemon: site.Daemon{Name: nameOf(doc), Pos: doc.Pos(), Placement: placement},
			Image:  driverImage(s, ""), Default: s.flag("default").Value,
		})
	}
}
