package check

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Rendering is what the rules need to know about the target that a fleet is being rendered for.
type Rendering struct {
	Target string
	// ThroughGit is set if the files reach a cluster by being committed to Git.
	ThroughGit bool
	// ReadsSecrets is set if the target can take a chart's value from a Secret.
	ReadsSecrets bool
	// AllowDriverReload is set if the user accepts the evictions that the operator would make.
	AllowDriverReload bool
}

const fixWithSecret = "put it in a Secret in the release's namespace, and write " + values.SecretScheme + "NAME/KEY in its place"

var renderRules = []Rule{{
	ID: "value-missing", Severity: diag.Error, Mandatory: true,
	Why:   "import and snapshot leave credentials out, and mark the place. Installing the mark would break what runs, so render refuses. Other commands warn.",
	Fix:   fixWithSecret + "; or write the value, if it is no secret",
	check: eachRelease(valueMissing),
}, {
	ID: "credential-in-values", Severity: diag.Error,
	Why:   "A fleet is kept in Git, and so are the files for Argo CD, Flux and ACM, so render refuses to write a credential into those. Other commands warn.",
	Fix:   fixWithSecret,
	check: allOf(eachRelease(credentialInValues), inFleet(credentialInRepositories)),
}, {
	ID: "secret-reference", Severity: diag.Error, Mandatory: true,
	Why:   "Helm's script and Flux read a value " + values.SecretScheme + "NAME/KEY from the cluster. Argo CD and ACM cannot, and would install that text.",
	Fix:   "write " + values.SecretScheme + "NAME/KEY, with the name of a Secret and one of its keys",
	check: eachRelease(secretReference),
}, {
	ID: "render-disturbs-nodes", Severity: diag.Error,
	Why:   "A folder that was rendered without the cluster or the earlier render lacks what the nodes use today. Installing it changes nodes that nobody has drained.",
	Fix:   "render again with --live or a dump, so that what the nodes use is kept",
	check: renderDisturbsNodes,
}, {
	ID: "resource-withdrawn", Severity: diag.Error,
	Why:   "A DeviceClass applies to all nodes at once. If installing it leaves a resource name with no device, no pod that asks for that name can start, though no node was drained.",
	Fix:   "give the new devices a class and a resource name of their own, and move the workloads to that; or waive this rule, and run apply straight after the install",
	check: resourceWithdrawn,
}, classClosedRule, takeoverRule}

// eachRelease returns a check that runs on each release as it would be rendered.
func eachRelease(check func(s *Subject, r *fleet.Release, report Reporter)) func(*Subject, Reporter) {
	return inFleet(func(s *Subject, _ *fleet.Cluster, report Reporter) {
		out := s.Output
		if s.Widened != nil {
			out = s.Widened
		}
		for _, r := range out.Releases {
			check(s, r, report)
		}
	})
}

func valueMissing(s *Subject, r *fleet.Release, report Reporter) {
	for _, f := range secret.Missing(r.Values) {
		report.At(f.Pos).Reportf(errorIf(s.Rendering != nil), "the value of %s was left out of %s, and must be supplied", f.Name, r.Component)
	}
}

func credentialInValues(s *Subject, r *fleet.Release, report Reporter) {
	_, credentials := secret.Remove(r.Values)
	for _, c := range credentials {
		s.reportCredential(report.Fixf("%s", s.secretAdvice()), c.Pos, c.Name+" of "+r.Component)
	}
}

func credentialInRepositories(s *Subject, c *fleet.Cluster, report Reporter) {
	report = report.Fixf("take it out of the URL, and give it to the tool that pulls from there")
	for _, r := range s.Output.Releases {
		if fleet.HasCredential(r.Repository) {
			s.reportCredential(report, r.RepositoryPos, "the repository of "+r.Component)
		}
	}
	if argo := c.Spec.ArgoCD; fleet.HasCredential(argo.Repository) {
		s.reportCredential(report, argo.Pos("repository"), "gpu.argocd.repository")
	}
}

