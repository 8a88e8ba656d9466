package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var drainCauses = map[plan.Cause]string{
	plan.CauseAdvertiser:      "another advertiser",
	plan.CauseGeometry:        "another geometry",
	plan.CauseUnknownGeometry: "a new MIG config, and the current geometry is unknown",
	plan.CauseSharing:         "other sharing",
	plan.CauseDevices:         "it does not advertise the predicted devices",
	plan.CauseTaint:           "a taint that evicts pods",
	plan.CauseDriver:          "a new driver pod",
}

// nodes lists the nodes under way in a section of their own, so that they cannot crowd out the rest.
func (t *planText) nodes() {
	started := slices.IndexFunc(t.Nodes, func(n plan.NodePlan) bool { return !n.UnderWay })
	if started < 0 {
		started = len(t.Nodes)
	}
	t.foldedNodes("Under way", t.Nodes[:started])
	t.foldedNodes("Nodes", t.Nodes[started:])
}

func (t *planText) foldedNodes(title string, nodes []plan.NodePlan) {
	if len(nodes) == 0 {
		return
	}
	t.heading(title)
	hidden := 0
	text := func(n plan.NodePlan) string { return fmt.Sprint(nodeAction(n), nodeDestination(n), nodeDetails(n)) }
	for i, group := range GroupBy(nodes, text) {
		if i >= planRows {
			hidden += len(group)
			continue
		}
		t.identicalNodes(group)
	}
	if hidden > 0 {
		t.line("  and %s: see -o json, or limit the plan with --pool", diag.Count(hidden, "other node"))
	}
}

func (t *planText) identicalNodes(group []plan.NodePlan) {
	var names, evicts, awaits []string
	for _, n := range group {
		names = append(names, n.Name)
		evicts = append(evicts, n.Evicts...)
		awaits = append(awaits, n.Awaits...)
	}
	slices.Sort(names)
	n := group[0]
	t.line("  %-9s %s %s", nodeAction(n), diag.List(names), nodeDestination(n))
	details := nodeDetails(n)
	if len(evicts) > 0 {
		details = append(details, "evicts "+diag.List(evicts))
	}
	if len(awaits) > 0 && !n.UnderWay {
		details = append(details, "stays cordoned until these finish: "+diag.List(awaits))
	}
	for _, detail := range details {
		t.line("  %-9s   %s", "", detail)
	}
}

// nodeAction returns the current step of a node under way. For any other node it returns "skip", "drain",
// "driver" for a turn that evicts nothing, "hold" or "relabel".
func nodeAction(n plan.NodePlan) string {
	switch {
	case n.Skipped:
		return "skip"
	case n.UnderWay:
		return string(n.Steps[0])
	case n.Drain:
		return string(rollout.Drain)
	case slices.Contains(n.Steps, rollout.Driver):
		return string(rollout.Driver)
	case slices.Equal(n.Steps, []rollout.Step{rollout.Hold}):
		return string(rollout.Hold)
	}
	return string(rollout.Relabel)
}

func nodeDestination(n plan.NodePlan) string {
	destination := "→ pool " + n.Pool
	if n.Pool == "" {
		destination = "→ no pool"
	}
	if causes := nodeCauses(n); causes != "" {
		destination += " (" + causes + ")"
	}
	return destination
}

func nodeCauses(n plan.NodePlan) string {
	var causes []string
	for _, c := range n.Causes {
		if text := drainCauses[c]; text != "" {
			causes = append(causes, text)
		}
	}
	return strings.Join(causes, ", ")
}

func nodeDetails(n plan.NodePlan) []string {
	before := nodeOffer(n.Before)
	after := nodeOffer(n.After)
	offer := before + " → " + after
	switch {
	case n.UnderWay:
		offer = "will be " + after
	case before == after:
		offer = "stays " + after
	}
	return append([]string{offer}, nodeRemarks(n)...)
}

