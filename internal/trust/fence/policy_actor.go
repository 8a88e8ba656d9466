package fence

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// These policies restrict the accounts that sync and upgrade the chart to the reviewed object names.

// changed is the CEL expression for the object that a request creates, updates or deletes.
const changed = `(request.operation == "DELETE" ? oldObject : object)`

// actorPolicy restricts writes by name, which RBAC cannot do for create: that request has no name when it is
// authorized. The fence's own grants are not among the allowed names.
func (r *review) actorPolicy() policy {
	// The operator can grant a hook its own rights over RBAC objects. The hook could then pass its right to write CRDs
	// on to an account that no policy covers, so hooks are restricted too.
	rbac := []kind{clusterRoles, clusterRoleBindings, roles, roleBindings}
	ownRBAC := r.writers(rbac...)
	hooks := slices.DeleteFunc(r.writers(definitions), func(user string) bool { return slices.Contains(ownRBAC, user) })
	p := policy{
		kinds:      rbac,
		operations: changing,
		when: "request.userInfo.username == " + quote(r.Actor.User()) + " ||\n" +
			"request.resource.group == " + quote(rbacv1.GroupName) + " && request.userInfo.username in " + column(hooks, quote),
	}
	var ids []string
	for _, o := range r.objects {
		if o.kind.namespaced && o.kind.Group != rbacv1.GroupName || o.kind == definitions || o.kind.Group == policies.Group {
			continue
		}
		ids = append(ids, o.id())
		if !slices.Contains(p.kinds, o.kind) {
			p.kinds = append(p.kinds, o.kind)
		}
	}
	p.require(idOf(changed)+" in "+column(sortedSet(ids), quote), "this account can write only the objects of this kind that the reviewed manifests name")
	return p
}

// crdPolicy restricts the CRDs that can be written by the actor, and by any user whom the manifests
// may let write CRDs, such as the upgrade hook.
func (r *review) crdPolicy() policy {
	users := append(r.writers(definitions), r.Actor.User())
	p := policy{kinds: []kind{definitions}, operations: changing, when: "request.userInfo.username in " + column(sortedSet(users), quote)}
	p.require(changed+".metadata.name in "+column(r.crds(), quote), "this account can write only the GPU CRDs")
	return p
}

// writers returns the users whom the manifests may let write any of the kinds.
func (r *review) writers(kinds ...kind) (users []string) {
	for _, b := range r.bindings {
		rules, known := r.rulesOf(b)
		writes := func(k kind) bool {
			return (k.namespaced || !b.kind.namespaced) && (!known || allows(rules, k, nil, writeVerbs...))
		}
		if slices.ContainsFunc(kinds, writes) {
			users = append(users, b.users()...)
		}
	}
	return sortedSet(users)
}

// users returns the user names of the subjects that are not groups.
func (b binding) users() (names []string) {
	for _, s := range b.body.Subjects {
		switch {
		case s.Kind == rbacv1.UserKind:
			names = append(names, s.Name)
		case s.Kind == rbacv1.ServiceAccountKind && s.Namespace == "":
			names = append(names, Actor{b.namespace, s.Name}.User())
		case s.Kind == rbacv1.ServiceAccountKind:
			names = append(names, Actor{s.Namespace, s.Name}.User())
		}
	}
	return names
}
