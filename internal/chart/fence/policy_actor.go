package fence

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// These policies hold those who sync and upgrade the chart to the reviewed names.

// changed is the object of a request of any operation.
const changed = `(request.operation == "DELETE" ? oldObject : object)`

// actorPolicy supplies the names that RBAC cannot: a request to create has none
// when it is authorized. The fence's own grants are not among them.
func (r *review) actorPolicy() policy {
	p := policy{
		kinds:      []kind{clusterRoles, clusterRoleBindings, roles, roleBindings},
		operations: changing,
		when:       "request.userInfo.username == " + quote(r.Actor.User()),
	}
	var ids []string
	for _, o := range r.objects {
		if o.kind.namespaced && o.kind.Group != rbacv1.GroupName || o.kind == definitions || o.kind.Group == policies.Group {
			continue
		}
		if ids = append(ids, o.id()); !slices.Contains(p.kinds, o.kind) {
			p.kinds = append(p.kinds, o.kind)
		}
	}
	p.require(idOf(changed)+" in "+column(sortedSet(ids), quote), r.Actor.User()+" can write only the objects of this kind that the reviewed manifests name")
	return p
}

// crdPolicy is for the actor and for whomever the manifests may let write CRDs, such as the upgrade hook.
func (r *review) crdPolicy() policy {
	users := []string{r.Actor.User()}
	for _, b := range r.bindings {
		if rules, known := r.rulesOf(b); b.kind == clusterRoleBindings && (!known || allows(rules, definitions, nil, writeVerbs...)) {
			users = append(users, b.users()...)
		}
	}
	p := policy{kinds: []kind{definitions}, operations: changing, when: "request.userInfo.username in " + column(sortedSet(users), quote)}
	p.require(changed+".metadata.name in "+column(r.crds(), quote), "this account can write only the GPU CRDs")
	return p
}

// users returns the subjects that are not groups, as they authenticate.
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
