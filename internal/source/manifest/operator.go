package manifest

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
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
	op := &site.Operator{Install: overlay(b.installedOperator(), r.Install), Pos: r.Pos, Release: r.Release}
	s := b.chartSettings(r, op.Version)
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
	if s.keys.Has("extraObjects") {
		b.addExtraObjects(r.Values)
	}
	op.Driver.ByResource = s.condition("driver.nvidiaDriverCRD.enabled")
	op.Discovery = s.condition("nfd.enabled")
	b.readOperator(op, s, true)
	if site.On(op.Discovery) == site.Yes {
		placement := s.placement("node-feature-discovery.worker.")
		b.site.Discovery = append(b.site.Discovery, site.Daemon{Name: "the chart's Node Feature Discovery", Pos: r.Pos, Placement: placement})
	}
	if site.On(op.Driver.ByResource).And(site.On(s.condition("driver.nvidiaDriverCRD.deployDefaultCR"))) == site.Yes {
		daemon := site.Daemon{Name: "default", Pos: op.Driver.ByResource.Pos, Placement: op.Operands}
		daemon.Selector = typed[map[string]string](s, "driver.nvidiaDriverCRD.nodeSelector", "a map of text")
		yields := !s.named || !s.release.DefaultDriverSelectsAll
		op.Driver.Resources = []site.DriverResource{{Daemon: daemon, Image: op.Driver.Image, Default: yields}}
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
	op := &site.Operator{Install: b.installedOperator(), Pos: policy.Pos(), Spec: policy.Get("spec")}
	s := b.policySettings(policy, op.Version)
	if len(b.proposed.policies) > 0 {
		op.Policy = policy.Get("spec")
	}
	if namespace := b.proposed.subscribedIn; namespace != "" {
		op.Install = overlay(op.Install, site.Install{Namespace: namespace, Controller: site.ACM})
	}
	op.ClusterPolicy = site.Given(true, "ClusterPolicy "+nameOf(policy), policy.Pos())
	op.GPUCluster = site.Given(false, "GPUCluster", diag.Pos{})
	op.Driver.ByResource = s.flag("driver.useNvidiaDriverCRD")
	if c := failedCondition(policy); c != nil {
		op.Failure = diag.Note{Pos: c.Locate("message"), Message: c.Get("message").Text()}
	}
	b.readOperator(op, s, false)
}

// failedCondition returns the condition in which the operator says why it cannot reconcile, or nil. It also
// sets the condition Error while it merely waits for its pods, with another reason.
func failedCondition(policy *values.Value) *values.Value {
	for _, c := range policy.At("status.conditions").Items() {
		if c.Get("type").Text() == "Error" && c.Get("status").Text() == "True" && c.Get("reason").Text() == "ReconcileFailed" {
			return c
		}
	}
	return nil
}

// operandNamespace returns where the operands read their ConfigMaps. Operators before v1.9 keep them in a namespace of their own.
func (b *builder) operandNamespace(op *site.Operator) string {
	operands := b.daemons(operand, operatorPlugin)
	sameRelease := func(policy *values.Value) bool {
		return policy.Get("metadata", "annotations", site.AnnotationHelmNamespace).Text() == op.Namespace
	}
	if len(operands) > 0 && slices.ContainsFunc(b.dump.policies, sameRelease) {
		return operands[0].Namespace
	}
	return op.Namespace
}

func (b *builder) operatorFromGPUCluster(doc *values.Value) {
	op := &site.Operator{Install: b.installedOperator(), Pos: doc.Pos()}
	op.ClusterPolicy = site.Given(false, "ClusterPolicy", diag.Pos{})
	op.GPUCluster = site.Given(true, "GPUCluster "+nameOf(doc), doc.Pos())
	b.readOperator(op, b.policySettings(doc, op.Version), false)
	op.Driver = site.Driver{ByResource: site.Given(true, op.GPUCluster.Path, doc.Pos())}
}

func (b *builder) specSettings(doc *values.Value) settings {
	return settings{user: doc.Get("spec"), pos: doc.Pos(), invalid: &b.site.Invalid}
}

// policySettings returns the settings of a ClusterPolicy or a GPUCluster under that version of the operator.
func (b *builder) policySettings(doc *values.Value, version site.Fact[string]) settings {
	s := b.specSettings(doc)
	s.release, s.named = nvidia.For(site.OperatorChart, version.Value)
	s.defaults = s.release.PolicyDefaults()
	s.removed = s.defaults
	return s
}

