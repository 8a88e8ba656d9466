package chart

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Whoever may create, update or patch a pod can run code as that pod's service account. The operator itself does none
// of these outside its namespace. It has such rights only because RBAC lets it grant no right that it lacks.

// podRule is there for the compute domain daemon of a GPUCluster.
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

// dropPodPatch removes the last verb of podRule.
func dropPodPatch(a *Archive) (map[string]string, error) {
	if release, _ := nvidia.For(site.OperatorChart, a.Version); release.DriverWritesPods {
		return nil, nil
	}
	head, rules := splitRules(a.text(clusterRoleFile))
	for i, rule := range rules {
		if text := stripComments(rule); text == podRule {
			rules[i] = removedLines.ReplaceAllString(rule, "")
		} else if writesPods(text) {
			return nil, unexpected("the rule for pods is not the expected one", podRule, text)
		}
	}
	return map[string]string{clusterRoleFile: head + strings.Join(rules, "")}, nil
}

const (
	podsItem = "  - pods\n"
	// podsIfNeeded keeps pods in a rule unless both switches are plainly off: the operator takes a null driver.enabled for true.
	podsIfNeeded = `{{- if or (ne (toString .Values.driver.enabled) "false") (ne (toString .Values.sandboxWorkloads.enabled) "false") }}
  - pods
{{- end }}
`
	rulePrefix = "- apiGroups:\n  - \"\"\n  resources:\n  - pods\n  verbs:\n"
	// remainingPodRule is what the cluster role keeps, and ownPodRule what the operator grants its validator.
	remainingPodRule = rulePrefix + "  - get\n  - list\n  - watch\n  - delete\n"
	ownPodRule       = remainingPodRule + "  - create\n  - update\n  - patch\n"
)

// confinePodWrites is for the releases whose operator grants its driver and its sandbox managers every write to pods.
// Where the values turn both off, the operator keeps those writes only in its own namespace.
func confinePodWrites(a *Archive) (map[string]string, error) {
	if release, _ := nvidia.For(site.OperatorChart, a.Version); !release.DriverWritesPods {
		return nil, nil
	}
	head, rules := splitRules(a.text(clusterRoleFile))
	found := false
	for i, rule := range rules {
		text := stripComments(rule)
		if !writesPods(text) {
			continue
		}
		// A rule must keep a resource, and only the core group may lose pods.
		parsed, _ := plainRule(text)
		if found || len(parsed.APIGroups) > 1 || len(parsed.Resources) < 2 || slices.Contains(parsed.Resources, "*") || strings.Count(rule, "\n"+podsItem) != 1 {
			return nil, unexpected("the rule for pods is not the expected one", "", text)
		}
		found = true
		rules[i] = remainingPodRule + strings.Replace(rule, "\n"+podsItem, "\n"+podsIfNeeded, 1)
	}
	if !found {
		return nil, nil
	}
	changed := map[string]string{clusterRoleFile: head + strings.Join(rules, "")}
	head, rules = splitRules(a.text(roleFile))
	if len(rules) == 0 {
		return nil, &UnexpectedError{Reason: roleFile + " has no rules, so the operator could not write its own pods"}
	}
	if !slices.ContainsFunc(rules, func(rule string) bool { return writesPods(stripComments(rule)) }) {
		changed[roleFile] = head + ownPodRule + strings.Join(rules, "")
	}
	return changed, nil
}

func writesPods(text string) bool {
	rule, _ := plainRule(text) // readOnlyRules has refused any rule of the cluster role that is not plain.
	hasAny := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	return hasAny(rule.APIGroups, "") && hasAny(rule.Resources, "pods") && hasAny(rule.Verbs, "create", "update", "patch")
}
