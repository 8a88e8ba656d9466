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

const (
	clusterRoleFile = "templates/clusterrole.yaml"
	roleFile        = "templates/role.yaml"
)

var readOnlyOperator = reduction{
	chart:     site.OperatorChart,
	component: "gpu-operator",
	member:    clusterRoleFile,
	steps: []step{
		{readOnlyRules, "the operator can only read CRDs and admission policies"},
		{dropPodPatch, "the operator cannot patch pods outside its namespace"},
		{confinePodWrites, "with the driver and sandbox workloads off, the operator cannot create or patch pods outside its namespace"},
	},
	givesBack: protectedWrite,
	exempt:    []string{"templates/upgrade_crd.yaml"},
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
	protectedGroups   = []string{"apiextensions.k8s.io", "admissionregistration.k8s.io", rbacv1.APIGroupAll}
	protectedResource = regexp.MustCompile(`customresourcedefinitions|validatingadmissionpolic(ies|ybindings)`)
	// wildcard matches a star that is an item of a list.
	wildcard  = regexp.MustCompile(`(?m)(^\s*- |[\[,]\s*)["']\*["']`)
	ruleStart = regexp.MustCompile(`(?m)^- `)
	// branch matches a template's if, else or end, which keep or drop lines and cannot add any.
	branch = regexp.MustCompile(`(?m)^\s*\{\{-?\s*(if|else|end)\b[^{}]*\}\}$`)
	// removedLines matches the lines that are removed from a reduced rule.
	removedLines = regexp.MustCompile(`(?m)^(  - (create|update|patch|delete)|\{\{.*\}\})[ \t\r]*(\n|\z)`)
)

// readOnlyRules makes the rules for CRDs and admission policies read-only. The file is a Go
// template, so it is edited as text.
func readOnlyRules(a *Archive) (map[string]string, error) {
	head, rules := splitRules(a.text(clusterRoleFile))
	var protected []string
	for i, rule := range rules {
		if text := stripComments(rule); mayTouchProtected(text) {
			protected = append(protected, text)
			rules[i] = removedLines.ReplaceAllString(rule, "")
		}
	}
	expected := crdRule
	found := strings.Join(protected, "")
	release, _ := nvidia.For(site.OperatorChart, a.Version)
	if release.WritesAdmissionPolicies || strings.Contains(found, "admissionregistration") {
		expected += admissionRule
	}
	headText := stripComments(head)
	_, beforeFirstRule, _ := strings.Cut(headText, "\nrules:\n")
	if protectedResource.MatchString(headText) {
		found = headText + found
	} else if strings.TrimSpace(branch.ReplaceAllString(beforeFirstRule, "")) != "" {
		found = beforeFirstRule + found
	}
	switch found {
	case expected:
		return map[string]string{clusterRoleFile: head + strings.Join(rules, "")}, nil
	case removedLines.ReplaceAllString(expected, ""):
		return nil, unexpected("the rules only read already; give the upstream archive, not a derived one", expected, found)
	}
	return nil, unexpected("the rules for CRDs and admission policies are not the expected ones", expected, found)
}

// splitRules splits a role's template before each of its rules.
func splitRules(template string) (head string, rules []string) {
	for _, start := range slices.Backward(ruleStart.FindAllStringIndex(template, -1)) {
		rules = append(rules, template[start[0]:])
		template = template[:start[0]]
	}
	slices.Reverse(rules)
	return template, rules
}

// plainRule parses the text of one rule. plain is false if it does not parse, or if a Helm value could add to it.
func plainRule(text string) (rule rbacv1.PolicyRule, plain bool) {
	text = branch.ReplaceAllString(text, "")
	var parsed []rbacv1.PolicyRule
	if strings.Contains(text, "{{") || strings.Contains(text, "\n---") || yaml.UnmarshalStrict([]byte(text), &parsed) != nil || len(parsed) != 1 {
		return rule, false
	}
	return parsed[0], true
}

// mayTouchProtected is false only for a plain rule that names none of the protectedGroups.
func mayTouchProtected(text string) bool {
	rule, plain := plainRule(text)
	return !plain || slices.ContainsFunc(rule.APIGroups, func(group string) bool { return slices.Contains(protectedGroups, group) })
}

// protectedWrite returns the first part of a template that may grant a write to CRDs or admission policies, or "". It
// looks at each part that names such a resource or has a wildcard in a role. It lets a plain rule pass that only reads
// or is for another API group, as Node Feature Discovery's is.
func protectedWrite(template string) string {
	writes := func(verb string) bool { return verb != "get" && verb != "list" && verb != "watch" }
	for document := range strings.SplitSeq(template, "\n---") {
		head, rules := splitRules(document)
		for _, text := range append(rules, head) {
			if !protectedResource.MatchString(text) && (!strings.Contains(text, "apiGroups") || !wildcard.MatchString(text)) {
				continue
			}
			if rule, plain := plainRule(text); !plain || mayTouchProtected(text) && slices.ContainsFunc(rule.Verbs, writes) {
				return stripComments(text)
			}
		}
	}
	return ""
}
