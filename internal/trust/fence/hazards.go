package fence

import (
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/component-helpers/auth/rbac/validation"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

var writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}

// allows reports whether rules grant any of the verbs on any of the named objects of a kind. Nil names mean any object.
func allows(rules []rbacv1.PolicyRule, k kind, names []string, verbs ...string) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		inRule := func(name string) bool { return slices.Contains(rule.ResourceNames, name) }
		if names != nil && len(rule.ResourceNames) > 0 && !slices.ContainsFunc(names, inRule) {
			return false
		}
		rule.ResourceNames = nil
		return slices.ContainsFunc(verbs, func(verb string) bool {
			covered, _ := validation.Covers([]rbacv1.PolicyRule{rule}, []rbacv1.PolicyRule{k.rule(nil, verb)})
			return covered
		})
	})
}

// hazards returns the ways around the policies that the manifests themselves open. A binding that gives one to the actor is an
// error. For any other subject it is a warning, although the actor can run a pod as any account of the chart.
func (r *review) hazards() (findings diag.Findings) {
	for _, b := range r.bindings {
		power, fix := r.power(b)
		if power == "" && r.bindsActor(b) && r.exceedsReadOnly(b) {
			findings = append(findings, diag.Finding{
				Rule: "fence-bypass", Severity: diag.Warning, Pos: b.doc.Locate("roleRef"),
				Message: fmt.Sprintf("%s gives the actor %s, which is more than its grants", b, b.target()),
				Fix:     "review what the actor can reach with it, such as pods or Secrets in kube-system",
			})
		}
		if power == "" || len(b.body.Subjects) == 0 {
			continue
		}
		f := diag.Finding{Rule: "fence-bypass", Severity: diag.Warning, Pos: b.doc.Locate("roleRef"), Fix: fix}
		whom := "its subjects"
		if r.bindsActor(b) {
			f.Severity = diag.Error
			whom = "the actor"
			f.Fix = "take this binding out of what the actor syncs"
		}
		f.Message = fmt.Sprintf("%s gives %s %s, %s", b, whom, b.target(), power)
		findings = append(findings, f)
	}
	for _, o := range r.objects {
		if o.kind == policies || o.kind == webhooks {
			reach := "refuse any write"
			if o.kind == webhooks {
				reach = "read or refuse any write, of Secrets too,"
			}
			findings = append(findings, diag.Finding{
				Rule: "fence-unpinned-admission", Severity: diag.Warning, Pos: o.doc.Locate("metadata", "name"),
				Message: fmt.Sprintf("the actor can rewrite %s, and so %s in the cluster; it can create it only by server-side apply", o, reach),
				Fix:     "accept that, or let an administrator apply it and leave it out of what the actor syncs",
			})
		}
	}
	findings = append(findings, r.wideGrants()...)
	findings.Sort()
	return findings
}

// wideGrants reports, once for each namespace, where the right to create the manifests' own kinds lets the actor use
// accounts that no policy restricts.
func (r *review) wideGrants() (findings diag.Findings) {
	reported := map[[2]string]bool{}
	for _, o := range r.objects {
		var reach, fix string
		switch {
		// A Secret can ask for the token of any account of its namespace.
		case o.namespace == metav1.NamespaceSystem && (o.kind == secrets || slices.Contains(workloads, o.kind)):
			reach = "act as Kubernetes' own controllers"
			fix = "install the chart in a namespace of its own"
		case slices.Contains(deployerNamespaces, o.namespace) && (o.kind == secrets || slices.Contains(workloads, o.kind)):
			reach = "act as the GitOps controller"
			fix = "install the chart in a namespace of its own"
		case slices.Contains(deployerGroups, o.kind.Group) && r.installerOf(o) == "":
			reach = "have its controller apply anything, with that controller's rights"
			fix = "leave it out of what the actor syncs, or confine that controller too"
		}
		if key := [2]string{o.namespace, reach}; reach != "" && !reported[key] {
			reported[key] = true
			findings = append(findings, diag.Finding{
				Rule: "fence-bypass", Severity: diag.Warning, Pos: o.doc.Locate("metadata", "name"), Fix: fix,
				Message: fmt.Sprintf("to sync %s the actor may create any %s there, and so %s", o, o.kind.Kind, reach),
			})
		}
	}
	return findings
}

// power says how the role of a binding gets around the policies, or returns "".
func (r *review) power(b binding) (power, fix string) {
	const reduce = "reduce the role, or accept that its subjects are trusted"
	rules, known := r.rulesOf(b)
	everywhere := b.kind == clusterRoleBindings
	changesOurs := func(k kind) bool { return allows(rules, k, PolicyNames(r.Name), writeVerbs[1:]...) }
	switch {
	case !known:
		return "whose rules are not in the manifests", "review that role in the cluster: the admission policies do not check its rules"
	case everywhere && (changesOurs(policies) || changesOurs(policyBindings)):
		return "which can remove the admission policies", "render the chart that gpufleet chart derive makes, not the upstream one"
	case ActsAsOthers(rules, b.namespace) != "":
		return ActsAsOthers(rules, b.namespace), reduce
	case everywhere && allows(rules, clusterRoles, nil, "escalate", "bind"):
		return "which can give out rights that it does not have", reduce
	case everywhere && allows(rules, definitions, nil, writeVerbs...) && len(b.users()) < len(b.body.Subjects):
		return "with which a group can write any CRD", "bind service accounts in place of the group"
	}
	return "", ""
}

// ActsAsOthers says how rules let their subject write under another name, which no policy of a fence restricts, or returns "".
// They are bound in a namespace, or with "" in the whole cluster.
func ActsAsOthers(rules []rbacv1.PolicyRule, namespace string) string {
	everywhere := namespace == ""
	system := everywhere || namespace == metav1.NamespaceSystem
	sets := func(k kind) bool { return allows(rules, k, nil, "create", "update", "patch") }
	impersonates := func(k kind) bool { return allows(rules, k, nil, "impersonate") }
	switch {
	case impersonates(serviceAccounts) || everywhere && (impersonates(guess("", "User", false)) || impersonates(guess("", "Group", false))):
		return "which can impersonate"
	case system && allows(rules, tokens, nil, "create") || everywhere && allows(rules, signers, nil, "approve"):
		return "which can get the credentials of another account"
	case everywhere && slices.ContainsFunc(mutators, sets):
		return "which can rewrite what an administrator writes"
	// The right to patch a pod is enough, as its image can be changed.
	case system && slices.ContainsFunc(workloads, sets):
		return "which can run its own code as the accounts of kube-system"
	}
	return ""
}

// exceedsReadOnly reports whether a binding grants any verb but get, list and watch, or the right to read Secrets.
func (r *review) exceedsReadOnly(b binding) bool {
	reads := []string{"get", "list", "watch"}
	rules, _ := r.rulesOf(b)
	return allows(rules, secrets, nil, reads...) || slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rule.Verbs, func(verb string) bool { return !slices.Contains(reads, verb) })
	})
}

func (r *review) bindsActor(b binding) bool {
	return slices.ContainsFunc(r.actors, func(actor Actor) bool {
		groups := append(serviceaccount.MakeGroupNames(actor.Namespace), user.AllAuthenticated)
		return slices.Contains(b.users(), actor.User()) ||
			slices.ContainsFunc(b.body.Subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.GroupKind && slices.Contains(groups, s.Name) })
	})
}
