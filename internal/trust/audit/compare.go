package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// differences says how the cluster's object differs from the reviewed one, in what it allows or denies.
func (c *Cluster) differences(reviewed *object) []string {
	have := c.objects[reviewed.key()]
	switch {
	case have == nil && reviewed.isHook():
		return nil
	case have == nil:
		return []string{"is missing"}
	case have.isBinding():
		return bindingDifferences(reviewed, have)
	case have.Kind == KindPolicy:
		return policyDifferences(reviewed.Spec.ValidatingAdmissionPolicySpec, have.Spec.ValidatingAdmissionPolicySpec)
	case have.Kind == KindPolicyBinding:
		return policyBindingDifferences(reviewed.Spec.ValidatingAdmissionPolicyBindingSpec, have.Spec.ValidatingAdmissionPolicyBindingSpec)
	}
	return append(roleDifferences(reviewed, have), c.newAggregations(reviewed, have)...)
}

func roleDifferences(reviewed, have *object) (found []string) {
	if !equality.Semantic.DeepEqual(reviewed.AggregationRule, have.AggregationRule) {
		return []string{"has another aggregationRule"}
	}
	if have.AggregationRule != nil {
		return nil // A controller writes its rules.
	}
	if more := beyond(reviewed.Rules, have.Rules); more != "" {
		found = append(found, "may also "+more)
	}
	if fewer := beyond(have.Rules, reviewed.Rules); fewer != "" {
		found = append(found, "may not "+fewer)
	}
	return found
}

// newAggregations finds the labels that matter. Any other may differ, since GitOps controllers add their own.
func (c *Cluster) newAggregations(reviewed, have *object) (found []string) {
	if have.Kind != KindClusterRole {
		return nil
	}
	for _, aggregated := range c.objects {
		if aggregated.selects(have) && !aggregated.selects(reviewed) {
			found = append(found, "has a label that adds its rules to "+aggregated.key().String())
		}
	}
	slices.Sort(found)
	return found
}

func (o *object) selects(role *object) bool {
	return o.AggregationRule != nil && slices.ContainsFunc(o.AggregationRule.ClusterRoleSelectors, func(s metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&s)
		return err == nil && selector.Matches(labels.Set(role.Metadata.Labels))
	})
}

func bindingDifferences(reviewed, have *object) (found []string) {
	if reviewed.role() != have.role() {
		found = append(found, "refers to "+have.role().String())
	}
	if more := without(have.subjects(), reviewed.subjects()); len(more) > 0 {
		found = append(found, "also binds "+diag.List(more))
	}
	if fewer := without(reviewed.subjects(), have.subjects()); len(fewer) > 0 {
		found = append(found, "does not bind "+diag.List(fewer))
	}
	return found
}

func (o *object) subjects() (names []string) {
	for _, s := range o.Subjects {
		k := key{kind: s.Kind, name: s.Name}
		if s.Kind == rbacv1.ServiceAccountKind {
			k.namespace = cmp.Or(s.Namespace, o.Metadata.Namespace)
		}
		names = append(names, k.String())
	}
	return names
}

func without(all, some []string) []string {
	return slices.DeleteFunc(all, func(item string) bool { return slices.Contains(some, item) })
}

func policyDifferences(reviewed, have admissionv1.ValidatingAdmissionPolicySpec) []string {
	return differingFields(map[string][2]any{
		"paramKind":        {reviewed.ParamKind, have.ParamKind},
		"matchConstraints": {withDefaults(reviewed.MatchConstraints), withDefaults(have.MatchConstraints)},
		"matchConditions":  {reviewed.MatchConditions, have.MatchConditions},
		"variables":        {reviewed.Variables, have.Variables},
		"validations":      {reviewed.Validations, have.Validations},
		"failurePolicy":    {failurePolicy(reviewed), failurePolicy(have)},
	})
}

func failurePolicy(spec admissionv1.ValidatingAdmissionPolicySpec) admissionv1.FailurePolicyType {
	return *cmp.Or(spec.FailurePolicy, new(admissionv1.Fail))
}

func policyBindingDifferences(reviewed, have admissionv1.ValidatingAdmissionPolicyBindingSpec) []string {
	found := differingFields(map[string][2]any{
		"policyName":     {reviewed.PolicyName, have.PolicyName},
		"paramRef":       {reviewed.ParamRef, have.ParamRef},
		"matchResources": {withDefaults(reviewed.MatchResources), withDefaults(have.MatchResources)},
	})
	// Audit beside Deny loosens nothing.
	if slices.Contains(reviewed.ValidationActions, admissionv1.Deny) && !slices.Contains(have.ValidationActions, admissionv1.Deny) {
		found = append(found, fmt.Sprintf("denies nothing, since its validationActions are %v", have.ValidationActions))
	}
	return found
}

func differingFields(fields map[string][2]any) []string {
	var names []string
	for name, pair := range fields {
		if !equality.Semantic.DeepEqual(pair[0], pair[1]) {
			names = append(names, "spec."+name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return []string{"differs in " + strings.Join(names, ", ")}
}

// withDefaults returns m as the API server stores it. No MatchResources match the same as empty ones.
func withDefaults(m *admissionv1.MatchResources) *admissionv1.MatchResources {
	m = cmp.Or(m.DeepCopy(), &admissionv1.MatchResources{})
	m.MatchPolicy = cmp.Or(m.MatchPolicy, new(admissionv1.Equivalent))
	m.NamespaceSelector = cmp.Or(m.NamespaceSelector, &metav1.LabelSelector{})
	m.ObjectSelector = cmp.Or(m.ObjectSelector, &metav1.LabelSelector{})
	for _, rules := range [][]admissionv1.NamedRuleWithOperations{m.ResourceRules, m.ExcludeResourceRules} {
		for i := range rules {
			rules[i].Scope = cmp.Or(rules[i].Scope, new(admissionv1.AllScopes))
		}
	}
	return m
}
