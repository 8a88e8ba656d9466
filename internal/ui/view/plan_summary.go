package view

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// counts are the parts of a headline.
type counts []string

func (c *counts) add(count int, noun, rest string) {
	if count > 0 {
		*c = append(*c, strings.TrimSpace(diag.Count(count, noun)+" "+rest))
	}
}

// Summary counts what the plan does: "5 nodes to drain, 3 pods to evict; 1 quota to change". It has no text from the input.
func (r PlanReport) Summary() string {
	var clauses []string
	for _, parts := range []counts{r.clusterCounts(), r.nodeCounts(), r.installCounts(), r.restartCounts(), r.operatorCounts()} {
		if len(parts) > 0 {
			clauses = append(clauses, strings.Join(parts, ", "))
		}
	}
	switch {
	case len(clauses) > 0:
		return strings.Join(clauses, "; ")
	case r.Findings.HasErrors():
		return "no node is planned until the errors are fixed"
	case r.Restarts == nil || r.Incomplete():
		return "no node changes"
	}
	return "no node changes, and nothing to install"
}

func (r PlanReport) clusterCounts() counts {
	switch {
	case r.Against != nil && r.Against.Added:
		return counts{"a new cluster"}
	case r.Against != nil && r.Against.Removed:
		return counts{"the cluster leaves the fleet"}
	}
	return nil
}

// fateOf says what happens to a node, as the headline does.
func fateOf(n plan.NodePlan) string {
	switch {
	case n.Replaced:
		return "to replace"
	case n.Skipped:
		return "skipped"
	case n.Drain:
		return "to drain"
	case slices.Contains(n.Steps, rollout.Driver):
		return "to cordon for a driver restart"
	case slices.Equal(n.Steps, []rollout.Step{rollout.Hold}):
		return "to hold"
	}
	return "to relabel"
}

func (r PlanReport) nodeCounts() (parts counts) {
	nodes := map[string]int{}
	pools := map[string]int{}
	evicted := 0
	for _, n := range r.WithPools() {
		evicted += len(n.Evicts)
		if r.IsSelector(n.Name) {
			pools[fateOf(n)]++
		} else {
			nodes[fateOf(n)]++
		}
	}
	replaced := sets.New[string]()
	for _, pool := range r.Replacements {
		replaced.Insert(pool.Old...)
	}
	for _, t := range r.Templates {
		replaced.Insert(t.Replaces...)
	}
	nodes["to replace"] += replaced.Len()
	for _, fate := range []string{"to drain", "to cordon for a driver restart", "to relabel", "to hold", "to replace", "skipped"} {
		parts.add(nodes[fate], "node", fate)
		parts.add(pools[fate], "whole pool", fate)
	}
	parts.add(len(r.Templates), "node template", "to change")
	parts.add(evicted, "pod", "to evict")
	parts.add(len(r.Stranded), "pod", "stranded")
	return parts
}

// thingCounts counts the charts, values, configs, classes and quotas that differ.
func thingCounts(diff change.Diff) (parts counts) {
	things := func(kinds ...change.Kind) int {
		return len(GroupBy(diff.Of(kinds...), func(d change.Difference) string { return string(d.Kind) + d.Name }))
	}
	values := slices.DeleteFunc(diff.Of(change.KindValue), func(d change.Difference) bool { return d.ByDefault })
	parts.add(things(change.KindChart), "chart", "")
	parts.add(len(values), "value", "")
	if len(parts) == 0 {
		parts.add(len(diff.Of(change.KindValue)), "default", "")
	}
	parts.add(things(change.KindPluginConfig, change.KindMIGConfig), "config", "")
	if classes := things(change.KindClass); classes == 1 {
		parts = append(parts, "1 DeviceClass")
	} else if classes > 1 {
		parts = append(parts, fmt.Sprintf("%d DeviceClasses", classes))
	}
	parts.add(things(change.KindQuota), "quota", "")
	parts.add(things(change.KindController), "controller", "")
	parts.add(things(change.KindSetting), "GitOps setting", "")
	return parts
}

func (r PlanReport) installCounts() counts {
	parts := thingCounts(r.Diff)
	if len(parts) > 0 {
		parts[len(parts)-1] += " to change"
	}
	over := slices.DeleteFunc(r.Of(change.KindQuota), func(d change.Difference) bool { return !d.OverQuota })
	parts.add(len(GroupBy(over, func(d change.Difference) string { return d.Name })), "namespace", "over quota")
	if r.Against != nil || len(r.Differences)+len(r.Nodes) == 0 {
		parts.add(len(r.Pruned), "old setting", "to prune")
	}
	return parts
}

func (r PlanReport) restartCounts() (parts counts) {
	in := r.Restarts
	if in == nil {
		return nil
	}
	rolled := slices.DeleteFunc(slices.Clone(in.Components), func(c change.Rollout) bool { return c.Action != "rolls" })
	parts.add(len(rolled), "component", "to restart")
	for _, effect := range []struct {
		says string
		of   func(*change.DriverRestart) bool
	}{
		{"another driver", changesVersion},
		{"the driver reloaded", func(d *change.DriverRestart) bool { return d.Effect == change.DriverLoaded && !changesVersion(d) }},
		{"the operator's driver added", func(d *change.DriverRestart) bool { return d.Effect == change.DriverAdded }},
		{"the operator's driver removed", func(d *change.DriverRestart) bool { return d.Effect == change.DriverRemoved }},
	} {
		nodes := 0
		for _, d := range in.Drivers {
			if effect.of(d) {
				nodes += len(d.Nodes)
			}
		}
		if nodes > 0 && r.Against == nil {
			parts = append(parts, effect.says+" on "+diag.Count(nodes, "node"))
		} else if slices.ContainsFunc(in.Drivers, effect.of) {
			parts = append(parts, effect.says)
		}
	}
	return parts
}

func changesVersion(d *change.DriverRestart) bool {
	return d.Effect.Outdates() && d.Before != "" && d.After != "" && d.Before != d.After
}

func (r PlanReport) operatorCounts() counts {
	in := r.Restarts
	if in == nil || len(in.Cordons) == 0 {
		return nil
	}
	text := "the operator cordons " + diag.Count(len(in.Cordons), "node")
	if len(in.Evicts) > 0 {
		text += " and evicts " + diag.Count(len(in.Evicts), "pod")
	}
	if len(in.Hold) == len(in.Cordons) {
		text += " unless the drivers are held first"
	}
	return counts{text}
}
