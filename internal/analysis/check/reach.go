package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var reachRules = []Rule{{
	ID: "taint-not-tolerated", Severity: diag.Error,
	Why:   "A DaemonSet that does not tolerate a node's taint simply has no pod there, and still reports that it is ready.",
	Fix:   "add a toleration for the taint; a list that you give replaces the chart's, so keep the one for nvidia.com/gpu",
	check: eachNode(taintNotTolerated),
}, {
	ID: "node-not-discovered", Severity: diag.Error,
	Why:   "The operator knows a GPU node only by the labels of Node Feature Discovery, and deploys nothing to a node without them.",
	Fix:   "set nfd.enabled: true, or have your own Node Feature Discovery reach these nodes",
	check: allOf(eachNode(nodeNotDiscovered), nothingDiscovered),
}, {
	ID: "plugin-selects-no-node", Severity: diag.Warning,
	Why:   "The device plugin's chart runs it only on nodes with a label of feature discovery, which it does not install by default. Its DaemonSet then wants no pods, and reports that it is ready.",
	Fix:   "set gfd.enabled: true, or label the GPU nodes " + site.LabelGPUPresent + "=true",
	check: pluginSelectsNoNode,
}, {
	ID: "critical-pods-need-quota", Severity: diag.Warning,
	Why:   "GKE admits a pod of a system priority class only in a namespace with a ResourceQuota for that class, and NVIDIA's charts use those classes. Only an event of the DaemonSet or ReplicaSet says so.",
	Fix:   "add a ResourceQuota whose scopeSelector has the PriorityClass values system-node-critical and system-cluster-critical",
	check: criticalPodsNeedQuota,
}, {
	ID: "namespace-not-privileged", Severity: diag.Warning,
	Why:   "NVIDIA's pods mount host paths, which the Pod Security Standards baseline and restricted refuse. Talos enforces baseline by default. Only an event of the DaemonSet says so.",
	Fix:   "label the namespace " + site.LabelPodSecurity + "=privileged",
	check: namespaceNotPrivileged,
}}

// A blocked component is one that is meant for a node, and kept off it by a taint.
type blocked struct {
	what        string
	tolerations site.Fact[[]corev1.Toleration]
	taint       corev1.Taint
	// gone is set if the component has no pod on the node. Otherwise it has one that could not be replaced.
	gone bool
}

func blockedComponents(s *Subject, n *allocation.Node) []blocked {
	var found []blocked
	add := func(what string, wanted site.Truth, p site.Placement) {
		taints := p.Untolerated(n.Taints)
		if wanted.And(p.Selects(n.Label)) == site.Yes && p.Tolerations.Known && len(taints) > 0 {
			found = append(found, blocked{what: what, tolerations: p.Tolerations, taint: taints[0], gone: n.RunsDaemonSet(p) == site.No})
		}
	}
	if op := s.Site.Operator; op != nil {
		add("the operator's DaemonSets", site.TruthOf(n.Labels[site.LabelDeployOperands] != "false"), op.Operands)
		for _, r := range driverResources(op, n) {
			if !r.Default && site.On(op.Driver.ByResource) != site.No {
				add("the driver of NVIDIADriver "+r.Name, n.Driver.ByOperator.Or(site.TruthOf(op.Pos.IsDefault())), r.Placement)
			}
		}
		if n.Seen != nil && n.Managed == site.No {
			for _, worker := range s.Site.Discovery {
				add(worker.Name, site.Yes, worker.Placement)
			}
		}
	}
	// A taint that keeps an advertiser off a node that another one serves is not a problem.
	alone := func(by site.Advertiser) site.Truth {
		return site.TruthOf(!slices.ContainsFunc(n.Candidates, func(c allocation.Candidate) bool { return certain(c) && c.Advertiser != by }))
	}
	for _, p := range s.Site.Plugins {
		if p.Runner == site.ByOwnChart && (n.Plugin() == nil || n.Plugin() == p) {
			add(p.Name, site.On(p.Enabled).And(alone(site.DevicePlugin)), p.Placement)
		}
	}
	if d := s.Site.DRA; d != nil && !d.ByOperator {
		add(d.Name, site.On(d.GPUs).And(alone(site.DRA)), d.Placement)
	}
	return found
}

