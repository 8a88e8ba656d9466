// Package check contains the rules, with one file for each family of problems.
//
// An error is a problem that the input proves. Anything that the input cannot decide
// is at most a warning, which says what input would decide it, because a false
// error costs more than a missed one.
package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/chain"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// A Rule finds one kind of problem, and explains itself.
type Rule struct {
	// ID is stable: waivers and scripts name it.
	ID string
	// Why says what goes wrong in a cluster, and Fix gives the usual way out.
	Why, Fix string
	// Severity is the worst that the rule reports.
	Severity diag.Severity
	// Mandatory rules cannot be ignored or waived: the input would be misread, or a plan would hide what it disturbs.
	Mandatory bool
	// PlanOnly is set on a rule that plan reports, and check does not.
	PlanOnly bool
	// ChartOnly is set on a rule that only a chart command reports.
	ChartOnly bool

	check func(s *Subject, report Reporter)
}

// A Family groups the rules about one part of the GPU stack.
type Family struct {
	Title string
	Rules []Rule
}

// Families returns the catalogue of rules.
func Families() []Family {
	return []Family{
		{"Advertisers", advertiserRules},
		{"Driver", driverRules},
		{"Reaching the node", reachRules},
		{"Host paths", pathRules},
		{"Container runtimes", slices.Concat(toolkitRules, runtimeRules)},
		{"MIG", migRules},
		{"Device plugin and sharing", pluginRules},
		{"Config references", referenceRules},
		{"DRA", slices.Concat(draRules, selectorRules)},
		{"Charts and their keys", slices.Concat(chartRules, quoteRules, policyImageRules)},
		{"Releases", releaseRules},
		{"Repositories", repositoryRules},
		{"State of the nodes", slices.Concat(stateRules, reportedRules)},
		{"Fleets", fleetRules},
		{"A fleet and its cluster", driftRules},
		{"The nodes of a pool", memberRules},
		{"Pools", poolRules},
		{"Hosts", hostRules},
		{"Classes and quotas", classRules},
		{"Autoscalers", slices.Concat(scalingRules, controllerRules)},
		{"Workloads", slices.Concat(workloadRules, unreadRules)},
		{"Queues", queueRules},
		{"Admission rules", admissionRules},
		{"Elements", elementRules},
		{"Rendering", renderRules},
		{"Plans", planRules},
		{"Pinned charts and admission policies", slices.Concat(trustRules, fenceRules)},
	}
}

// Rules returns every rule, in the order of the catalogue.
func Rules() []Rule {
	var rules []Rule
	for _, f := range Families() {
		rules = append(rules, f.Rules...)
	}
	return rules
}

// Lookup returns the rule with that id. If there is none, it returns the nearest id.
func Lookup(id string) (rule Rule, nearest string, found bool) {
	for _, f := range Families() {
		if i := slices.IndexFunc(f.Rules, func(r Rule) bool { return r.ID == id }); i >= 0 {
			return f.Rules[i], id, true
		}
	}
	var ids []string
	for _, r := range Rules() {
		ids = append(ids, r.ID)
	}
	nearest, _ = diag.Nearest(id, ids)
	return Rule{}, nearest, false
}

// InvalidatesFleet reports whether a finding means that the fleet, as it was read, is not what was meant for this cluster.
func InvalidatesFleet(f diag.Finding) bool {
	rule, _, _ := Lookup(f.Rule)
	return f.Severity == diag.Error && (rule.Mandatory || f.Rule == "duplicate-key" || f.Rule == "node-leaves-pools")
}

// A Subject is one cluster to be checked.
type Subject struct {
	// Allocation is the proposed state, or the observed one if nothing is proposed.
	*allocation.Allocation
	// Observed is nil without a dump.
	Observed *allocation.Allocation
	// Measured is nil if neither a cluster nor a measurement was given.
	Measured *constraint.Measured
	// Hosts are the measurements of machines, which can be given without a cluster.
	Hosts []snapshot.Host
	// Admission is nil unless admission rules were given apart from a fleet.
	Admission *osmo.Config

	// Fleet and Output, which it compiles to, are nil if the input has no fleet.
	Fleet  *fleet.Cluster
	Output *fleet.Output
	// Widened is what render writes: Output plus the old configs that nodes may still use. Nil means Output.
	Widened *fleet.Output
	// Rendering is nil unless the fleet is being rendered.
	Rendering *Rendering
	// Elements are the problems in the fleet's ACM elements on this cluster.
	Elements policystack.Problems
	// Managed, if set, renders those elements and returns their objects.
	Managed func() []policystack.Managed
	// Transition is nil if the starting state is unknown.
	Transition *Transition
	// EarlierFence is what the fence of the earlier render or fleet depends on. It is nil if that declared none.
	EarlierFence *site.FenceScope

	// Diff is how the fleet's render differs from what Observed has installed. Adopted is set if a fleet was ever applied to that cluster.
	Diff    change.Diff
	Adopted bool
	// Declared are the releases according to the cluster's own Applications and HelmReleases.
	Declared []*site.Release
	// Drift is nil unless the user asks whether the cluster is as the fleet says.
	Drift *Drift

	Use Use

	// losses has the nodes that have lost a GPU, by name. Run sets it.
	losses map[string]allocation.Loss
	// stack has the observed pods of the GPU stack, and restarts is what the install does to them. Run sets both if there is a dump.
	stack    *chain.Stack
	restarts *change.Restarts
}

