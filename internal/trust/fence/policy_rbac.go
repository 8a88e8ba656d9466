package fence

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// These policies restrict the reviewed objects to their reviewed content, whoever writes them.

// trackingLabels are what Helm, Argo CD and Flux add to the objects that they sync.
var trackingLabels = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "argocd.argoproj.io/instance",
	"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
}

// byAggregator is true for the aggregation controller's requests, whichever account the controller manager runs it as.
const byAggregator = `request.userInfo.username in ["system:serviceaccount:kube-system:clusterrole-aggregation-controller", "system:kube-controller-manager"] ||
"system:masters" in request.userInfo.?groups.orValue([])`

// content begins a policy on the reviewed objects of some kinds. Anyone but the actor may make an update that leaves the
// restricted fields unchanged, so that the garbage collector can finish deleting an object that is older than the policies.
func (r *review) content(restricted []func(object string) string, kinds ...kind) policy {
	var ids []string
	for _, o := range r.objects {
		if slices.Contains(kinds, o.kind) {
			ids = append(ids, o.id())
		}
	}
	p := policy{kinds: kinds, operations: setting, when: idOf("object") + " in " + column(sortedSet(ids), quote)}
	p.let("id", idOf("object"))
	kept := each(restricted, func(in func(string) string) string { return in("object") + " ==\n  " + in("oldObject") })
	p.let("harmless", `request.operation == "UPDATE" && !(`+username+" in "+list(r.actorUsers())+") &&\n"+strings.Join(kept, " &&\n"))
	return p
}

func (p *policy) restrict(o object, condition, message string) {
	p.require(fmt.Sprintf("variables.id != %s || variables.harmless ||\n%s", quote(o.id()), condition), o.String()+" "+message)
}

// Argo CD v2.12.6 runs kubectl auth reconcile before it applies an RBAC object, even on the server (gitops-engine,
// resource_ops.go). That update keeps all that the object has, and adds what it lacks, with one rule for each verb and
// resource. The apply then takes the old content away. With ReconcilesRBAC, such an update may add only what was reviewed.

// orReconciled returns a condition that also holds for an update of which adds is true, if the controller needs that.
func (r *review) orReconciled(condition, adds string) string {
	if !r.ReconcilesRBAC {
		return condition
	}
	return condition + " ||\n" + `request.operation == "UPDATE" && ` + adds
}

// letRules defines the variables that onlyItsRules uses.
func (r *review) letRules(p *policy) {
	p.let("rules", rulesIn("object"))
	if r.ReconcilesRBAC {
		p.let("oldRules", rulesIn("oldObject"))
	}
}

// withinRule is the condition that the rule y grants all that the rule x does. A rule without names is for every name.
const withinRule = `["verbs", "resources", "apiGroups", "nonResourceURLs"].all(f, sets.contains(y[?f].orValue([]), x[?f].orValue([]))) &&
(!has(y.resourceNames) || has(x.resourceNames) && sets.contains(y.resourceNames, x.resourceNames))`

func (r *review) onlyItsRules(x role) string {
	reviewed := column(x.body.Rules, ruleLiteral)
	return r.orReconciled("sets.contains("+reviewed+", variables.rules)",
		"variables.rules.all(x, x in variables.oldRules || "+reviewed+".exists(y,\n"+withinRule+"))")
}

const unreviewedRule = "can have only the reviewed rules"

func (r *review) rolePolicy() policy {
	p := r.content([]func(string) string{rulesIn}, roles)
	r.letRules(&p)
	for _, x := range r.roles {
		if x.kind == roles {
			p.restrict(x.object, r.onlyItsRules(x), unreviewedRule)
		}
	}
	return p
}

func labelsIn(object string) string { return object + ".metadata.?labels.orValue({})" }

func (r *review) clusterRolePolicy() policy {
	p := r.content([]func(string) string{rulesIn, selectorsIn, labelsIn}, clusterRoles)
	r.letRules(&p)
	p.let("selectors", selectorsIn("object"))
	p.let("labels", labelsIn("object"))
	p.let("aggregated", byAggregator+" ||\n"+`request.operation == "UPDATE" && variables.rules == `+rulesIn("oldObject"))
	tracking := r.freeLabels()
	for _, x := range r.roles {
		if x.kind != clusterRoles {
			continue
		}
		if x.body.AggregationRule == nil {
			p.restrict(x.object, r.onlyItsRules(x), unreviewedRule)
			p.restrict(x.object, selects(nil), "cannot aggregate")
		} else {
			p.restrict(x.object, "variables.aggregated || "+r.onlyItsRules(x), "gets its rules from the aggregation controller")
			p.restrict(x.object, selects(x.body.AggregationRule), "must keep the reviewed aggregation rule")
		}
		p.restrict(x.object, r.onlyItsLabels(x, tracking), "must have the reviewed labels, and no others")
	}
	return p
}

// onlyItsLabels returns the condition that a ClusterRole has its reviewed labels, and no others. The free ones may have any value,
// since a controller overwrites the chart's. Labels matter because they aggregate a role's rules into other roles.
func (r *review) onlyItsLabels(x role, free []string) string {
	fixed := maps.Clone(x.body.Labels)
	maps.DeleteFunc(fixed, func(key, _ string) bool { return slices.Contains(free, key) })
	reviewed := "key in " + column(free, quote) + " ||\n" + dictionary(fixed, quote) + "[?key] == variables.labels[?key]"
	return list(slices.Sorted(maps.Keys(fixed))) + ".all(key, key in variables.labels) &&\n" +
		"variables.labels.all(key, " + r.orReconciled(reviewed, labelsIn("oldObject")+"[?key] == variables.labels[?key]") + ")"
}

// freeLabels returns the tracking labels that no reviewed aggregation rule looks at.
func (r *review) freeLabels() []string {
	selected := map[string]bool{}
	for _, x := range r.roles {
		if x.body.AggregationRule == nil {
			continue
		}
		for _, s := range x.body.AggregationRule.ClusterRoleSelectors {
			for key := range s.MatchLabels {
				selected[key] = true
			}
			for _, requirement := range s.MatchExpressions {
				selected[requirement.Key] = true
			}
		}
	}
	return slices.DeleteFunc(sortedSet(slices.Concat(trackingLabels, r.TrackingLabels)), func(key string) bool { return selected[key] })
}

// bindingPolicy restricts each binding's roleRef and subjects. A roleRef is immutable, so the test
// for a harmless update leaves it out.
func (r *review) bindingPolicy() policy {
	p := r.content([]func(string) string{subjectsIn}, clusterRoleBindings, roleBindings)
	p.let("subjects", subjectsIn("object"))
	for _, b := range r.bindings {
		ref := b.body.RoleRef
		p.restrict(b.object, fmt.Sprintf("object.roleRef.kind == %s && object.roleRef.name == %s", quote(ref.Kind), quote(ref.Name)),
			"can bind only "+b.target().String())
		reviewed := column(b.body.Subjects, subjectLiteral)
		p.restrict(b.object, r.orReconciled("sets.contains("+reviewed+", variables.subjects)",
			"sets.contains("+reviewed+" + "+subjectsIn("oldObject")+", variables.subjects)"), "can have only the reviewed subjects")
	}
	return p
}
