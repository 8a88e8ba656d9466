package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var automatedSync = Rule{
	ID: "automated-sync", Severity: diag.Error,
	Why: "A change to the GPU stack restarts components under running work, so gpu.rules.manualSync has it wait for a person. " +
		"An Application with syncPolicy.automated does not wait, nor does a HelmRelease that is not suspended. Without that site rule nothing is reported.",
	Fix:   "remove syncPolicy.automated, or suspend the HelmRelease",
	check: inFleet(syncsByItself),
}

func syncsByItself(s *Subject, c *fleet.Cluster, report Reporter) {
	if !c.Spec.Rules.ManualSync {
		return
	}
	rule := diag.Notef(c.Spec.Rules.Pos("manualSync"), "gpu.rules.manualSync: true")
	for _, part := range s.stackOfElements() {
		if part.Enforced {
			report.Citing(diag.Notef(part.Pos, "element %s", part.Element), rule).Fixf("set the policy's remediationAction to inform").
				Errorf("ACM would enforce Policy %s, which has %s, by itself", part.Policy, part.name)
		}
	}
	// What the input proposes for a chart takes the place of what the cluster has.
	var shown []site.Chart
	for _, r := range slices.Concat(s.Site.Releases, s.Declared) {
		if !r.AutoSync.Known || slices.Contains(shown, r.Chart) {
			continue
		}
		shown = append(shown, r.Chart)
		if !r.AutoSync.Value {
			continue
		}
		setting := syncSettings[r.Controller]
		cited := report.Citing(diag.Notef(r.AutoSync.Pos, "%s", setting.automated), rule).Fixf("%s", setting.fix)
		// A render is how the cluster comes to follow the rule.
		cited.Reportf(errorIf(s.Rendering == nil), "%s syncs %s by itself", r.Controller, r.Chart)
	}
	if s.Observed == nil {
		return
	}
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart} {
		owner := s.Observed.Site.InstallOf(chart).Controller
		if asks := syncSettings[owner].unseen; asks != "" && !slices.Contains(shown, chart) {
			report.Citing(rule).Fixf("%s", asks).Warnf("%s installs %s, and the input does not show whether it waits for a person", owner, chart)
		}
	}
}

// syncSettings has, for each controller, what makes it sync by itself, the fix for that, and the fix if the input does not show it.
var syncSettings = map[site.Controller]struct{ automated, fix, unseen string }{
	site.ArgoCD: {
		automated: "the Application has syncPolicy.automated", fix: "remove syncPolicy.automated",
		unseen: "give its Application too, or with --live the right to list applications, if Argo CD runs in this cluster",
	},
	site.Flux: {
		automated: "the HelmRelease is not suspended", fix: "set spec.suspend: true, as render --target flux does, and resume it only to install a change",
		unseen: "give its HelmRelease too, or with --live the right to list helmreleases",
	},
	site.ACM: {unseen: "see on the hub that its Policies only inform, and then waive this rule"},
}
