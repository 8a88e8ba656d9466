package site

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// NameLabel is the key under which a node's name is looked up like a label, for placements that use matchFields.
const NameLabel = metav1.ObjectNameField

// A Placement decides which nodes a DaemonSet runs on.
type Placement struct {
	Selector    Fact[map[string]string]
	Affinity    Fact[*corev1.NodeSelector]
	Tolerations Fact[[]corev1.Toleration]
}

// A LabelLookup returns the value of a label, and whether a node has it.
type LabelLookup func(key string) (string, Truth)

// Selects reports whether the selector and the affinity both match.
func (p Placement) Selects(label LabelLookup) Truth {
	selects := Yes
	if !p.Selector.Known || !p.Affinity.Known {
		selects = Unknown
	}
	for key, value := range p.Selector.Value {
		selects = selects.And(meets(label, corev1.NodeSelectorRequirement{
			Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value},
		}))
	}
	if p.Affinity.Value == nil {
		return selects
	}
	anyTerm := No
	for _, term := range p.Affinity.Value.NodeSelectorTerms {
		requirements := slices.Concat(term.MatchExpressions, term.MatchFields)
		all := TruthOf(len(requirements) > 0)
		for _, r := range requirements {
			all = all.And(meets(label, r))
		}
		anyTerm = anyTerm.Or(all)
	}
	return selects.And(anyTerm)
}

// meets evaluates one requirement with the scheduler's own code. Taking one at a time means
// that an unknown label makes only its own requirement Unknown.
func meets(label LabelLookup, r corev1.NodeSelectorRequirement) Truth {
	value, has := label(r.Key)
	if has == Unknown {
		return Unknown
	}
	listsValues := r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpNotIn
	if listsValues && r.Key != NameLabel && len(r.Values) > 1 {
		// The scheduler's code validates every value at each call, so pass it only the value that decides the result.
		i := max(slices.Index(r.Values, value), 0)
		r.Values = r.Values[i : i+1]
	}
	var node corev1.Node
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{r}}
	if r.Key == NameLabel {
		node.Name = value
		term = corev1.NodeSelectorTerm{MatchFields: term.MatchExpressions}
	} else if has == Yes {
		node.Labels = map[string]string{r.Key: value}
	}
	matches, err := scheduling.MatchNodeSelectorTerms(&node, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
	if err != nil {
		return Unknown
	}
	return TruthOf(matches)
}

// Untolerated returns the taints that keep a new pod off a node.
func (p Placement) Untolerated(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule ||
			scheduling.TolerationsTolerateTaint(klog.Logger{}, p.Tolerations.Value, &t, true)
	})
}

// Keys returns the labels that the placement looks at.
func (p Placement) Keys() []string {
	keys := slices.Sorted(maps.Keys(p.Selector.Value))
	if p.Affinity.Value != nil {
		for _, term := range p.Affinity.Value.NodeSelectorTerms {
			for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				keys = append(keys, r.Key)
			}
		}
	}
	return keys
}

// Selecting returns p with one more label that nodes must have.
func (p Placement) Selecting(key, value string) Placement {
	p.Selector.Value = cloneMap(p.Selector.Value)
	p.Selector.Value[key] = value
	return p
}
