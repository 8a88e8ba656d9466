package check

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var workloadRules = []Rule{{
	ID: "workload-invalid", Severity: diag.Error,
	Why:   "The API server rejects a GPU request that differs from its limit, a fraction of a GPU, and a claim that is not in the form of its API version. Under a Deployment or a Job only an event says so.",
	Fix:   "correct the manifest; for a GPU, a limit alone is enough",
	check: refusedBy(fit.Invalid),
}, {
	ID: "workload-never-fits", Severity: diag.Error,
	Why:   "A pod that no node could take, even if that node were empty, stays Pending for good. One that the plugin or the DRA driver refuses gets a node, and never starts.",
	Fix:   "change what it asks for; gpufleet show lists what the nodes offer",
	check: refusedBy(fit.Unschedulable),
}, {
	ID: "workload-over-quota", Severity: diag.Error,
	Why:   "A pod or a claim that alone is over its namespace's quota is never admitted, however long it waits.",
	Fix:   "ask for less, or raise the quota",
	check: refusedBy(fit.OverQuota),
}, {
	ID: "workload-never-admitted", Severity: diag.Error,
	Why:   "Kueue, KAI and Volcano hold a workload for good if its queue is missing or stopped, if no flavor suits it, or if all its pods together need more than the queue could ever have.",
	Fix:   "ask for less, name another queue, or change the queue",
	check: neverAdmitted,
}, {
	ID: "workload-refused", Severity: diag.Error,
	Why:   "OSMO refuses a workflow that breaks one of its pool's rules, and the webhook of gpufleet serve refuses such a pod.",
	Fix:   "ask for what the rule allows, or name another pool with --pool",
	check: allOf(refusedBy(fit.ByRule), rulesNotApplied),
}, {
	ID: "workload-at-risk", Severity: diag.Warning,
	Why:   "NVIDIA's runtime cannot start a pod on a node without GPUs, under MPS a container usually gets only one replica, a node has one ComputeDomain channel, a pod that needs that runtime and does not name its RuntimeClass may get no GPU, an error in a claim on one node stops the scheduler for all, and a queue may hold a pod or send it to the wrong nodes. The pod fits some node, and may still never start.",
	Fix:   "change what it asks for, or select the nodes that it is meant for",
	check: workloadsAtRisk,
}}

// IsAboutWorkload reports whether a finding is about a workload, and not about the cluster.
func IsAboutWorkload(f diag.Finding) bool {
	return slices.ContainsFunc(workloadRules, func(r Rule) bool { return r.ID == f.Rule })
}

// Use is the workloads' side of a Subject: what is asked of its GPUs.
type Use struct {
	// Fit evaluates the submitted workloads. Admitted has no admission rules, and evaluates
	// the pods of the dump. Both are nil if there is nothing to evaluate.
	Fit, Admitted *fit.Cluster
	Workflows     []fit.Result
	// RulesErr says why the admission rules could not be applied, if they could not.
	RulesErr error

	evaluated []evaluated
	flavors   []*gpuFlavor
}

type evaluated struct {
	fit.Result
	workload *site.Workload
	// exists is set for a pod of the dump. It only warns, so that it cannot block the change that would let it run.
	exists bool
}