// A Transition is the stages of a rollout, during which the values have both the old and the new config.
type Transition struct {
	// Before is the starting state. Unmoved is the state once those values are
	// installed, and Moved is the state once every node is also in its pool.
	Before, Unmoved, Moved *allocation.Allocation
}

// Run returns every finding, except those that are ignored or that the fleet waives.
func Run(s *Subject, ignore []string) diag.Findings {
	s.losses = allocation.Losses(s.Observed, s.Allocation)
	if s.Observed != nil {
		s.stack = chain.New(s.Observed.Site)
		s.restarts = change.Restarted(s.Observed, s.installed())
	}
	results := &results{subject: s, byCause: map[cause]*result{}}
	for _, rule := range Rules() {
		if rule.check != nil {
			rule.check(s, Reporter{results: results, rule: rule, fix: rule.Fix})
		}
	}
	results.waive()
	findings := diag.Findings{}
	for _, r := range results.list {
		if r.rule.Mandatory || !slices.Contains(ignore, r.rule.ID) {
			findings = append(findings, r.finding(s.Site.Name))
		}
	}
	findings.Sort()
	return findings
}

// eachNode returns a check that runs on each group of identical nodes.
func eachNode(check func(s *Subject, n *allocation.Node, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, n := range s.completeNodes() {
			check(s, n, report.On(n))
		}
	}
}

// completeNodes returns the nodes without those that no longer count one of their GPUs.
// The proposal is not applied to such nodes, so its effect on them is not a problem.
func (s *Subject) completeNodes() []*allocation.Node {
	if len(s.losses) == 0 {
		return s.Nodes
	}
	var complete []*allocation.Node
	for _, n := range s.Nodes {
		group := *n.Group
		group.Names = slices.DeleteFunc(slices.Clone(n.Names), func(name string) bool { return s.losses[name].Uncounted })
		if len(group.Names) == len(n.Names) {
			complete = append(complete, n)
		} else if len(group.Names) > 0 {
			part := *n
			part.Group = &group
			complete = append(complete, &part)
		}
	}
	return complete
}

// inFleet returns a check that runs only if the input has a fleet.
func inFleet(check func(s *Subject, c *fleet.Cluster, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		if s.Fleet != nil {
			check(s, s.Fleet, report)
		}
	}
}

// obstacle returns a check that reports the prediction's obstacles with those causes.
func obstacle(severity diag.Severity, causes ...allocation.Cause) func(*Subject, Reporter) {
	return eachNode(func(_ *Subject, n *allocation.Node, report Reporter) {
		reportObstacles(n, report, severity, causes...)
	})
}

func reportObstacles(n *allocation.Node, report Reporter, severity diag.Severity, causes ...allocation.Cause) {
	for _, o := range n.Obstacles {
		if slices.Contains(causes, o.Cause) {
			report.Citing(o.Notes...).Reportf(severity, "%s", o.Detail)
		}
	}
}

// allOf combines several checks into one.
func allOf(checks ...func(*Subject, Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, check := range checks {
			check(s, report)
		}
	}
}

// knowsNodes reports whether the input says which nodes there are, or will be.
func (s *Subject) knowsNodes() bool {
	return slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Seen != nil || n.Pool != nil })
}

// before returns the observed prediction for the nodes of n, or nil.
func (s *Subject) before(n *allocation.Node) *allocation.Node {
	if s.Observed == nil || n.Seen == nil {
		return nil
	}
	return s.Observed.Node(n.Seen.Name)
}

// errorIf returns Error if the input proves the problem, and Warning otherwise.
func errorIf(proven bool) diag.Severity {
	if proven {
		return diag.Error
	}
	return diag.Warning
}
