package fence

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// These policies hold the reviewed objects to their content, whoever writes them.

// trackingLabels are what Helm, Argo CD and Flux add to the objects that they sync.
var trackingLabels = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "argocd.argoproj.io/instance",
	"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
}

// byAggregator holds for the aggregation controller, in each way that a controller manager is run.
const byAggregator = `request.userInfo.username in ["system:serviceaccount:kube-system:clusterrole-aggregation-controller", "system:kube-controller-manager"] ||
"system:masters" in request.userInfo.?groups.orValue([])`

// content begins a policy on the reviewed objects of some kinds. It lets others
// than the actor make an update that keeps all that is fenced, so that the
// garbage collector can finish with an object that is older than the fence.
func (r *review) content(fenced []func(object string) string, kinds ...kind) policy {
	var ids []string
	for _, o := range r.objects {
		if slices.Contains(kinds, o.kind) {
			ids = append(ids, o.id())
		}
	}
	p := policy{kinds: kinds, operations: setting, when: idOf("object") + " in " + column(sortedSet(ids), quote)}
	p.let("id", idOf("object"))
	kept := each(fenced, func(in func(string) string) string { return in("object") + " ==\n  " + in("oldObject") })
	p.let("harmless", `request.operation == "UPDATE" && request.userInfo.username != `+quote(r.Actor.User())+" &&\n"+strings.Join(kept, " &&\n"))
	return p
}

func (p *policy) hold(o object, condition, message string) {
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
			p.hold(x.object, x.onlyItsRules(), unreviewedRule)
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
			p.hold(x.object, x.onlyItsRules(), unreviewedRule)
			p.hold(x.object, selects(nil), "cannot aggregate")
		} else {
			p.hold(x.object, "variables.aggregated || "+x.onlyItsRules(), "gets its rules from the aggregation controller")
			p.hold(x.object, selects(x.body.AggregationRule), "must keep the reviewed aggregation rule")
		}
		p.hold(x.object, x.onlyItsLabels(tracking), "must have the reviewed labels, and no others")
	}
	return p
}

// onlyItsLabels matters because a label is how a role's rules get into another.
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

// A roleRef cannot be updated, so it is not among what a harmless update keeps.
func (r *review) bindingPolicy() policy {
	p := r.content([]func(string) string{subjectsIn}, clusterRoleBindings, roleBindings)
	p.let("subjects", subjectsIn("object"))
	for _, b := range r.bindings {
		ref := b.body.RoleRef
		p.hold(b.object, fmt.Sprintf("object.roleRef.kind == %s && object.roleRef.name == %s", quote(ref.Kind), quote(ref.Name)), "can bind only "+b.target().String())
		p.hold(b.object, "sets.contains("+column(b.body.Subjects, subjectLiteral)+", variables.subjects)", "can have only the reviewed subjects")
	}
	return p
}
