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
	p.let("harmless", `request.operation == "UPDATE" && request.userInfo.username != `+quote(r.Actor.User())+" &&\n"+strings.Join(kept, " &&\n"))
	return p
}

func (p *policy) restrict(o object, condition, message string) {
	p.require(fmt.Sprintf("variables.id != %s || variables.harmless ||\n%s", quote(o.id()), condition), o.String()+" "+message)
}

func (x role) onlyItsRules() string {
	return "sets.contains(" + column(x.body.Rules, ruleLiteral) + ", variables.rules)"
}

const unreviewedRule = "can have only the reviewed rules"

func (r *review) rolePolicy() policy {
	p := r.content([]func(string) string{rulesIn}, roles)
	p.let("rules", rulesIn("object"))
	for _, x := range r.roles {
		if x.kind == roles {
			p.restrict(x.object, x.onlyItsRules(), unreviewedRule)
		}
	}
	return p
}

func labelsIn(object string) string { return object + ".metadata.?labels.orValue({})" }

func (r *review) clusterRolePolicy() policy {
	p := r.content([]func(string) string{rulesIn, selectorsIn, labelsIn}, clusterRoles)
	p.let("rules", rulesIn("object"))
	p.let("selectors", selectorsIn("object"))
	p.let("labels", labelsIn("object"))
	p.let("aggregated", byAggregator+" ||\n"+`request.operation == "UPDATE" && variables.rules == `+rulesIn("oldObject"))
	tracking := r.freeLabels()
	for _, x := range r.roles {
		if x.kind != clusterRoles {
			continue
		}
		if x.body.AggregationRule == nil {
			p.restrict(x.object, x.onlyItsRules(), unreviewedRule)
			p.restrict(x.object, selects(nil), "cannot aggregate")
		} else {
			p.restrict(x.object, "variables.aggregated || "+x.onlyItsRules(), "gets its rules from the aggregation controller")
			p.restrict(x.object, selects(x.body.AggregationRule), "must keep the reviewed aggregation rule")
		}
		p.restrict(x.object, x.onlyItsLabels(tracking), "must have the reviewed labels, and no others")
	}
	return p
}

// onlyItsLabels returns the condition that a ClusterRole has its reviewed labels, and no others except the free ones.
// Labels matter because they aggregate a role's rules into other roles.
func (x role) onlyItsLabels(free []string) string {
	keys := slices.Sorted(maps.Keys(x.body.Labels))
	conditions := each(keys, func(key string) string {
		return fmt.Sprintf("variables.labels[?%s] == optional.of(%s)", quote(key), quote(x.body.Labels[key]))
	})
	return strings.Join(append(conditions, "variables.labels.all(key, key in "+column(sortedSet(append(keys, free...)), quote)+")"), " &&\n")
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
	return slices.DeleteFunc(slices.Clone(trackingLabels), func(key string) bool { return selected[key] })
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
		p.restrict(b.object, "sets.contains("+column(b.body.Subjects, subjectLiteral)+", variables.subjects)", "can have only the reviewed subjects")
	}
	return p
}
