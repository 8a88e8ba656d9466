package fence

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// withAllVerbs runs f while the actor has every verb on RBAC and CRDs, so that only the policies restrict it.
func (c *cluster) withAllVerbs(t *testing.T, f func()) {
	wide := parse(t, everyVerb("wide", testActor.User(), "rbac.authorization.k8s.io, apiextensions.k8s.io"))
	probe := on(t, c.actor, one(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: none, namespace: default}}"))
	must(t, errors.Join(on(t, c.admin, wide[0]).create(), on(t, c.admin, wide[1]).create()))
	await(t, probe.gone)
	f()
	must(t, errors.Join(on(t, c.admin, wide[0]).delete(), on(t, c.admin, wide[1]).delete()))
	await(t, func() error { return outcomes{"get": probe.gone()}.denied(byRBAC) })
}

func (c *cluster) namesAreRestricted(t *testing.T, _ *Fence) {
	byGrants := parse(t, rbac("ClusterRole", "mine", everything)+
		rbac("ClusterRoleBinding", "mine", "roleRef: {kind: ClusterRole, name: operator}, "+toActor)+
		rbac("Role", "mine", everything)+
		rbac("RoleBinding", "mine", "roleRef: {kind: ClusterRole, name: view}, "+toActor)+
		"{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: mine}, spec: {}}\n---\n"+
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {generateName: operator}}")
	for _, doc := range byGrants {
		must(t, outcomes{"create": on(t, c.actor, doc).create()}.denied(unnamed))
	}
	must(t, on(t, c.other, byGrants[0]).creations().allowed())

	root := one(t, rbac("ClusterRoleBinding", "operator", "roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: []"))
	elsewhere := values.Merge(c.find(t, "RoleBinding", "viewers"), one(t, "metadata: {namespace: default}"))
	c.withAllVerbs(t, func() {
		for _, doc := range append(byGrants[:4:4], elsewhere) {
			must(t, on(t, c.actor, doc).creations().denied(unnamed))
		}
		c.without(t, c.find(t, "ClusterRoleBinding", "operator"), func() { must(t, on(t, c.actor, root).creations().denied("can bind only")) })
		for _, doc := range parse(t, everyVerb("other", testActor.User(), "'*'")) {
			must(t, on(t, c.actor, doc).updates().denied(unnamed))
			must(t, outcomes{"delete": on(t, c.actor, doc).delete()}.denied(unnamed))
		}
		others := metav1.ListOptions{FieldSelector: "metadata.name=other"}
		must(t, outcomes{"delete all": on(t, c.actor, byGrants[0]).api.DeleteCollection(t.Context(), metav1.DeleteOptions{}, others)}.denied(unnamed))
	})
}

func (c *cluster) crdsAreRestricted(t *testing.T, _ *Fence) {
	const reason = "only the GPU CRDs"
	ours, foreign := c.find(t, "CustomResourceDefinition", "cards"), one(t, foreignCRD)
	await(t, on(t, c.hook, ours).dry().patch)
	must(t, outcomes{"create": on(t, c.actor, foreign).create()}.denied(reason))
	c.withAllVerbs(t, func() {
		for _, who := range []dynamic.Interface{c.actor, c.hook} {
			must(t, on(t, who, foreign).creations().denied(reason))
		}
		must(t, on(t, c.admin, foreign).create())
		for _, who := range []dynamic.Interface{c.actor, c.hook} {
			must(t, on(t, who, foreign).updates().denied(reason))
			must(t, on(t, who, ours).updates().allowed())
		}
		must(t, outcomes{"delete": on(t, c.actor, foreign).delete()}.denied(reason))
	})
}

func (c *cluster) hookKeepsItsRight(t *testing.T, _ *Fence) {
	binding := func(name, role, account string) *values.Value {
		return one(t, rbac("ClusterRoleBinding", name, "roleRef: {kind: ClusterRole, name: "+role+"}, subjects: [{kind: ServiceAccount, namespace: gpu, name: "+account+"}]"))
	}
	operator := dynamic.NewForConfigOrDie(c.User("system:serviceaccount:gpu:operator"))
	await(t, on(t, operator, binding("lent", "operator", "upgrade-hook")).create)
	await(t, func() error {
		return on(t, c.hook, binding("passed-on", "upgrade-hook", "unknown")).creations().denied(unnamed)
	})
}

func (c *cluster) fenceIsProtected(t *testing.T, f *Fence) {
	grants, changed := parse(t, string(f.Grants)), one(t, "metadata: {labels: {changed: 'true'}}")
	every := func(doc *values.Value) outcomes {
		h := on(t, c.actor, values.Merge(doc, changed))
		o := h.updates()
		o["delete"] = h.delete()
		return o
	}
	for _, doc := range append(parse(t, string(f.Policies)), grants...) {
		must(t, every(doc).denied(byRBAC))
	}
	another := values.Merge(c.find(t, policies.Kind, "slices"), one(t, "metadata: {name: another}"))
	must(t, on(t, c.actor, another).creations().denied(byRBAC))
	c.withAllVerbs(t, func() {
		for _, doc := range grants {
			must(t, every(doc).denied(unnamed))
		}
	})
}