func taintNotTolerated(s *Subject, n *allocation.Node, report Reporter) {
	for _, b := range blockedComponents(s, n) {
		cited := report.Citing(diag.Notef(b.tolerations.Pos, "%s has none for it", b.tolerations.Path), diag.Notef(n.Pos(), "taint %s", b.taint.ToString())).
			Fixf("add {key: %s, operator: Exists, effect: %s} to %s, beside those of the chart", b.taint.Key, b.taint.Effect, b.tolerations.Path)
		// To change what it advertises, a node needs new pods.
		before := s.before(n)
		needsNewPods := n.Pool != nil && before != nil && !sameAdvertised(before.Expected(), n.Expected())
		if b.gone || needsNewPods {
			cited.Errorf("the taint %s keeps %s away", b.taint.ToString(), b.what)
		} else {
			cited.Warnf("the taint %s will keep %s away once a pod has to be replaced", b.taint.ToString(), b.what)
		}
	}
}

func nodeNotDiscovered(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if op == nil || n.Seen == nil || n.Discovered() {
		return
	}
	if op.Discovery.Path != "" {
		report = report.Citing(op.Discovery.Note())
	}
	report = report.Citing(diag.Notef(n.Seen.Pos, "the node lacks the label %s", site.LabelPCIPresent))
	blockedWorker := slices.ContainsFunc(s.Site.Discovery, func(d site.Daemon) bool { return len(d.Untolerated(n.Taints)) > 0 })
	switch {
	case n.Managed == site.No && !blockedWorker:
		report.Errorf("would get nothing from the operator, since no Node Feature Discovery labels the GPUs")
	case n.Managed == site.Unknown && site.On(op.Discovery) == site.No:
		report.Fixf("set nfd.enabled: true, or give a dump with the DaemonSets").Warnf("may get nothing from the operator, since Node Feature Discovery has not labelled the GPUs")
	case n.Managed != site.No && s.Observed.Site.Operator != nil && len(s.Observed.Site.Discovery) > 0:
		report.Fixf("read the log of the Node Feature Discovery worker on these nodes").Warnf("Node Feature Discovery runs, and has not labelled the GPUs")
	}
}

// nothingDiscovered reports a cluster in which no node shows a GPU because Node Feature Discovery does not run.
func nothingDiscovered(s *Subject, report Reporter) {
	labelled := func(n *site.Node) bool { return n.HasGPU() || n.Labels[site.LabelOSID] != "" }
	op := s.Site.Operator
	if op == nil || len(s.Site.Discovery) > 0 || !s.Site.HasAll(site.KindDaemonSet) || len(s.Site.Nodes) == 0 || slices.ContainsFunc(s.Site.Nodes, labelled) {
		return
	}
	if op.Discovery.Path != "" {
		report = report.Citing(op.Discovery.Note())
	}
	report.Errorf("the cluster has no Node Feature Discovery, so the operator will find no GPU node")
}

// pluginSelectsNoNode reports a plugin that waits for a label which no node has or will get. Where a node shows a GPU, no-advertiser speaks.
func pluginSelectsNoNode(s *Subject, report Reporter) {
	all := s.Site
	mayGrow := all.Fleet != nil || all.Scaling.MayAddGPUs()
	isLabelled := func(n *site.Node) bool {
		return allocation.HasDiscoveryLabels(n) || n.Labels[site.LabelGPUPresent] == "true"
	}
	if !all.HasAll(site.KindNode) || mayGrow || len(all.Discovery) > 0 || slices.ContainsFunc(all.Nodes, isLabelled) {
		return
	}
	for _, p := range all.Plugins {
		needsLabel := slices.Contains(p.Keys(), site.LabelPCIPresent) || slices.Contains(p.Keys(), site.LabelGPUPresent)
		if p.Runner != site.ByOwnChart || site.On(p.Enabled).And(site.On(p.BringsDiscovery).Not()) != site.Yes || !needsLabel {
			continue
		}
		isJudged := slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Seen != nil && (n.Serving() || len(n.Candidates) == 0) })
		selected := func(n *site.Node) bool {
			return p.Selects((&site.Group{Seen: n, Labels: n.Labels}).Label) != site.No
		}
		if !isJudged && !slices.ContainsFunc(all.Nodes, selected) {
			report.At(p.Pos).Warnf("%s runs on no node: it needs the label %s or %s, and no node has either", p.Name, site.LabelPCIPresent, site.LabelGPUPresent)
		}
	}
}
