package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var stateRules = []Rule{brokenLinkRule, {
	ID: "node-stuck", Severity: diag.Error,
	Why:   "The MIG manager neither retries nor rolls back, and after a failure or a timeout it can leave the plugin paused for good. A failed driver upgrade leaves the node cordoned.",
	Fix:   "read the log of the MIG manager's pod on the node, fix the cause, and delete that pod to run it again",
	check: eachObserved(nodeStuck),
}, {
	ID: "drift", Severity: diag.Error,
	Why:   "A node that advertises something other than its settings predict has a component that is down, or that has not read its new config: none of them notices new content under an old key.",
	Fix:   "read the advertiser's log on these nodes; after a change of config or geometry, drain the node and delete the advertiser's pod",
	check: eachObserved(drift),
}, staleLabelRule, leftBehindRule}

// An observation is a Subject that has a dump, with the pods of its GPU stack.
type observation struct{ *Subject }

func observe(s *Subject) observation { return observation{s} }

// node returns the observed node of that name, which must exist.
func (o observation) node(name string) *site.Node {
	nodes := o.Observed.Site.Nodes
	i, _ := slices.BinarySearchFunc(nodes, name, func(n *site.Node, name string) int { return strings.Compare(n.Name, name) })
	return nodes[i]
}

// unread reports whether the input leaves out what the node advertises.
func (o observation) unread(n *allocation.Node, name string) bool {
	byDRA := n.Advertiser == site.DRA || o.stack.Advertiser(name) == nvidia.DRALink
	return len(n.Seen.Status.Allocatable) == 0 || byDRA && !o.Site.HasAll(site.KindResourceSlice)
}

// idle reports whether the node should advertise GPUs, and advertises none.
func (o observation) idle(n *allocation.Node, name string) bool {
	meantTo := n.Advertiser == site.DevicePlugin || n.Advertiser == site.DRA || o.stack.Advertiser(name) != ""
	nothingPredicted := n.Predicted && len(n.Devices) == 0 && !misconfigured(n)
	return meantTo && !nothingPredicted && !n.Serving() && !o.unread(n, name)
}

// unexplained returns the nodes for which the rule broken-link gives no cause.
func (o observation) unexplained(n *allocation.Node, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return diagnose(o, n, o.node(name)).explains })
}

// read returns advice to read a link's log on a node, with the command if the input has the pod.
func (o observation) read(link nvidia.Link, node string) string {
	if command := o.stack.Log(node, link); command != "" {
		return "run " + command
	}
	return "read the log of the " + string(link) + "'s pod on the node"
}

// atRest is false for a node that apply is changing, or whose kubelet no longer reports.
func atRest(n *site.Node) bool {
	return n.Annotations[site.AnnotationJournal] == "" && !site.NotReady(n.Node)
}

// eachObserved returns a check that runs on the nodes as they are today. proven is
// false if the input proposes a change that may fix them.
func eachObserved(check func(o observation, n *allocation.Node, proven bool, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		if s.Observed == nil {
			return
		}
		o := observe(s)
		resting := map[string]bool{}
		for _, n := range s.Observed.Site.Nodes {
			resting[n.Name] = atRest(n)
		}
		for _, n := range s.Observed.Nodes {
			names := slices.DeleteFunc(slices.Clone(n.Names), func(name string) bool { return !resting[name] })
			if len(names) == 0 {
				continue
			}
			after := s.Node(names[0])
			// If the dump does not show the operator, the given values are assumed to be the installed ones.
			unchanged := s.Site.Fleet == nil && after != nil &&
				(s.Observed.Site.Operator == nil || after.MIGConfig == n.MIGConfig && len(after.Obstacles) == len(n.Obstacles) && sameAdvertised(after.Expected(), n.Expected()))
			check(o, n, unchanged, report.On(n).OnNodes(names...))
		}
	}
}

func sameAdvertised(a, b site.Advertised) bool {
	return maps.Equal(a.Plugin, b.Plugin) && maps.Equal(a.DRA, b.DRA)
}

// busy reports whether one of NVIDIA's components says that it is at work on the node.
func busy(n *allocation.Node) bool {
	state := n.Labels[site.LabelMIGState]
	upgrade := site.UpgradeState(n.Labels)
	return state == "pending" || state == "rebooting" || upgrade != "" && upgrade != site.UpgradeFailed
}

// changing reports whether a MIG change or a driver upgrade is under way, or has failed.
func changing(n *allocation.Node) bool {
	return busy(n) || len(n.Paused()) > 0 || n.Labels[site.LabelMIGState] == "failed"
}

// misconfigured reports whether the node's settings have a problem that another rule reports.
func misconfigured(n *allocation.Node) bool {
	return len(n.Obstacles) > 0 || n.Config != nil && len(n.Config.Problems) > 0 || n.Plugin() != nil && n.Plugin().ConfigMap.Found == site.No
}

