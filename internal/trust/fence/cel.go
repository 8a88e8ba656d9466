package fence

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Text from the manifests must enter an expression only through quote.

// quote returns a CEL string. Every escape that Go writes for UTF-8 text means the same in CEL.
func quote(text string) string { return strconv.QuoteToASCII(text) }

func each[T any](items []T, literal func(T) string) []string {
	literals := make([]string, len(items))
	for i, item := range items {
		literals[i] = literal(item)
	}
	return literals
}

func list(texts []string) string { return "[" + strings.Join(each(texts, quote), ", ") + "]" }

// column returns a list with an item on each line.
func column[T any](items []T, literal func(T) string) string {
	if len(items) == 0 {
		return "[]"
	}
	return "[\n  " + strings.Join(each(items, literal), ",\n  ") + "\n]"
}

// record returns a CEL map of the fields that are not empty. The API server leaves out empty fields too.
func record[V string | []string](fields map[string]V, literal func(V) string) string {
	maps.DeleteFunc(fields, func(_ string, v V) bool { return len(v) == 0 })
	return dictionary(fields, literal)
}

func dictionary[V any](entries map[string]V, literal func(V) string) string {
	entry := func(key string) string { return quote(key) + ": " + literal(entries[key]) }
	return "{" + strings.Join(each(slices.Sorted(maps.Keys(entries)), entry), ", ") + "}"
}

// records returns an expression that turns a list of objects into maps like those of record. CEL
// cannot compare a literal with an object.
func records(objects string, fields ...string) string {
	entry := func(field string) string { return "?" + quote(field) + ": x.?" + field }
	return objects + ".map(x, {" + strings.Join(each(fields, entry), ", ") + "})"
}

// rulesIn returns an expression for a role's rules, which are null if it has none.
func rulesIn(object string) string {
	rules := object + ".?rules.orValue([])"
	return records("(dyn("+rules+") == null ? [] : "+rules+")", "apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs")
}

func ruleLiteral(r rbacv1.PolicyRule) string {
	return record(map[string][]string{
		"apiGroups": r.APIGroups, "resources": r.Resources, "resourceNames": r.ResourceNames, "nonResourceURLs": r.NonResourceURLs, "verbs": r.Verbs,
	}, list)
}

// subjectsIn returns an expression for a binding's subjects. It leaves out apiGroup, which follows from the kind.
func subjectsIn(object string) string {
	return records(object+".?subjects.orValue([])", "kind", "namespace", "name")
}

func subjectLiteral(s rbacv1.Subject) string {
	return record(map[string]string{"kind": s.Kind, "namespace": s.Namespace, "name": s.Name}, quote)
}

func selectorsIn(object string) string {
	return object + ".?aggregationRule.?clusterRoleSelectors.orValue([])"
}

// selects returns the condition that variables.selectors are exactly those of rule, which may be nil.
func selects(rule *rbacv1.AggregationRule) string {
	var selectors []metav1.LabelSelector
	if rule != nil {
		selectors = rule.ClusterRoleSelectors
	}
	conditions := []string{"size(variables.selectors) == " + strconv.Itoa(len(selectors))}
	for i, s := range selectors {
		selector := "variables.selectors[" + strconv.Itoa(i) + "]"
		requirement := func(r metav1.LabelSelectorRequirement) string {
			return list(append([]string{r.Key, string(r.Operator)}, r.Values...))
		}
		conditions = append(conditions,
			selector+".?matchLabels.orValue({}) == "+dictionary(s.MatchLabels, quote),
			selector+".?matchExpressions.orValue([]).map(x, [x.key, x.operator] + x.?values.orValue([])) == "+column(s.MatchExpressions, requirement))
	}
	return strings.Join(conditions, " &&\n")
}
