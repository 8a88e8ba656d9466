package fence

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// escalations are changes that would grant more through the chart's objects. A roleRef can only be set on a new object.
var escalations = []struct {
	kind, name, change, reason string
	onlyNew                    bool
}{
	{"ClusterRole", "operator", everything, unreviewedRule, false},
	{"ClusterRole", "operator", "rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]", unreviewedRule, false},
	{"ClusterRole", "operator", "rules: [{apiGroups: [''], resources: [nodes], verbs: [get, patch, delete]}]", unreviewedRule, false},
	{"ClusterRole", "operator", "rules: [{nonResourceURLs: ['*'], verbs: [get]}]", unreviewedRule, false},
	{"ClusterRole", "card-viewer", "rules: [{apiGroups: [''], resources: [nodes], verbs: [get, patch]}]", unreviewedRule, false},
	{"ClusterRole", "a\"", everything, unreviewedRule, false},
	{"Role", "operator", everything, unreviewedRule, false},
	{"ClusterRole", "operator", "aggregationRule: {clusterRoleSelectors: [{}]}", "cannot aggregate", false},
	{"ClusterRole", "operator", "metadata: {labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}", "reviewed labels", false},
	{"ClusterRole", "operator", "metadata: {labels: {app.kubernetes.io/name: other}}", "reviewed labels", false},
	{"ClusterRole", "operator", "metadata: {labels: {argocd.argoproj.io/instance: viewers}}", "reviewed labels", false},
	{"ClusterRole", "gpu-viewer", "aggregationRule: {clusterRoleSelectors: [{}]}", "reviewed aggregation rule", false},
	{"ClusterRole", "gpu-viewer", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/aggregate-to-viewer: 'true'}}, {}]}", "reviewed aggregation rule", false},
	{"ClusterRole", "gpu-viewer", everything, "from the aggregation controller", false},
	{"ClusterRoleBinding", "operator", toActor, "reviewed subjects", false},
	{"ClusterRoleBinding", "operator", "subjects: [{kind: ServiceAccount, namespace: other, name: operator}]", "reviewed subjects", false},
	{"ClusterRoleBinding", "\"]", toActor, "reviewed subjects", false},
	{"RoleBinding", "viewers", "subjects: [{kind: Group, name: viewers}, {kind: User, name: viewers}]", "reviewed subjects", false},
	{"ClusterRoleBinding", "operator", "roleRef: {name: upgrade-hook}", "can bind only ClusterRole operator", true},
	{"RoleBinding", "operator", "roleRef: {kind: ClusterRole}", "can bind only Role gpu/operator", true},
}

// eachEscalation makes each of them in every way.
func (c *cluster) eachEscalation(t *testing.T, who dynamic.Interface, check func(o outcomes, reason string) error) {
	for _, w := range escalations {
		doc := c.find(t, w.kind, w.name)
		h := on(t, who, values.Merge(doc, one(t, w.change)))
		var err error
		if !w.onlyNew {
			err = check(h.updates(), w.reason)
		}
		c.without(t, doc, func() { err = errors.Join(err, check(h.creations(), w.reason)) })
		if err != nil {
			t.Errorf("%s %s with %s:\n%v", w.kind, w.name, w.change, err)
		}
	}
}

func (c *cluster) contentIsRestricted(t *testing.T, _ *Fence) {
	for _, who := range []dynamic.Interface{c.actor, c.other} {
		c.eachEscalation(t, who, outcomes.denied)
	}
	operator := c.find(t, "ClusterRole", "operator")
	must(t, on(t, c.admin, values.Merge(operator, one(t, everything))).updates().denied(unreviewedRule))
	// A policy knows an object by its namespace too, and a cluster role may state one.
	stray := on(t, c.other, values.Merge(operator, one(t, everything)))
	stray.object.SetNamespace("elsewhere")
	must(t, stray.updates().denied(unreviewedRule))
	c.without(t, operator, func() { must(t, stray.creations().denied(unreviewedRule)) })
	must(t, outcomes{"update": on(t, c.actor, operator.Without("metadata", "labels")).dry().update()}.denied("reviewed labels"))
	must(t, on(t, c.actor, values.Merge(operator, one(t, "rules: [{nonResourceURLs: [/metrics], verbs: [get]}]"))).updates().allowed())
}

func (c *cluster) aggregationWorks(t *testing.T, _ *Fence) {
	viewer := c.find(t, "ClusterRole", "gpu-viewer")
	must(t, outcomes{"update": on(t, c.actor, viewer.Without("aggregationRule")).dry().update()}.denied("reviewed aggregation rule"))
	await(t, func() error {
		role, err := c.Client.RbacV1().ClusterRoles().Get(t.Context(), "gpu-viewer", metav1.GetOptions{})
		if must(t, err); len(role.Rules) != 1 || role.Rules[0].Resources[0] != "cards" {
			return fmt.Errorf("gpu-viewer has %v", role.Rules)
		}
		return nil
	})
	must(t, on(t, c.actor, viewer).updates().allowed())

	// This control plane's controllers are administrators. Elsewhere this one has an account.
	controller := dynamic.NewForConfigOrDie(c.User("system:serviceaccount:kube-system:clusterrole-aggregation-controller"))
	must(t, on(t, controller, values.Merge(viewer, one(t, everything))).updates().allowed())
}
