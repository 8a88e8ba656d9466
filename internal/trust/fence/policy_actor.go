package fence

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// These policies restrict the accounts that sync and upgrade the chart to the reviewed object names.

// changed is the CEL expression for the object that a request creates, updates or deletes.
const changed = `(request.operation == "DELETE" ? oldObject : object)`

const username = "request.userInfo.username"

// actorPolicy restricts writes by name, which RBAC cannot do for create: that request has no name when it is
// authorized. The fence's own grants are not among the allowed names.
func (r *review) actorPolicy() policy {
	// The operator can grant a hook its own rights over RBAC objects. The hook could then pass its right to write CRDs
	// on to an account that no policy covers, so hooks are restricted too.
	rbac := []kind{clusterRoles, clusterRoleBindings, roles, roleBindings}
	ownRBAC := r.writers(rbac...)
	hooks := slices.DeleteFunc(r.writers(definitions), func(user string) bool { return slices.Contains(ownRBAC, user) })
	actors := column(r.actorUsers(), quote)
	p := policy{
		kinds:      r.restrictedKinds(rbac),
		operations: changing,
		when: username + " in " + actors + " ||\n" +
			"request.resource.group == " + quote(rbacv1.GroupName) + " && " + username + " in " + column(hooks, quote),
	}
	p.let("id", idOf(changed))
	named := func(wanted func(object) bool) string {
		var ids []string
		for _, o := range r.objects {
			if slices.Contains(p.kinds, o.kind) && wanted(o) {
				ids = append(ids, o.id())
			}
		}
		return "variables.id in " + column(sortedSet(ids), quote)
	}
	for _, actor := range r.actors {
		ways := []string{username + " != " + quote(actor.User()), named(func(o object) bool { return o.actor == actor })}
		for _, a := range r.allowancesOf(actor) {
			if a.condition != "" {
				ways = append(ways, "request.resource.resource == "+quote(a.kind.resource)+" && "+a.condition)
			}
		}
		p.require(strings.Join(ways, " ||\n"), onlyNamed)
	}
	p.require(username+" in "+actors+" ||\n"+named(func(o object) bool { return o.kind.Group == rbacv1.GroupName }), onlyNamed)
	for _, o := range r.objects {
		if account := r.installerOf(o); account != "" {
			p.require(fmt.Sprintf(`variables.id != %s || request.operation == "DELETE" ||`+"\n"+
				`dyn(object).?spec.?serviceAccountName.orValue("") == %s && !has(dyn(object).spec.kubeConfig)`, quote(o.id()), quote(account)),
				o.String()+" must be installed by the service account "+account)
		}
	}
	return p
}

const onlyNamed = "this account can write only the objects of this kind that the reviewed manifests name"

// restrictedKinds adds to kinds those of which an actor may write only some objects. The CRDs have a policy of
// their own, and none applies to admission objects.
func (r *review) restrictedKinds(kinds []kind) []kind {
	add := func(k kind) {
		if !slices.Contains(kinds, k) {
			kinds = append(kinds, k)
		}
	}
	for _, o := range r.objects {
		clusterWide := !o.kind.namespaced && o.kind != definitions && o.kind.Group != policies.Group
		if clusterWide || r.installerOf(o) != "" {
			add(o.kind)
		}
	}
	for _, part := range r.parts {
		for _, a := range part.Allowances {
			if a.condition != "" {
				add(a.kind)
			}
		}
	}
	return kinds
}

// installerOf returns the name of the actor as which Flux installs a HelmRelease, or "" for any other object.
// Without such an account, Flux installs with its own rights.
func (r *review) installerOf(o object) string {
	account := o.doc.At("spec.serviceAccountName").Text()
	if o.kind != helmReleases || !slices.Contains(r.actors, Actor{o.namespace, account}) {
		return ""
	}
	return account
}

// crdPolicy restricts the CRDs that can be written by the actor, and by any user whom the manifests
// may let write CRDs, such as the upgrade hook.
func (r *review) crdPolicy() policy {
	users := append(r.writers(definitions), r.actorUsers()...)
	p := policy{kinds: []kind{definitions}, operations: changing, when: username + " in " + column(sortedSet(users), quote)}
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
