package repo

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// Selector returns what a label selector asks for. One that is absent, invalid or not filled in selects nothing.
func Selector(v *values.Value) labels.Selector {
	if v.Kind() != values.Map {
		return labels.Nothing()
	}
	written := &metav1.LabelSelector{MatchLabels: Labels(v.Get("matchLabels"))}
	for _, e := range v.Get("matchExpressions").Items() {
		requirement := metav1.LabelSelectorRequirement{Key: e.Get("key").Text(), Operator: metav1.LabelSelectorOperator(e.Get("operator").Text())}
		for _, option := range e.Get("values").Items() {
			requirement.Values = append(requirement.Values, option.Text())
		}
		written.MatchExpressions = append(written.MatchExpressions, requirement)
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// Labels returns a map of labels.
func Labels(v *values.Value) labels.Set {
	set := labels.Set{}
	for _, f := range v.Fields() {
		set[f.Key] = f.Value.Text()
	}
	return set
}