// workloads evaluates the submitted workloads and the dump's pending GPU pods, and caches the result.
func (s *Subject) workloads() []evaluated {
	if s.Use.evaluated != nil || s.Use.Fit == nil {
		return s.Use.evaluated
	}
	// A DaemonSet that selects no node is nothing unusual.
	submitted := slices.DeleteFunc(slices.Clone(s.Site.Submitted), func(w site.Workload) bool { return w.Kind == site.KindDaemonSet && !w.UsesGPUs() })
	if !s.describesNodes() && s.Admission == nil {
		submitted = slices.DeleteFunc(submitted, func(w site.Workload) bool { return w.FromDirectory })
		for i := range submitted {
			// Any label may be on a node, so only what the values rule out is proven.
			spec := &submitted[i].Template.Spec
			spec.NodeName = ""
			spec.NodeSelector = nil
			spec.Affinity = nil
		}
	}
	pending := slices.DeleteFunc(slices.Clone(s.Site.Cluster.Pending), func(w site.Workload) bool { return !w.UsesGPUs() })
	all := []evaluated{}
	for i, r := range s.Use.Fit.EvaluateAll(submitted) {
		all = append(all, evaluated{Result: r, workload: &submitted[i]})
	}
	all = withoutRepeats(all)
	for i, r := range s.Use.Admitted.EvaluateAll(pending) {
		all = append(all, evaluated{Result: r, workload: &pending[i], exists: true})
	}
	for _, r := range s.Use.Workflows {
		all = append(all, evaluated{Result: r, workload: &site.Workload{}})
	}
	s.Use.evaluated = all
	return all
}

// describesNodes reports whether the input says which nodes there are or can be, even if that is none.
func (s *Subject) describesNodes() bool {
	return s.knowsNodes() || s.Site.Fleet != nil || s.Site.HasAll(site.KindNode) || s.Site.Scaling.DescribesGPUNodes()
}

// withoutRepeats drops a claim if a pod that uses it is refused, so that the problem is reported once.
func withoutRepeats(all []evaluated) []evaluated {
	type name struct{ namespace, claim string }
	used := map[name]bool{}
	for _, e := range all {
		for _, ref := range e.workload.Template.Spec.ResourceClaims {
			key := name{e.Namespace, claimName(ref)}
			used[key] = used[key] || !e.Fits
		}
	}
	return slices.DeleteFunc(all, func(e evaluated) bool { return e.workload.Claim != nil && used[name{e.Namespace, e.Name}] })
}

func claimName(ref corev1.PodResourceClaim) string {
	for _, name := range []*string{ref.ResourceClaimName, ref.ResourceClaimTemplateName} {
		if name != nil {
			return *name
		}
	}
	return ""
}

// refusedBy returns a check that reports the refused workloads whose main cause is cause.
func refusedBy(cause fit.Cause) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, e := range s.workloads() {
			if e.Fits || e.Cause() != cause {
				continue
			}
			report := report.At(e.Pos)
			if fix := s.fixFor(e); fix != "" {
				report = report.Fixf("%s", fix)
			}
			for _, r := range e.Reasons {
				if !r.Pos.IsDefault() {
					report = report.Citing(diag.Notef(e.Pos, "%s", e), diag.Notef(r.Pos, "%s", r.Message))
					break
				}
			}
			report.Reportf(errorIf(!e.exists), "%s %s: %s", e, e.Refusal(), e.Why())
		}
	}
}

// fixFor returns the way out for a refused workload, or "" if the rule's own suits it.
func (s *Subject) fixFor(e evaluated) string {
	if e.Nearest != "" {
		return e.Nearest
	}
	if e.Cause() == fit.Invalid && e.workload.Claim != nil {
		return "correct the claim; kubectl explain resourceclaim.spec.devices shows its form"
	}
	var idle []string
	for _, n := range s.Nodes {
		if n.Seen != nil && !n.Serving() && len(n.Devices) == 0 {
			idle = append(idle, n.Names...)
		}
	}
	if e.Cause() == fit.Unschedulable && e.workload.UsesGPUs() && len(idle) > 0 {
		return "first see why no GPUs are advertised on " + diag.List(idle)
	}
	return ""
}

func workloadsAtRisk(s *Subject, report Reporter) {
	for _, e := range s.workloads() {
		if len(e.Warnings) > 0 {
			report.At(e.Pos).Warnf("%s %s", e, strings.Join(e.Warnings, ", and "))
		}
	}
}

func rulesNotApplied(s *Subject, report Reporter) {
	if all := s.workloads(); s.Use.RulesErr != nil && len(all) > 0 {
		report.At(all[0].Pos).Fixf("name a pool with --pool, or fix the rules").Warnf("the workloads were evaluated without the admission rules: %v", s.Use.RulesErr)
	}
}