// readOperator reads the settings that have the same path in the chart's values
// and in a ClusterPolicy. chart says which of the two s reads.
func (b *builder) readOperator(op *site.Operator, s settings, chart bool) {
	b.site.Operator = op
	op.Strategy = s.choice("mig.strategy", site.StrategyNone, site.StrategySingle, site.StrategyMixed)
	op.LabelStrategy = labelStrategy(s, op.Strategy)
	op.CDI = s.flag("cdi.enabled")
	op.NRI = s.flag("cdi.nriPluginEnabled")
	op.NativeCDI = nativeCDI(s, op.CDI)
	op.RuntimeClass = s.text("operator.runtimeClass")
	op.RuntimeClass.Value = cmp.Or(op.RuntimeClass.Value, "nvidia")
	op.KubeletRoot = s.text("hostPaths.kubeletRootDir")
	op.KubeletRoot.Value = cmp.Or(op.KubeletRoot.Value, distribution.StockKubeletRoot)
	op.LabelsNamespace = s.flag("psa.enabled")
	op.PriorityClasses = operatorPriorityClasses(s, op, chart)
	op.Sandbox = s.flag("sandboxWorkloads.enabled")
	op.DefaultWorkload = s.text("sandboxWorkloads.defaultWorkload")
	op.Operands = anywhere(s.tolerations("daemonsets.tolerations"))
	if op.Operands.Tolerations.Known && len(op.Operands.Tolerations.Value) == 0 {
		op.Operands.Tolerations.Value = settings{defaults: s.removed}.tolerations("daemonsets.tolerations").Value
	}
	op.Driver.Enabled = s.flag("driver.enabled")
	op.Driver.Image = driverImage(s, "driver.")
	op.Driver.GDS = s.flag("gds.enabled")
	op.Driver.InstallDir = s.text("hostPaths.driverInstallDir")
	op.Driver.EvictionLabel = s.variable("driver.manager.env", "NODE_LABEL_FOR_GPU_POD_EVICTION", "")
	op.Toolkit = toolkit(s)
	if site.On(op.GPUCluster) == site.Yes && site.On(op.ClusterPolicy) == site.No {
		off := site.Fact[bool]{Known: true, Path: op.GPUCluster.Path, Pos: op.GPUCluster.Pos}
		op.Toolkit.Enabled = off
		op.MIG.Enabled = off
		return
	}
	b.readMIGManager(op, s, chart)
	b.site.Plugins = append(b.site.Plugins, b.operatorPlugin(op, s, chart))
}

func nativeCDI(s settings, cdi site.Fact[bool]) site.Fact[bool] {
	cdi.Value = cdi.Value && s.release.NativeCDI
	if !s.named {
		cdi.Assumed = s.release.Version
	}
	return cdi
}

func toolkit(s settings) site.Toolkit {
	t := site.Toolkit{Enabled: s.flag("toolkit.enabled"), Version: s.text("toolkit.version"), InstallDir: s.text("toolkit.installDir")}
	t.Env.Path = "toolkit.env"
	t.Env.Value, t.Env.Known = s.env(t.Env.Path)
	return t
}

func operatorPriorityClasses(s settings, op *site.Operator, chart bool) []site.Fact[string] {
	operands := s.text("daemonsets.priorityClassName")
	operands.Value = cmp.Or(operands.Value, "system-node-critical") // The operator's own manifests have it.
	classes := []site.Fact[string]{operands}
	if chart {
		classes = append(classes, s.text("operator.priorityClassName"))
	}
	if site.On(op.Discovery) == site.Yes {
		classes = append(classes, s.text("node-feature-discovery.priorityClassName"))
	}
	return classes
}

func anywhere(tolerations site.Fact[[]corev1.Toleration]) site.Placement {
	return site.Placement{
		Selector: site.Fact[map[string]string]{Known: true}, Affinity: site.Fact[*corev1.NodeSelector]{Known: true}, Tolerations: tolerations,
	}
}

// labelStrategy returns the MIG strategy of GPU Feature Discovery, which takes the first of two variables that is not empty.
func labelStrategy(s settings, strategy site.Fact[string]) site.Fact[string] {
	if own := s.variable("gfd.env", "GFD_MIG_STRATEGY", ""); site.Is(own, "") != site.Yes {
		return own
	}
	if shared := s.variable("gfd.env", "MIG_STRATEGY", ""); site.Is(shared, "") != site.Yes {
		return shared
	}
	return strategy
}

func driverImage(s settings, prefix string) site.DriverImage {
	return site.DriverImage{
		Repository: s.text(prefix + "repository"), Version: s.text(prefix + "version"), Precompiled: s.flag(prefix + "usePrecompiled"),
		Modules: modules(s, prefix),
	}
}

// modules reads the type of kernel modules. Releases without the key kernelModuleType have a switch for the open ones.
func modules(s settings, prefix string) site.Fact[string] {
	if s.named && !s.release.PolicyKeys().Has("driver.kernelModuleType") {
		open := s.flag(prefix + "useOpenKernelModules")
		f := site.Fact[string]{Value: site.ModulesProprietary, Known: open.Known, Path: "the module type by " + open.Path, Pos: open.Pos}
		if open.Value {
			f.Value = site.ModulesOpen
		}
		return f
	}
	f := s.choice(prefix+"kernelModuleType", site.ModulesAuto, site.ModulesOpen, site.ModulesProprietary)
	f.Value = cmp.Or(f.Value, site.ModulesAuto)
	return f
}

