package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

var controllerRules = []Rule{{
	ID: "startup-taint-not-tolerated", Severity: diag.Error,
	Why: "The controller removes gpufleet's startup taint once the node advertises its devices. A component that does not tolerate the taint " +
		"never starts there, so the node never opens, and Karpenter launches no other in its place.",
	Fix:   "add a toleration for the taint; a list that you give replaces the chart's, so keep the one for nvidia.com/gpu",
	check: startupTaintNotTolerated,
}, {
	ID: "startup-taint-without-controller", Severity: diag.Warning,
	Why:   "Only gpufleet controller removes the startup taint. Until it does, no pod runs on a node that has joined.",
	Fix:   "set gpu.controller.image; or, if the controller runs elsewhere, waive this rule",
	check: inFleet(startupTaintWithoutController),
}, {
	ID: "controller-has-no-node", Severity: diag.Warning,
	Why:   "The controller's pods stay off the nodes of every pool, so that they never wait for a node that waits for them. A cluster may have no other node that takes them.",
	Fix:   "name nodes that no startup taint keeps closed in gpu.controller.nodeSelector, and their taints in gpu.controller.tolerations",
	check: inFleet(controllerHasNoNode),
}}

func hasStartupTaint(taints []corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&autoscaler.StartupTaint) })
}

func startupTaintNotTolerated(s *Subject, report Reporter) {
	// A fleet's end state is for what its pools say. A render keeps the toleration while a node or a template has the taint.
	if s.Site.Fleet != nil {
		for _, n := range s.Nodes {
			if n.Pool != nil && n.Pool.StartupTaint {
				cited := report.Citing(diag.Notef(n.Pool.Pos, "pool %s has startupTaint: true", n.Pool.Name))
				s.reportGated(n, "a new node of pool "+n.Pool.Name, cited)
				s.reportUndiscovered(n.Group, diag.Warning, "a new node of pool "+n.Pool.Name, cited)
			}
		}
		return
	}
	for _, seen := range s.Site.Nodes {
		if !hasStartupTaint(seen.Spec.Taints) {
			continue
		}
		cited := report.OnNodes(seen.Name).Citing(diag.Notef(seen.Pos, "taint %s", autoscaler.StartupTaint.ToString()))
		// A node that nothing has labelled yet may be in no group.
		n := s.Node(seen.Name)
		if n == nil {
			n = &allocation.Node{Group: &site.Group{Seen: seen, Labels: seen.Labels}}
		} else if !n.Serving() {
			s.reportGated(n, "the node", cited)
		}
		if !n.Discovered() {
			s.reportUndiscovered(n.Group, diag.Error, "the node", cited)
		}
	}
}

// reportGated reports the components that a node needs, and that the startup taint would keep off it.
func (s *Subject) reportGated(n *allocation.Node, what string, report Reporter) {
	group := *n.Group
	group.Taints = []corev1.Taint{autoscaler.StartupTaint}
	gated := *n
	gated.Group = &group
	gated.Managed = site.Yes // Node Feature Discovery is for reportUndiscovered.
	for _, b := range blockedComponents(s, &gated) {
		lackingToleration(report, b.tolerations).Errorf("the startup taint keeps %s off %s, so that it never opens", b.what, what)
	}
}

// reportUndiscovered reports a node on which the startup taint lets no worker of Node Feature Discovery start.
func (s *Subject) reportUndiscovered(g *site.Group, severity diag.Severity, what string, report Reporter) {
	workers := slices.DeleteFunc(slices.Clone(s.Site.Discovery), func(d site.Daemon) bool { return d.Selects(g.Label) == site.No })
	mayStart := func(d site.Daemon) bool {
		return !d.Tolerations.Known || len(d.Untolerated([]corev1.Taint{autoscaler.StartupTaint})) == 0
	}
	if s.Site.Operator == nil || len(workers) == 0 || slices.ContainsFunc(workers, mayStart) {
		return
	}
	// The chart's worker is the last. Without all DaemonSets, the cluster may have another.
	worker := workers[len(workers)-1]
	if !s.Site.HasAll(site.KindDaemonSet) && site.On(s.Site.Operator.Discovery) != site.Yes {
		severity = diag.Warning
	}
	lackingToleration(report, worker.Tolerations).
		Reportf(severity, "the startup taint keeps %s off %s, and the operator serves no node that lacks its labels", worker.Name, what)
}

func lackingToleration(report Reporter, tolerations site.Fact[[]corev1.Toleration]) Reporter {
	taint := autoscaler.StartupTaint
	return report.Citing(diag.Notef(tolerations.Pos, "%s has none for it", tolerations.Path)).
		Fixf("add {key: %s, operator: Exists, effect: %s} to %s, beside those that it has", taint.Key, taint.Effect, tolerations.Path)
}

func startupTaintWithoutController(_ *Subject, c *fleet.Cluster, report Reporter) {
	var names []string
	for _, p := range c.Pools {
		if p.StartupTaint && c.Spec.Controller == nil {
			names = append(names, p.Name)
			report = report.Citing(diag.Notef(p.Pos("startupTaint"), "pool %s has startupTaint: true", p.Name))
		}
	}
	if len(names) > 0 {
		report.Warnf("the fleet renders no controller, so the new nodes of %s stay tainted unless you run one", diag.List(names))
	}
}

func controllerHasNoNode(s *Subject, c *fleet.Cluster, report Reporter) {
	if !c.RendersController() || !s.Site.HasAll(site.KindNode) {
		return
	}
	placement := c.Spec.Controller.Placement()
	takes := func(n *site.Node) bool {
		label := func(key string) (string, site.Truth) {
			value, has := n.Labels[key]
			if !has && key == corev1.LabelOSStable {
				return "", site.Unknown // Every kubelet sets it, so the dump was abridged.
			}
			return value, site.TruthOf(has)
		}
		lasting := slices.DeleteFunc(slices.Clone(n.Spec.Taints), autoscaler.IsTransient)
		return placement.Selects(label) != site.No && len(placement.Untolerated(lasting)) == 0
	}
	if len(s.Site.Nodes) > 0 && !slices.ContainsFunc(s.Site.Nodes, takes) {
		report.At(c.Spec.Pos("controller")).Warnf("no node of the cluster takes the controller's pods")
	}
}