func (s *Subject) reportCredential(report Reporter, at diag.Pos, what string) {
	switch {
	case s.Rendering != nil && s.Rendering.ThroughGit:
		report.At(at).Errorf("%s has a credential, and the files for %s are committed to Git", what, s.Rendering.Target)
	case at.File != "--set":
		report.At(at).Warnf("%s has a credential, which would be committed with the fleet", what)
	}
}

// secretAdvice says how the target that is being rendered for can be given a credential.
func (s *Subject) secretAdvice() string {
	if s.Rendering == nil || s.Rendering.ReadsSecrets {
		return fixWithSecret
	}
	return "make the Secret apart from the chart, and name it in a value such as driver.secretEnv or driver.licensingConfig.secretName"
}

func secretReference(s *Subject, r *fleet.Release, report Reporter) {
	for _, ref := range r.SecretRefs() {
		switch {
		case !ref.Valid():
			report.At(ref.Pos).Errorf("%s of %s does not name a Secret and one of its keys", ref.Path, r.Component)
		case s.Rendering != nil && !s.Rendering.ReadsSecrets:
			report.At(ref.Pos).Fixf("%s", s.secretAdvice()).
				Errorf("the target %s cannot read %s of %s from a Secret", s.Rendering.Target, ref.Path, r.Component)
		}
	}
}

// renderDisturbsNodes checks a rendered folder. noSafeWidening does the same for a fleet.
func renderDisturbsNodes(s *Subject, report Reporter) {
	if s.Fleet != nil || s.Transition == nil {
		return
	}
	for _, pair := range pairs(s.Transition.Before, s.Transition.Unmoved) {
		if change := cmp.Or(pair.disturbance(), lostToleration(s.Transition, pair.a)); change != "" {
			pair.cite(report).Errorf("installing these files would disturb nodes that have not been drained: %s", change)
		}
	}
}

// lostToleration describes a taint that the node's advertiser stops tolerating, or returns "".
// The change makes the DaemonSet replace its pod, and the new pod cannot be scheduled.
func lostToleration(t *Transition, n *allocation.Node) string {
	before := advertiserPlacement(t.Before.Site, n.Advertiser)
	after := advertiserPlacement(t.Unmoved.Site, n.Advertiser)
	if !n.Serving() || !before.Tolerations.Known || !after.Tolerations.Known {
		return ""
	}
	for _, taint := range after.Untolerated(n.Taints) {
		if len(before.Untolerated([]corev1.Taint{taint})) == 0 {
			return "their advertiser would no longer tolerate the taint " + taint.ToString()
		}
	}
	return ""
}

func advertiserPlacement(s *site.Site, advertiser site.Advertiser) site.Placement {
	switch {
	case advertiser == site.DRA && s.DRA != nil:
		return s.DRA.Placement
	case advertiser == site.DevicePlugin && s.Operator != nil:
		return s.Operator.Operands
	}
	return site.Placement{}
}

func resourceWithdrawn(s *Subject, report Reporter) {
	if s.Transition == nil || s.Observed == nil {
		return
	}
	left := s.Transition.Unmoved.Capacity()
	for _, resource := range slices.Sorted(maps.Keys(s.Transition.Before.Capacity())) {
		if left[resource] > 0 {
			continue
		}
		requester := s.Site.Cluster.Requester(resource)
		if requester == "" {
			continue
		}
		for _, pair := range pairs(s.Transition.Before, s.Transition.Unmoved) {
			if losesName(pair.a, pair.b, resource) {
				pair.cite(report).Errorf("installing the DeviceClasses would leave no device for %s, which %s asks for", resource, requester)
			}
		}
	}
}

// losesName reports whether a node keeps its devices, and stops offering them under a resource name.
func losesName(before, after *allocation.Node, resource string) bool {
	return before.Resources()[resource] > 0 && after.Predicted && difference(before, after) == ""
}