func nodeStuck(o observation, n *allocation.Node, proven bool, report Reporter) {
	state := n.Labels[site.LabelMIGState]
	paused := n.Paused()
	if state == "failed" {
		report.Citing(n.LabelNote(site.LabelMIGState), n.LabelNote(site.LabelMIGConfig)).
			Fixf("fix the cause, and delete the MIG manager's pod to run it again; for the cause, %s", o.read(nvidia.MIGManagerLink, report.nodes[0])).
			Reportf(errorIf(proven), "the MIG manager has failed")
	}
	if n.Labels[site.LabelDriverUpgrade] == "upgrade-failed" {
		report.Citing(n.LabelNote(site.LabelDriverUpgrade)).Fixf("fix the cause, then set the label to upgrade-required; for the cause, %s", o.read(nvidia.DriverLink, report.nodes[0])).
			Reportf(errorIf(proven), "the driver upgrade has failed")
	}
	if len(paused) == 0 {
		return
	}
	report = report.OnNodes(o.unexplained(n, report.nodes)...)
	if len(report.nodes) == 0 {
		return
	}
	key := paused[0]
	if slices.Contains(paused, site.LabelDeployPlugin) {
		key = site.LabelDeployPlugin
	}
	value := n.Labels[key]
	report = report.Citing(n.LabelNote(key))
	// The driver manager also pauses the components whenever the driver's pod starts, and no label says so.
	if busy(n) || !strings.Contains(value, "mig") {
		pauser := nvidia.DriverLink
		if strings.Contains(value, "mig") {
			pauser = nvidia.MIGManagerLink
		}
		report.Fixf("if it lasts more than minutes, %s", o.read(pauser, report.nodes[0])).
			Warnf("components are %s, and the change has not ended", value)
	} else {
		report.Fixf("delete the MIG manager's pod on the node, or set the paused labels to true").
			Reportf(errorIf(proven), "components are still %s after the change has ended", value)
	}
}

func drift(o observation, n *allocation.Node, proven bool, report Reporter) {
	if len(n.Advertised.Plugin) > 0 && len(n.Advertised.DRA) > 0 && len(candidatesWhere(n, certain)) < 2 {
		report.Reportf(errorIf(proven), "both a device plugin (%s) and the DRA driver advertise the GPUs", describe(site.Advertised{Plugin: n.Advertised.Plugin}))
		return
	}
	explained := changing(n) || misconfigured(n) || idleWithoutGKEDriver(o.Subject, n)
	if proven && !n.Predicted && !explained && n.Serving() {
		driftFromValues(o.Subject, n, report)
	}
	first := report.nodes[0]
	expected := n.Expected()
	differs := n.Predicted && !sameAdvertised(expected, n.Advertised)
	// A node whose stack never came up has no labels from which to predict. If it is undiscovered, another rule says so.
	neverServed := !n.Predicted && o.idle(n, first) && (o.Observed.Site.Operator == nil || n.Discovered())
	if !differs && !neverServed || explained || o.unread(n, first) || len(candidatesWhere(n, certain)) > 1 {
		return
	}
	// The rule gpu-lost reports a node that has lost a GPU.
	report = report.OnNodes(slices.DeleteFunc(o.unexplained(n, report.nodes), func(name string) bool { return o.losses[name].Evidence.Message != "" })...)
	if len(report.nodes) == 0 {
		return
	}
	report = report.Fixf("%s", driftFix(o, n, report.nodes[0], report.fix))
	if neverServed {
		report.Warnf("the settings predict GPUs, and what is advertised is nothing")
		return
	}
	// A node that advertises nothing may have just started, and a node with no known
	// advertiser may run one directly on its host.
	proven = proven && n.Serving() && n.Advertiser != site.NoAdvertiser && !mayMixModels(n)
	report.Reportf(errorIf(proven), "the settings predict %s, and what is advertised is %s", describe(expected), describe(n.Advertised))
}

// driftFix sends the user to the advertiser's log only if the links before it are known to hold, or it advertises something.
func driftFix(o observation, n *allocation.Node, node, usual string) string {
	advertiser := o.stack.Advertiser(node)
	switch {
	case !n.Serving() && !o.stack.Shown():
		return "to find the first broken link, add the pods with their statuses: use --live, a new snapshot, or the output of kubectl get pods,daemonsets -A -o json"
	case advertiser == "":
		return usual
	case !n.Serving():
		return "no earlier link shows a failure, so " + o.read(advertiser, node)
	}
	return "after a change of config or geometry, drain the node and delete the advertiser's pod; otherwise " + o.read(advertiser, node)
}

// mayMixModels reports whether the node may have GPUs of two models, of which GPU Feature Discovery
// counts only one. An exact multiple of the count, other than 2, means that sharing was left on.
func mayMixModels(n *allocation.Node) bool {
	counted := n.Hardware.GPUs
	advertised := n.Advertised.Plugin[gpu.Resource]
	return n.Resources()[gpu.Resource] == counted && advertised > counted && (advertised%counted != 0 || advertised == 2)
}

func describe(p site.Advertised) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(p.Plugin)) {
		parts = append(parts, fmt.Sprintf("%d %s", p.Plugin[name], name))
	}
	for _, profile := range slices.Sorted(maps.Keys(p.DRA)) {
		parts = append(parts, diag.Count(p.DRA[profile], cmp.Or(profile, "whole")+" DRA device"))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

// driftFromValues compares nodes with the given values, if the dump does not show their settings.
// The values may split the nodes into several groups.
func driftFromValues(s *Subject, n *allocation.Node, report Reporter) {
	for _, name := range n.Names {
		after := s.Node(name)
		if after.Names[0] == name && after.Predicted && len(after.Obstacles) == 0 && !sameAdvertised(after.Expected(), n.Advertised) {
			report.OnNodes(after.Names...).
				Fixf("if these values are installed, read the advertiser's log on these nodes; a dump with the ClusterPolicy would show whether they are").
				Warnf("the values predict %s, and what is advertised is %s", describe(after.Expected()), describe(n.Advertised))
		}
	}
}
