package check

import (
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var runtimeRules = []Rule{{
	ID: "runtime-class-needed", Severity: diag.Warning,
	Why:   "Without CDI only NVIDIA's runtime gives a container the driver and its GPUs. Where that is not the default runtime, a pod must name its RuntimeClass, and so must a standalone device plugin.",
	Fix:   "name the RuntimeClass, or make NVIDIA's runtime the default",
	check: allOf(eachNode(pluginNeedsRuntimeClass), eachNode(listStrategyBypassesCDI), eachDistribution(handlerMisnamed)),
}, {
	ID: "runtime-mode-unsupported", Severity: diag.Warning,
	Why:   "The NRI plugin runs in the toolkit's pod and needs a recent runtime, and old releases of the operator cannot use CDI on RKE2. The operator's own pods then get no GPU.",
	Fix:   "upgrade the runtime or the operator, or turn the mode off",
	check: allOf(eachNode(nriUnsupported), eachDistribution(cdiUnsupported)),
}}

func pluginNeedsRuntimeClass(s *Subject, n *allocation.Node, report Reporter) {
	p := n.Plugin()
	if p == nil || p.Runner != site.ByOwnChart || site.Is(p.RuntimeClass, "") != site.Yes {
		return
	}
	// A node that advertises shows that the plugin works, unless today's has the class that the proposal drops.
	before := s.before(n)
	dropsClass := before != nil && before.Plugin() != nil && before.Plugin().RuntimeClass.Value != ""
	why := n.RuncByDefault(s.Site)
	// A plugin that is set up for CDI loads the driver from a mount.
	if _, only := n.ListsForNVIDIARuntime(); only && why.Message != "" && (!n.Serving() || dropsClass) {
		report.Citing(diag.Notef(p.RuntimeClass.Pos.Or(p.Pos), "%s is not set", p.RuntimeClass.Path), why).
			Fixf("set runtimeClassName: nvidia, unless containerd's config makes NVIDIA's runtime the default").
			Warnf("%s names no RuntimeClass, and cannot load the driver's library under runc: %s", p.Name, why.Message)
	}
}

func listStrategyBypassesCDI(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	strategy, only := n.ListsForNVIDIARuntime()
	if !only || n.Plugin().Runner != site.ByOperator || site.On(op.NativeCDI) != site.Yes {
		return
	}
	report = report.Citing(strategy.Note(), op.NativeCDI.Note())
	switch {
	case site.On(op.NRI) == site.Yes:
		report.Fixf("remove DEVICE_LIST_STRATEGY from devicePlugin.env").
			Warnf("only NVIDIA's runtime reads the device list strategy %s, and under NRI there is no RuntimeClass for it", strategy.Value)
	case n.RuncByDefault(s.Site).Message != "":
		report.Fixf("remove DEVICE_LIST_STRATEGY from devicePlugin.env, or set %s to \"true\" in toolkit.env", nvidia.VarSetAsDefault).
			Warnf("only NVIDIA's runtime reads the device list strategy %s, so every GPU pod needs runtimeClassName: %s", strategy.Value, op.RuntimeClass.Value)
	}
}

// handlerMisnamed reports a RuntimeClass of the operator for which the image's containerd has no handler.
func handlerMisnamed(s *Subject, n *allocation.Node, m distribution.Match, report Reporter) {
	op := s.Site.Operator
	if op == nil || m.Handler == "" || site.On(op.ClusterPolicy) != site.Yes || s.servesUnderSameRuntime(n) {
		return
	}
	if site.On(op.Toolkit.Enabled).Or(site.On(op.Driver.Enabled)).Or(site.On(op.NRI)).Or(site.Is(op.RuntimeClass, m.Handler)) == site.No {
		report.Citing(op.RuntimeClass.Note(), op.Toolkit.Enabled.Note(), m.Note()).Fixf("set operator.runtimeClass: %s", m.Handler).
			Warnf("the operator's pods ask for the runtime %s, and %s calls it %s", op.RuntimeClass.Value, m.Name, m.Handler)
	}
}

func nriUnsupported(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if op == nil || site.On(op.NRI) != site.Yes || n.Plugin() == nil || n.Plugin().Runner != site.ByOperator || s.servesUnderSameRuntime(n) {
		return
	}
	report = report.Citing(op.NRI.Note())
	release, _ := nvidia.For(site.OperatorChart, op.Version.Value)
	chartRefuses := op.Release != nil && release.ValidatesValues && site.On(op.Toolkit.Enabled) == site.No
	switch runtime, version := distribution.Runtime(n.Seen); {
	case n.RunsToolkit(op) == site.No && !chartRefuses:
		report.Citing(op.Toolkit.Enabled.Note()).Fixf("run the toolkit on these nodes, or set cdi.nriPluginEnabled: false").
			Warnf("the NRI plugin is part of the toolkit's pod, which does not run")
	case distribution.PredatesNRI(n.Seen):
		report.Citing(distribution.RuntimeNote(n.Seen)).Fixf("upgrade %s, or set cdi.nriPluginEnabled: false", runtime).
			Warnf("the NRI plugin needs at least %s, and the runtime is %s %s", distribution.NRIRuntimes, runtime, version)
	}
}

func cdiUnsupported(s *Subject, n *allocation.Node, m distribution.Match, report Reporter) {
	op := s.Site.Operator
	if op == nil || m.Name != distribution.RKE2 || site.On(op.CDI) != site.Yes || s.servesUnderSameRuntime(n) {
		return
	}
	if release, exact := nvidia.For(site.OperatorChart, op.Version.Value); exact && release.CDIFailsOnRKE2 {
		report.Citing(op.CDI.Note(), op.Version.Note(), m.Note()).Fixf("set cdi.enabled: false, or upgrade the operator").
			Warnf("NVIDIA does not support CDI on %s with the operator %s", m.Name, op.Version.Value)
	}
}
