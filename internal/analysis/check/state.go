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
)

var stateRules = []Rule{{
	ID: "node-stuck", Severity: diag.Error,
	Why:   "The MIG manager neither retries nor rolls back, and after a failure or a timeout it can leave the plugin paused for good. A failed driver upgrade leaves the node cordoned.",
	Fix:   "read the log of the MIG manager's pod on the node, fix the cause, and delete that pod to run it again",
	check: eachObserved(nodeStuck),
}, {
	ID: "drift", Severity: diag.Error,
	Why:   "A node that advertises something other than its settings predict has a component that is down, or that has not read its new config: none of them notices new content under an old key.",
	Fix:   "read the advertiser's log on these nodes; after a change of config or geometry, drain the node and delete the advertiser's pod",
	check: eachObserved(drift),
}}

// eachObserved returns a check that runs on the nodes as they are today. proven is
// false if the input proposes a change that may fix them.
func eachObserved(check func(s *Subject, n *allocation.Node, proven bool, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		if s.Observed == nil {
			return
		}
		resting := map[string]bool{}
		for _, n := range s.Observed.Site.Nodes {
			resting[n.Name] = n.Annotations[site.AnnotationJournal] == "" && !site.NotReady(n.Node)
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
			check(s, n, unchanged, report.On(n).OnNodes(names...))
		}
	}
}

func sameAdvertised(a, b site.Advertised) bool {
	return maps.Equal(a.Plugin, b.Plugin) && maps.Equal(a.DRA, b.DRA)
}

// busy reports whether one of NVIDIA's components says that it is at work on the node.
func busy(n *allocation.Node) bool {
	state := n.Labels[site.LabelMIGState]
	upgrade := n.Labels[site.LabelDriverUpgrade]
	return state == "pending" || state == "rebooting" || upgrade != "" && upgrade != "upgrade-done" && upgrade != "upgrade-failed"
}

func nodeStuck(_ *Subject, n *allocation.Node, proven bool, report Reporter) {
	state := n.Labels[site.LabelMIGState]
	paused := n.Paused()
	if state == "failed" {
		report.Citing(n.LabelNote(site.LabelMIGState), n.LabelNote(site.LabelMIGConfig)).Reportf(errorIf(proven), "the MIG manager has failed")
	}
	if n.Labels[site.LabelDriverUpgrade] == "upgrade-failed" {
		report.Citing(n.LabelNote(site.LabelDriverUpgrade)).Fixf("read the log of the driver's pod on the node, then set the label to upgrade-required").
			Reportf(errorIf(proven), "the driver upgrade has failed")
	}
	if len(paused) == 0 {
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
		report.Fixf("if it lasts more than minutes, read the logs of the MIG manager and the driver on the node").
			Warnf("components are %s, and the change has not ended", value)
	} else {
		report.Fixf("delete the MIG manager's pod on the node, or set the paused labels to true").
			Reportf(errorIf(proven), "components are still %s after the change has ended", value)
	}
}

func drift(s *Subject, n *allocation.Node, proven bool, report Reporter) {
	if len(n.Advertised.Plugin) > 0 && len(n.Advertised.DRA) > 0 && len(candidatesWhere(n, certain)) < 2 {
		report.Reportf(errorIf(proven), "both a device plugin (%s) and the DRA driver advertise the GPUs", describe(site.Advertised{Plugin: n.Advertised.Plugin}))
		return
	}
	badConfig := n.Config != nil && len(n.Config.Problems) > 0 || n.Plugin() != nil && n.Plugin().ConfigMap.Found == site.No
	explained := busy(n) || len(n.Paused()) > 0 || n.Labels[site.LabelMIGState] == "failed" || len(n.Obstacles) > 0 || badConfig
	unread := len(n.Seen.Status.Allocatable) == 0 || n.Advertiser == site.DRA && !s.Site.HasAll(site.KindResourceSlice)
	expected := n.Expected()
	if proven && !n.Predicted && !explained && n.Serving() {
		driftFromValues(s, n, report)
	}
	// The rule gpu-lost reports a node that has lost a GPU.
	report = report.OnNodes(slices.DeleteFunc(slices.Clone(report.nodes), func(name string) bool { return s.losses[name].Evidence.Message != "" })...)
	if len(report.nodes) == 0 || !n.Predicted || explained || unread || len(candidatesWhere(n, certain)) > 1 || sameAdvertised(expected, n.Advertised) {
		return
	}
	// A node that advertises nothing may have just started, and a node with no known
	// advertiser may run one directly on its host.
	proven = proven && n.Serving() && n.Advertiser != site.NoAdvertiser && !mayMixModels(n)
	report.Reportf(errorIf(proven), "the settings predict %s, and what is advertised is %s", describe(expected), describe(n.Advertised))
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
