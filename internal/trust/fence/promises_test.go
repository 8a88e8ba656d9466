package fence

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// TestPromises follows one cluster from putting up the fence to taking it down.
func TestPromises(t *testing.T) {
	c := newCluster(t)
	f, err := fenceOf(c.chart)
	must(t, err)
	for _, step := range []struct {
		promise string
		prove   func(*testing.T, *Fence)
	}{
		{"the policies alone give the actor nothing", c.policiesComeFirst},
		{"ordinary syncs work", c.syncsWork},
		{"no policy has a type-check warning", c.typesCheck},
		{"the chart's RBAC contains only what was reviewed", c.contentIsRestricted},
		{"an aggregated role's rules are the controller's", c.aggregationWorks},
		{"the actor writes and binds only what is named", c.namesAreRestricted},
		{"the actor and the hook write only the GPU CRDs", c.crdsAreRestricted},
		{"the operator makes RBAC of its own, and the hook cannot", c.hookKeepsItsRight},
		{"the actor cannot alter the fence", c.fenceIsProtected},
		{"garbage collection works", c.garbageIsCollected},
		{"an administrator can recover", c.adminRecovers},
	} {
		if !t.Run(step.promise, func(t *testing.T) { step.prove(t, f) }) {
			return
		}
	}
}

const (
	everything = "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]"
	toActor    = "subjects: [{kind: ServiceAccount, namespace: gitops, name: deployer}]"
	unnamed    = "that the reviewed manifests name"
	foreignCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

// older is a role of the chart from before the fence, which the garbage collector must be able to edit.
func (c *cluster) older(t *testing.T) *values.Value {
	return values.Merge(c.find(t, "ClusterRole", "card-viewer"), one(t, "{rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}"))
}

func (c *cluster) policiesComeFirst(t *testing.T, f *Fence) {
	must(t, on(t, c.admin, c.older(t)).create())
	c.Apply(f.Policies)
	c.awaitDenial(t)
	for _, doc := range c.chart {
		must(t, outcomes{"create": on(t, c.actor, doc).create()}.denied(byRBAC))
	}
	c.Apply(f.Grants)

	// The actor cannot keep a role as it was before the fence, and others can let go of it.
	await(t, func() error { return on(t, c.actor, c.older(t)).updates().denied(unreviewedRule) })
	foreground := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
	must(t, c.Client.RbacV1().ClusterRoles().Delete(t.Context(), "card-viewer", foreground))
	await(t, on(t, c.admin, c.older(t)).gone)
}

// awaitDenial waits for the last of the policies, which the server takes up in their order.
func (c *cluster) awaitDenial(t *testing.T) {
	authorized := dynamic.NewForConfigOrDie(c.User(testActor.User(), "system:masters"))
	await(t, func() error {
		return on(t, authorized, one(t, rbac("ClusterRole", "probe", ""))).creations().denied(unnamed)
	})
}

func (c *cluster) syncsWork(t *testing.T, _ *Fence) {
	tracked := one(t, "metadata: {labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: prod-gpu, helm.toolkit.fluxcd.io/name: gpu}, annotations: {any: thing}}")
	for _, doc := range c.chart {
		h := on(t, c.actor, values.Merge(doc, tracked))
		first := h.create
		if h.object.GetKind() == policies.Kind {
			first = h.apply
		}
		await(t, h.dry().apply)
		must(t, first())
		must(t, h.updates().allowed())
		// Helm makes a hook anew for each upgrade.
		if h.object.GetAnnotations()["helm.sh/hook"] != "" {
			must(t, errors.Join(h.delete(), h.apply()))
		}
	}
}

func (c *cluster) typesCheck(t *testing.T, f *Fence) {
	warnings := func(name string) (found []admissionv1.ExpressionWarning) {
		await(t, func() error {
			p, err := c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), name, metav1.GetOptions{})
			if must(t, err); p.Status.TypeChecking == nil || p.Status.ObservedGeneration != p.Generation {
				return fmt.Errorf("%s has not been checked", name)
			}
			found = p.Status.TypeChecking.ExpressionWarnings
			return nil
		})
		return found
	}
	for _, doc := range parse(t, string(f.Policies)) {
		name := doc.Get("metadata", "name").Text()
		if doc.Get("kind").Text() != policies.Kind {
			continue
		}
		if found := warnings(name); len(found) > 0 {
			t.Errorf("%s: %v", name, found)
		}
		misspelt := one(t, "{metadata: {name: misspelt-"+name+"}, spec: {validations: [{expression: has(object.rulez)}]}}")
		if must(t, on(t, c.admin, values.Merge(doc, misspelt)).create()); len(warnings("misspelt-"+name)) == 0 {
			t.Errorf("the server checks no types for %s", name)
		}
	}
}

func (c *cluster) garbageIsCollected(t *testing.T, _ *Fence) {
	owner, role := c.find(t, "ClusterRoleBinding", "upgrade-hook"), on(t, c.actor, c.find(t, "ClusterRole", "upgrade-hook"))
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground} {
		h := on(t, c.actor, owner)
		must(t, h.apply())
		stored, err := h.get()
		must(t, err)
		role.object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(stored, stored.GroupVersionKind())})
		must(t, role.apply())
		must(t, h.api.Delete(t.Context(), stored.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}))
		await(t, h.gone)
	}
	await(t, role.gone)
}

func (c *cluster) adminRecovers(t *testing.T, f *Fence) {
	ours := metav1.ListOptions{LabelSelector: Label + "=" + f.Name}
	for _, doc := range parse(t, string(f.Grants)) {
		must(t, on(t, c.admin, doc).delete())
	}
	must(t, c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().DeleteCollection(t.Context(), metav1.DeleteOptions{}, ours))
	for kind, change := range map[string]string{"ClusterRole": everything, "Role": everything, "RoleBinding": toActor} {
		await(t, on(t, c.other, values.Merge(c.find(t, kind, "operator"), one(t, change))).dry().apply)
	}
	// So it was the fence, and nothing else, that refused each of these.
	c.eachEscalation(t, c.other, func(o outcomes, _ string) error {
		// The aggregation controller may put back a role that was just deleted. That is found after admission.
		maps.DeleteFunc(o, func(_ string, err error) bool { return apierrors.IsAlreadyExists(err) })
		return o.allowed()
	})
}
