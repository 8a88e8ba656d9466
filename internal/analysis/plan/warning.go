package plan

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func warning(rule, fix, format string, args ...any) diag.Finding {
	return diag.Finding{Rule: rule, Severity: diag.Warning, Message: fmt.Sprintf(format, args...), Fix: fix, Related: []diag.Note{}}
}

func (p *planner) warn(f diag.Finding, nodes ...string) {
	f.Cluster = p.Cluster
	f.Nodes = sortedSet(nodes)
	p.Findings = append(p.Findings, f)
}

// sortedSet returns the names sorted and without duplicates. It never returns nil.
func sortedSet(names []string) []string {
	set := append([]string{}, names...)
	slices.Sort(set)
	return slices.Compact(set)
}

// warnOfGaps warns where the plan depends on something that the input does not show.
func (p *planner) warnOfGaps() {
	s := p.observed.Site
	const fix = "plan against the cluster itself, or a snapshot of it"
	drained := p.nodesWhere(func(n NodePlan) bool { return n.Drain })
	if len(drained) > 0 && !s.HasAll(site.KindPod) {
		p.warn(warning("plan-incomplete", fix, "the input does not list the cluster's pods, so the drains may disturb more than is shown"), drained...)
	}
	unseen := p.nodesWhere(func(n NodePlan) bool { return n.Before.Advertiser == site.DRA && len(n.seen.Slices) == 0 })
	if len(unseen) > 0 && !s.HasAll(site.KindResourceSlice) {
		p.warn(warning("plan-incomplete", fix, "the input lists no ResourceSlice, so DRA nodes are taken to publish nothing: %s", diag.List(sortedSet(unseen))), unseen...)
	}
	unhealthy := p.nodesWhere(func(n NodePlan) bool { return n.wave() == waveUnhealthy && !n.spared })
	if len(unhealthy) > 0 {
		p.warn(warning("drained-to-repair", "cordon any whose GPUs have failed, so that apply skips it: a node that still lacks devices after its drain stops the rollout",
			"%s would be drained only for not advertising the predicted devices: %s", diag.Count(len(unhealthy), "node"), diag.List(sortedSet(unhealthy))), unhealthy...)
	}
}

func (p *planner) noteDRA() {
	if nodes := p.GateNodes(); len(nodes) > 0 {
		p.Notes = append(p.Notes, "The gate DRAExtendedResource must be on in the control plane and on "+diag.List(sortedSet(nodes))+".")
	}
	if slices.ContainsFunc(p.Nodes, func(n NodePlan) bool { return n.Target.Advertiser == site.DRA }) {
		p.Notes = append(p.Notes, "DRA nodes may keep the ClusterPolicy from being ready, as its validator looks for the plugin's GPUs. Do not wait for it.")
	}
}

func (p *Plan) nodesWhere(keep func(NodePlan) bool) []string {
	var names []string
	for _, n := range p.Nodes {
		if keep(n) {
			names = append(names, n.Name)
		}
	}
	return names
}