// nodeRemarks returns what the node's devices do not show: changes of labels and
// taints, a failure, and why it waits or is skipped.
func nodeRemarks(n plan.NodePlan) []string {
	var remarks []string
	if !n.UnderWay && nodeOffer(n.Before) == nodeOffer(n.After) {
		remarks = labelChanges(n.Before.Labels, n.After.Labels)
	}
	remarks = append(remarks, driverRemarks(n)...)
	was := taintList(n.Before.Taints)
	will := taintList(n.After.Taints)
	if was != will {
		remarks = append(remarks, "taints "+was+" → "+will)
	}
	if n.Target.Joining && !n.Skipped {
		remarks = append(remarks, "loses the startup taint once it advertises those devices")
	}
	if n.Failure != nil {
		remarks = append(remarks, fmt.Sprintf("failed at %s: %s", n.Failure.Step, n.Failure.Reason))
	}
	if n.Why != "" {
		remarks = append(remarks, n.Why)
	}
	return remarks
}

func driverRemarks(n plan.NodePlan) []string {
	var remarks []string
	if slices.Contains(n.Steps, rollout.Driver) && !n.Skipped && !slices.Contains(n.Causes, plan.CauseDriver) && !n.UnderWay {
		remarks = append(remarks, "its driver pod restarts under the cordon, which evicts nothing")
		if n.Drain {
			remarks[0] = "its driver pod restarts too"
		}
	}
	if slices.Contains(n.Steps, rollout.Hold) && n.Target.Hold == rollout.HoldDrop {
		remarks = append(remarks, "label "+site.LabelUpgradeSkip+" is removed")
	} else if slices.Contains(n.Steps, rollout.Hold) {
		remarks = append(remarks, "label "+site.LabelUpgradeSkip+"=true")
	}
	return remarks
}

// A Change describes in words what a plan does to one node.
type Change struct {
	Action, Causes string
	Remarks        []string
}

// ChangeOf describes n in the same words as PlanReport.Text.
func ChangeOf(n plan.NodePlan) Change { return Change{nodeAction(n), nodeCauses(n), nodeRemarks(n)} }

func nodeOffer(s plan.NodeState) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.Resources)) {
		parts = append(parts, fmt.Sprintf("%d %s", s.Resources[name], name))
	}
	if len(parts) == 0 {
		parts = []string{"nothing"}
	}
	return fmt.Sprintf("%s: %s", s.Advertiser, strings.Join(parts, ", "))
}

// labelChanges describes the labels that change, except the pool label, which the node's heading shows.
func labelChanges(before, after map[string]string) []string {
	var changes []string
	for _, key := range site.OwnedLabels() {
		value, has := after[key]
		if key == site.LabelPool || value == before[key] {
			continue
		}
		if has {
			changes = append(changes, "label "+key+"="+value)
		} else {
			changes = append(changes, "label "+key+" is removed")
		}
	}
	return changes
}

func taintList(taints []corev1.Taint) string {
	if len(taints) == 0 {
		return "none"
	}
	texts := make([]string, len(taints))
	for i, t := range taints {
		texts[i] = t.ToString()
	}
	slices.Sort(texts)
	return strings.Join(texts, ", ")
}

func (t *planText) replacements() {
	changing := slices.DeleteFunc(slices.Clone(t.Replacements), func(r plan.Replacement) bool { return len(r.Old) == 0 && r.KeepTemplate })
	abridged(t.page, changing, planRows, "", func(r plan.Replacement) {
		progress := fmt.Sprintf("%s left, %d new", diag.Count(len(r.Old), "old node"), r.Current)
		if len(r.Old) == 0 && r.Current > 0 {
			progress = "its nodes work, and its template must change"
		}
		t.heading("Pool " + r.Pool + " is replaced, not relabelled: " + progress)
		if len(r.Old) > 0 {
			t.line("  old: %s", diag.List(r.Old))
		}
		t.line("  its node template needs:")
		for _, need := range TemplateNeeds(r) {
			t.line("    %s", need)
		}
	})
}

// TemplateNeeds lists the labels and taints that the new nodes of a replaced pool must be created with.
func TemplateNeeds(r plan.Replacement) []string {
	if r.KeepTemplate {
		return []string{"no change"}
	}
	var needs []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		needs = append(needs, "label "+key+"="+r.Labels[key])
	}
	for _, taint := range r.Taints {
		needs = append(needs, "taint "+taint.ToString())
	}
	for _, taint := range r.StartupTaints {
		needs = append(needs, "startup taint "+taint.ToString())
	}
	return needs
}