func (b *builder) readMIGManager(op *site.Operator, s settings, chart bool) {
	m := &op.MIG
	m.Enabled = s.flag("migManager.enabled")
	m.Default, m.DefaultLost = migDefault(s, chart)
	m.Reboot = s.variable("migManager.env", "WITH_REBOOT", "false")
	if !chart && s.user.At("migManager.config").IsSet() && s.user.At("migManager.config.default") == nil {
		m.Default.Value = site.AllDisabled // The CRD's default applies only if the enclosing map exists.
	}
	var found *configMap
	m.ConfigMap, found = b.configMapRef(s, "migManager.config", b.operandNamespace(op), chart)
	if s.named && (!s.release.GeneratesMIGConfigs || m.ConfigMap.Name.Value == site.BuiltInMIGConfigMap) {
		m.BuiltIn = s.release.MIGConfigs()
	}
	if m.ConfigMap.Name.Value == site.BuiltInMIGConfigMap && site.On(m.ConfigMap.Create) != site.Yes {
		m.ConfigMap.Name.Value = ""
		m.ConfigMap.Found = site.Unknown
		m.ConfigMap.Data = nil
	} else if found != nil && site.On(m.Enabled) != site.No {
		m.File = b.migConfig(found)
	}
}

// migDefault returns migManager.config.default as the ClusterPolicy stores it, and whether an empty one was lost on the way.
func migDefault(s settings, chart bool) (f site.Fact[string], lost bool) {
	const path = "migManager.config.default"
	if !chart || !s.release.UnquotedMIGDefault {
		return s.choice(path, site.AllDisabled), false
	}
	f = s.text(path)
	switch {
	case site.Is(f, nvidia.QuotedEmpty) == site.Yes:
		f.Value = ""
		return f, false
	case site.Is(f, "") == site.Yes:
		f.Value = site.AllDisabled // The CRD's default replaces a null.
		return f, true
	}
	return s.choice(path, site.AllDisabled), false
}

func (b *builder) operatorPlugin(op *site.Operator, s settings, chart bool) *site.Plugin {
	p := &site.Plugin{
		Daemon:  site.Daemon{Name: "the operator's device plugin", Pos: op.Pos, Placement: op.Operands.Selecting(site.LabelDeployPlugin, "true")},
		Enabled: s.flag("devicePlugin.enabled"), Default: s.text("devicePlugin.config.default"), Fallbacks: []string{"empty"},
		FeatureDiscovery: s.flag("gfd.enabled"), Version: pluginVersion(s.text("devicePlugin.repository").Value, s.text("devicePlugin.version")),
	}
	p.LacksMPSDaemon = s.named && !s.release.Keys().Has("devicePlugin.mps")
	if chart && s.release.UnquotedPluginDefault && p.Default.Value == nvidia.QuotedEmpty {
		p.Default.Value = ""
	}
	// The operator sets these in the plugin's environment, and then applies devicePlugin.env.
	p.Flags = map[string]site.Fact[string]{
		site.FlagMPSRoot:            site.Given("/run/nvidia/mps", "MPS_ROOT", diag.Pos{}),
		site.FlagDeviceListStrategy: site.Given("envvar", "DEVICE_LIST_STRATEGY", diag.Pos{}),
		site.FlagDeviceIDStrategy:   site.Given("uuid", "DEVICE_ID_STRATEGY", diag.Pos{}),
	}
	if cdi := op.NativeCDI; site.On(cdi) != site.No {
		p.Flags[site.FlagDeviceListStrategy] = site.Fact[string]{
			Value: "cdi-annotations,cdi-cri", Known: cdi.Known, Path: "DEVICE_LIST_STRATEGY under " + cdi.Path, Pos: cdi.Pos, Assumed: cdi.Assumed,
		}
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
	p.ConfigMap, found = b.configMapRef(s, "devicePlugin.config", b.operandNamespace(op), chart)
	p.Configs = b.pluginConfigs(p, found)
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
		s := b.specSettings(doc)
		s.release, s.named = nvidia.For(site.OperatorChart, b.site.Operator.Version.Value)
		placement := anywhere(s.tolerations("tolerations"))
		placement.Selector = s.placement("").Selector
		placement.Tolerations.Value = append(placement.Tolerations.Value, corev1.Toleration{Key: gpu.Resource, Operator: corev1.TolerationOpExists})
		d.Resources = append(d.Resources, site.DriverResource{
			Daemon: site.Daemon{Name: nameOf(doc), Pos: doc.Pos(), Placement: placement},
			Image:  driverImage(s, ""), Default: s.flag("default").Value, Spec: doc.Get("spec"),
		})
	}
}
