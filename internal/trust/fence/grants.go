package fence

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// grants returns a ClusterRole for the cluster's objects, a Role for those of each namespace, and their bindings. The
// actors share the ClusterRole, so that a new fence replaces its subjects, and their policy tells them apart.
func (r *review) grants() []runtime.Object {
	meta := r.meta(r.Name, "", grantWave)
	ref := func(k kind) rbacv1.RoleRef { return rbacv1.RoleRef{APIGroup: k.Group, Kind: k.Kind, Name: r.Name} }
	objects := []runtime.Object{
		&rbacv1.ClusterRole{TypeMeta: clusterRoles.typeMeta(), ObjectMeta: meta, Rules: r.rights("")},
		&rbacv1.ClusterRoleBinding{TypeMeta: clusterRoleBindings.typeMeta(), ObjectMeta: meta, RoleRef: ref(clusterRoles), Subjects: r.subjects("")},
	}
	for _, meta.Namespace = range r.namespaces() {
		objects = append(objects,
			&rbacv1.Role{TypeMeta: roles.typeMeta(), ObjectMeta: meta, Rules: r.rights(meta.Namespace)},
			&rbacv1.RoleBinding{TypeMeta: roleBindings.typeMeta(), ObjectMeta: meta, RoleRef: ref(roles), Subjects: r.subjects(meta.Namespace)})
	}
	for _, actor := range r.createdActors() {
		objects = append(objects, &corev1.ServiceAccount{
			TypeMeta: serviceAccounts.typeMeta(), ObjectMeta: r.meta(actor.Name, actor.Namespace, grantWave), AutomountServiceAccountToken: new(false),
		})
	}
	return objects
}

// subjects returns the actors that need the rights of a namespace. With "" it returns all.
func (r *review) subjects(namespace string) (subjects []rbacv1.Subject) {
	for _, actor := range r.actors {
		syncs := slices.ContainsFunc(r.objects, func(o object) bool { return o.actor == actor && o.namespace == namespace })
		allowed := slices.ContainsFunc(r.allowancesOf(actor), func(a Allowance) bool { return a.namespace == namespace })
		if namespace == "" || syncs || allowed {
			subjects = append(subjects, actor.subject())
		}
	}
	return subjects
}

// rights returns the rules that are needed to sync the objects of a namespace, or with "" the cluster-scoped ones.
func (r *review) rights(namespace string) (rules []rbacv1.PolicyRule) {
	var kinds []kind
	names := map[kind][]string{}
	if namespace == "" {
		kinds = []kind{definitions}
		names[definitions] = r.crds()
	}
	for _, o := range r.objects {
		if o.namespace != namespace {
			continue
		}
		names[o.kind] = append(names[o.kind], o.name)
		if !slices.Contains(kinds, o.kind) {
			kinds = append(kinds, o.kind)
		}
	}
	for _, k := range kinds {
		rules = append(rules, k.rights(names[k])...)
	}
	bound := map[kind][]string{}
	for _, b := range r.bindings {
		if target := b.target(); b.namespace == namespace {
			bound[target.kind] = append(bound[target.kind], target.name)
		}
	}
	for _, k := range []kind{clusterRoles, roles} {
		if len(bound[k]) > 0 {
			rules = append(rules, k.rule(bound[k], "bind"))
		}
	}
	for _, part := range r.parts {
		for _, a := range part.Allowances {
			if a.namespace == namespace {
				rules = append(rules, a.rules...)
			}
		}
	}
	return rules
}

func (k kind) rights(names []string) []rbacv1.PolicyRule {
	open := k.rule(nil, "get", "list", "watch", "create")
	byName := k.rule(names, "update", "patch", "delete")
	switch {
	case k == secrets:
		return []rbacv1.PolicyRule{k.rule(nil, "create"), k.rule(names, "get", "update", "patch", "delete")}
	// No policy can restrict these kinds by name, so RBAC does. A server-side apply is authorized to create with the name.
	case k.Group == policies.Group:
		return []rbacv1.PolicyRule{k.rule(nil, "get", "list", "watch"), k.rule(names, "create", "update", "patch", "delete")}
	// A plain create is authorized to escalate with an empty name.
	case k == clusterRoles || k == roles:
		return []rbacv1.PolicyRule{open, byName, k.rule(append([]string{""}, names...), "escalate")}
	}
	return []rbacv1.PolicyRule{open, byName}
}

func (k kind) rule(names []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{k.Group}, Resources: []string{k.resource}, ResourceNames: sortedSet(names), Verbs: verbs}
}
