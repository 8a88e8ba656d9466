package fence

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// An Allowance is a right to objects whose names are not known when the fence is made.
type Allowance struct {
	// rules are granted in namespace, or with "" in the whole cluster.
	rules     []rbacv1.PolicyRule
	namespace string
	// condition is the CEL expression that limits writes to objects of kind. It is empty if rules only read.
	kind      kind
	condition string
}

var everyRight = []string{"get", "list", "watch", "create", "update", "patch", "delete"}

// helmRecords allows the Secrets in which Helm keeps a release's revisions. Helm lists them by label, which
// RBAC cannot limit, so this shows every Secret of the namespace, as the right to create its pods does.
func helmRecords(namespace, release string) Allowance {
	return Allowance{
		kind: secrets, namespace: namespace, rules: []rbacv1.PolicyRule{secrets.rule(nil, everyRight...)},
		// A Secret of another type could ask for an account's token.
		condition: fmt.Sprintf(`variables.id.startsWith(%s) && dyn%s.type == "helm.sh/release.v1"`,
			quote(object{kind: secrets, namespace: namespace, name: "sh.helm.release.v1." + release + ".v"}.id()), changed),
	}
}

// helmAllowances returns what Helm needs to install a part's objects.
func helmAllowances(part Part, objects []object) []Allowance {
	allowances := []Allowance{helmRecords(part.Namespace, part.HelmRelease)}
	// An upgrade under Helm 4 fails unless it can delete what the earlier revision had, and this one lacks.
	annotation := func(key string) string { return "oldObject.metadata.?annotations[?" + quote(key) + `].orValue("")` }
	ofRelease := fmt.Sprintf(`request.operation == "DELETE" && %s == %s &&`+"\n%s == %s",
		annotation(site.AnnotationHelmRelease), quote(part.HelmRelease), annotation(site.AnnotationHelmNamespace), quote(part.Namespace))
	for _, o := range objects {
		// Helm deletes no CRD or namespace, and no policy applies to an admission object.
		exempt := o.kind == definitions || o.kind == namespaces || o.kind.Group == policies.Group
		covered := slices.ContainsFunc(allowances[1:], func(a Allowance) bool { return a.kind == o.kind && a.namespace == o.namespace })
		if !exempt && !covered {
			allowances = append(allowances, Allowance{
				kind: o.kind, namespace: o.namespace, rules: []rbacv1.PolicyRule{o.kind.rule(nil, "delete")}, condition: ofRelease,
			})
		}
	}
	return allowances
}

// Classes allows the DeviceClasses that have gpufleet's label, before and after the write. That is no more than one class
// by name, which the actor could make select any device under any resource name.
func Classes() Allowance {
	return Allowance{
		kind: deviceClasses, rules: []rbacv1.PolicyRule{deviceClasses.rule(nil, everyRight...)},
		condition: fmt.Sprintf(`[dyn(object), dyn(oldObject)].all(x, x == null || x.metadata.?labels[?%s].orValue("") == %s)`,
			quote(site.LabelManagedBy), quote(site.ManagedByUs)),
	}
}

// Quotas allows gpufleet's ResourceQuota in any namespace, if it limits only devices. It may have no scope, since
// a quota with the scope of a critical PriorityClass is what lets a namespace use that class on GKE.
func Quotas() Allowance {
	return Allowance{
		kind:  quotas,
		rules: []rbacv1.PolicyRule{quotas.rule(nil, "get", "list", "watch", "create"), quotas.rule([]string{fleet.QuotaName}, "update", "patch", "delete")},
		condition: fmt.Sprintf(`%s.metadata.name == %s && (request.operation == "DELETE" ||`+"\n"+
			`dyn(object).?spec.?scopes.orValue([]).size() == 0 && !dyn(object).?spec.?scopeSelector.hasValue() &&`+"\n"+
			`dyn(object).?spec.?hard.orValue({}).all(key, key.startsWith(%s) && key.contains("/") || key.endsWith(%s)))`,
			changed, quote(fleet.QuotaName), quote(corev1.DefaultResourceRequestsPrefix), quote(corev1.ResourceClaimsPerClass)),
	}
}

// NewNamespaces allows creating the namespace of a quota. It may have no label or annotation but Flux's own, since
// those of Pod Security, OpenShift and Argo CD give rights. A server-side apply needs the verb patch to create.
func NewNamespaces() Allowance {
	const ofFlux = `key.startsWith("kustomize.toolkit.fluxcd.io/")`
	return Allowance{
		kind: namespaces, rules: []rbacv1.PolicyRule{namespaces.rule(nil, "get", "list", "watch", "create", "patch")},
		condition: fmt.Sprintf(`request.operation == "CREATE" && %s.all(key, key == %s || %s) &&`+"\n"+`object.metadata.?annotations.orValue({}).all(key, %s)`,
			labelsIn("object"), quote(corev1.LabelMetadataName), ofFlux, ofFlux),
	}
}

// Preflight allows what the checks of install.sh read.
func Preflight() Allowance {
	reads := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"get", "list"}}
	}
	return Allowance{rules: []rbacv1.PolicyRule{
		reads("", "nodes", "pods"), reads("apps", "daemonsets", "deployments", "statefulsets"), reads("batch", "cronjobs"),
		reads(deviceClasses.Group, "deviceclasses", "resourceslices", "resourceclaims", "resourceclaimtemplates"),
		reads("nvidia.com", "clusterpolicies", "nvidiadrivers"),
	}}
}
