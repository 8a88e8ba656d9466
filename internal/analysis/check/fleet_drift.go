package check

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// RuleFleetDrift is reported only where Subject.Drift is set.
const RuleFleetDrift = "fleet-drift"

var driftRules = []Rule{{
	ID: RuleFleetDrift, Severity: diag.Warning,
	Why: "The cluster was changed by hand, or a change to the fleet has not reached it. The next install or apply makes it as the fleet says, " +
		"along with whatever that run was meant for. Only check reports this, and only of a cluster that a fleet was applied to.",
	Fix:   "run gpufleet plan, which lists it all with the commands; or change the fleet to what the cluster has",
	check: inFleet(fleetDrift),
}, {
	ID: "node-in-no-pool", Severity: diag.Warning,
	Why:   "A GPU node that no pool names or selects serves whole GPUs as nvidia.com/gpu, without a pool's taints, and the operator upgrades its driver unasked.",
	Fix:   "add them to a pool, or waive this rule for them",
	check: inFleet(nodeInNoPool),
}, {
	ID: "quota-below-use", Severity: diag.Warning,
	Why:   "A lower quota evicts nothing, and the API server refuses every new pod or claim until use is under it, even one that replaces an evicted pod.",
	Fix:   "raise the quota, or let some of the namespace's work finish first",
	check: inFleet(quotaBelowUse),
}}

// Drift is how a cluster's nodes differ from its fleet.
type Drift struct {
	// Nodes has a note for each way in which some differ, and Names lists them all.
	Nodes []diag.Note
	Names []string
}

// mostCited is how many differences a finding quotes.
const mostCited = 8

func fleetDrift(s *Subject, c *fleet.Cluster, report Reporter) {
	if s.Drift == nil || !s.Adopted {
		return
	}
	report = report.At(diag.Pos{File: c.File, Line: 1, Column: 1})
	if nodes := s.Drift.Nodes; len(nodes) > 0 {
		report.Citing(slices.Clone(nodes[:min(len(nodes), mostCited)])...).OnNodes(s.Drift.Names...).Warnf("the cluster's nodes are not as the fleet says")
	}
	var notes []diag.Note
	var subjects []string
	for _, d := range s.Diff.Differences {
		if !d.ByDefault || len(s.Diff.Of(change.KindChart)) == 0 {
			notes = append(notes, diag.Notef(d.Pos.Or(report.fallback), "%s", d.Sentence()))
			subjects = append(subjects, d.Subject())
		}
	}
	if len(notes) > 0 {
		report.Citing(notes[:min(len(notes), mostCited)]...).Warnf("what is installed differs from the fleet in %s", diag.List(subjects))
	}
}

func nodeInNoPool(s *Subject, c *fleet.Cluster, report Reporter) {
	if s.Observed == nil || !s.Adopted && s.Drift == nil || len(c.Problems) > 0 {
		return
	}
	if s.Site.Operator == nil {
		report = report.Fixf("pools need the GPU Operator: add it under gpu.components and then a pool, or waive this rule for them")
	}
	for _, n := range s.Nodes {
		for _, name := range n.Names {
			// One that is leaving its pool is for node-leaves-pools.
			if today := s.Observed.Node(name); n.Pool == nil && today != nil && today.Labels[site.LabelPool] == "" {
				report.At(c.Spec.Pos("pools").Or(diag.Pos{File: c.File, Line: 1, Column: 1})).OnNodes(name).Warnf("there are GPUs that no pool has")
			}
		}
	}
}

func quotaBelowUse(s *Subject, c *fleet.Cluster, report Reporter) {
	for _, d := range s.Diff.Differences {
		class, ofClaims := strings.CutSuffix(d.Key, corev1.ResourceClaimsPerClass)
		closes := ofClaims && d.After == "0" && !c.StatesQuota(d.Name, class) // That is for class-closed.
		if d.OverQuota && !closes {
			report.At(d.Pos).Warnf("namespace %s uses %d of %s, and its quota would be %s", d.Name, *d.Used, d.Key, d.After)
		}
	}
}
