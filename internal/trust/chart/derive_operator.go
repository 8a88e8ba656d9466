package chart

import (
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var readOnlyOperator = reduction{
	chart:     site.OperatorChart,
	component: "gpu-operator",
	member:    "templates/clusterrole.yaml",
	edit:      reduceOperator,
	earlier:   reduceClusterRole,
	effect:    "the operator can only read CRDs and admission policies",
	givesBack: guardedWrite,
	spared:    []string{"templates/upgrade_crd.yaml"},
}

// The two rules that are reduced, as NVIDIA writes them.
const (
	crdRule = `- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
  - update
  - patch
  - create
{{- if .Values.operator.cleanupCRD }}
  - delete
{{- end }}
`
	admissionRule = `- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
`
)

var (
	guardedGroups   = []string{"apiextensions.k8s.io", "admissionregistration.k8s.io", rbacv1.APIGroupAll}
	guardedResource = regexp.MustCompile(`customresourcedefinitions|validatingadmissionpolic(ies|ybindings)`)
	// wildcard matches a star that is an item of a list.
	wildcard  = regexp.MustCompile(`(?m)(^\s*- |[\[,]\s*)["']\*["']`)
	ruleStart = regexp.MustCompile(`(?m)^- `)
	// A branch keeps or drops lines, and cannot add any.
	branch = regexp.MustCompile(`(?m)^\s*\{\{-?\s*(if|else|end)\b[^{}]*\}\}$`)
	// takenAway matches the lines that the two rules lose.
	takenAway = regexp.MustCompile(`(?m)^(  - (create|update|patch|delete)|\{\{.*\}\})[ \t\r]*(\n|\z)`)
)

// podRule is there only so that the operator can grant it to the compute domain
// daemon of a GPUCluster. The operator writes its own pods under its namespace's Role.
const podRule = `- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
`

// reduceOperator also takes away the right to patch any pod, by which its holder
// could run as any pod's account. Charts before v25.3.0 have a wider rule for
// pods, which stays.
func reduceOperator(template, version string) (string, error) {
	template, err := reduceClusterRole(template, version)
	if err != nil {
		return "", err
	}
	if release, _ := nvidia.For(site.OperatorChart, version); !release.RunsWithoutPodPatch {
		return template, nil
	}
	head, rules := splitRules(template)
	for i, rule := range rules {
		if text := essence(rule); text == podRule {
			rules[i] = takenAway.ReplaceAllString(rule, "")
		} else if changesPods(text) {
			return "", unexpected("the rule for pods is not the expected one", podRule, text)
		}
	}
	return head + strings.Join(rules, ""), nil
}

func changesPods(text string) bool {
	rule, _ := plainRule(text) // reduceClusterRole has refused any rule that is not plain.
	hasAny := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	return hasAny(rule.APIGroups, "") && hasAny(rule.Resources, "pods") && hasAny(rule.Verbs, "update", "patch")
}

// reduceClusterRole leaves the two rules their verbs that read. The file is a
// Go template, so it is edited as text.
func reduceClusterRole(template, version string) (string, error) {
	head, rules := splitRules(template)
	var guarded []string
	for i, rule := range rules {
		if text := essence(rule); mayTouchGuarded(text) {
			guarded = append(guarded, text)
			rules[i] = takenAway.ReplaceAllString(rule, "")
		}
	}
	expected := crdRule
	found := strings.Join(guarded, "")
	if release, _ := nvidia.For(site.OperatorChart, version); release.WritesAdmissionPolicies || strings.Contains(found, "admissionregistration") {
		expected += admissionRule
	}
	if _, early, _ := strings.Cut(essence(head), "\nrules:\n"); guardedResource.MatchString(essence(head)) {
		found = essence(head) + found
	} else if strings.TrimSpace(branch.ReplaceAllString(early, "")) != "" {
		found = early + found
	}
	switch found {
	case expected:
		return head + strings.Join(rules, ""), nil
	case takenAway.ReplaceAllString(expected, ""):
		return "", unexpected("the rules only read already; give the upstream archive, not a derived one", expected, found)
	}
	return "", unexpected("the rules for CRDs and admission policies are not the expected ones", expected, found)
}

// splitRules cuts a role's template before each of its rules.
func splitRules(template string) (head string, rules []string) {
	for _, start := range slices.Backward(ruleStart.FindAllStringIndex(template, -1)) {
		template, rules = template[:start[0]], append(rules, template[start[0]:])
	}
	slices.Reverse(rules)
	return template, rules
}

// plainRule parses a rule that no value can add to.
func plainRule(text string) (rule rbacv1.PolicyRule, plain bool) {
	text = branch.ReplaceAllString(text, "")
	var parsed []rbacv1.PolicyRule
	if strings.Contains(text, "{{") || strings.Contains(text, "\n---") || yaml.UnmarshalStrict([]byte(text), &parsed) != nil || len(parsed) != 1 {
		return rule, false
	}
	return parsed[0], true
}

// mayTouchGuarded is false only for a rule that plainly is about other API groups.
func mayTouchGuarded(text string) bool {
	rule, plain := plainRule(text)
	return !plain || slices.ContainsFunc(rule.APIGroups, func(group string) bool { return slices.Contains(guardedGroups, group) })
}

// guardedWrite returns the first part of a template that names a guarded resource,
// or has a wildcard in a role, and is not plainly a rule that reads or is of another
// API group, such as Node Feature Discovery has.
func guardedWrite(template string) string {
	writes := func(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" }
	for document := range strings.SplitSeq(template, "\n---") {
		head, rules := splitRules(document)
		for _, text := range append(rules, head) {
			if !guardedResource.MatchString(text) && (!strings.Contains(text, "apiGroups") || !wildcard.MatchString(text)) {
				continue
			}
			if rule, plain := plainRule(text); !plain || mayTouchGuarded(text) && slices.ContainsFunc(rule.Verbs, writes) {
				return essence(text)
			}
		}
	}
	return ""
}
