package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// An account is a service account.
type account struct{ namespace, name string }

func (a account) String() string { return key{rbacv1.ServiceAccountKind, a.namespace, a.name}.String() }

// accounts returns the service accounts that a binding names, as such or by their user names.
func (o *object) accounts() (found []account) {
	for _, s := range o.Subjects {
		namespace, name, err := serviceaccount.SplitUsername(s.Name)
		if s.Kind == rbacv1.ServiceAccountKind {
			found = append(found, account{cmp.Or(s.Namespace, o.Metadata.Namespace), s.Name})
		} else if s.Kind == rbacv1.UserKind && err == nil {
			found = append(found, account{namespace, name})
		}
	}
	return found
}

// appliesTo reports whether a binding names an account or one of its groups.
func (o *object) appliesTo(a account) bool {
	groups := append(serviceaccount.MakeGroupNames(a.namespace), user.AllAuthenticated)
	return slices.Contains(o.accounts(), a) ||
		slices.ContainsFunc(o.Subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.GroupKind && slices.Contains(groups, s.Name) })
}

// singlesOut reports whether a binding names an account, or gives the accounts of its namespace rights in the whole
// cluster. Kubernetes binds the wider groups itself, and OpenShift that group within each namespace.
func (o *object) singlesOut(a account) bool {
	isGroup := func(s rbacv1.Subject) bool {
		return s.Kind == rbacv1.GroupKind && s.Name == serviceaccount.MakeNamespaceGroupName(a.namespace)
	}
	return slices.Contains(o.accounts(), a) || o.Kind == KindClusterRoleBinding && slices.ContainsFunc(o.Subjects, isGroup)
}

// rulesOf returns the rules that a binding grants. They are none if its role does not exist.
func (s set) rulesOf(binding *object) []rbacv1.PolicyRule {
	if role := s[binding.role()]; role != nil {
		return role.Rules
	}
	return nil
}

// rightsOf returns what the bindings let an account do in a namespace, or with "" in all.
func (s set) rightsOf(a account, namespace string) (rules []rbacv1.PolicyRule) {
	for _, b := range s {
		if b.isBinding() && b.appliesTo(a) && (b.Metadata.Namespace == "" || b.Metadata.Namespace == namespace) {
			rules = append(rules, s.rulesOf(b)...)
		}
	}
	return rules
}

// A grant is a ClusterRoleBinding, and the rights in question that it gives.
type grant struct {
	binding *object
	rights  string
}

// grantsOf returns the ClusterRoleBindings that give an account any of some rights.
func (c *Cluster) grantsOf(a account, rights []rbacv1.PolicyRule) (found []grant) {
	for _, b := range c.objects.bindings() {
		if b.Kind != KindClusterRoleBinding || !b.appliesTo(a) {
			continue
		}
		_, notGiven := validation.Covers(c.objects.rulesOf(b), rights)
		if given := beyond(notGiven, rights); given != "" {
			found = append(found, grant{b, given})
		}
	}
	return found
}

// mostResources is how many resources a message names.
const mostResources = 5

// beyond describes what rules allow and allowed does not, or returns "".
func beyond(allowed, rules []rbacv1.PolicyRule) string {
	_, more := validation.Covers(allowed, rules)
	var resources []string
	verbs := map[string][]string{}
	for _, rule := range more {
		resource := resourceOf(rule)
		if verbs[resource] == nil {
			resources = append(resources, resource)
		}
		if !slices.Contains(verbs[resource], rule.Verbs[0]) {
			verbs[resource] = append(verbs[resource], rule.Verbs[0])
		}
	}
	var parts []string
	for _, resource := range resources[:min(len(resources), mostResources)] {
		parts = append(parts, strings.Join(verbs[resource], "/")+" "+resource)
	}
	if len(resources) > mostResources {
		parts = append(parts, fmt.Sprintf("and use %d more resources", len(resources)-mostResources))
	}
	return strings.Join(parts, ", ")
}

// resourceOf names the one resource or URL of a rule that Covers has broken down.
func resourceOf(rule rbacv1.PolicyRule) string {
	if len(rule.Resources) == 0 {
		return strings.Join(rule.NonResourceURLs, "")
	}
	return strings.TrimSuffix(rule.Resources[0]+"."+rule.APIGroups[0], ".")
}

func writeRule(group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"create", "update", "patch", "delete"}}
}
