package site

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetPoolTaints replaces the taints that n has from an earlier pool, and records the new
// ones in AnnotationTaints. Other taints stay, and existing taints keep their order.
func SetPoolTaints(n *corev1.Node, taints []corev1.Taint) {
	earlier := strings.Split(n.Annotations[AnnotationTaints], ",")
	keys := make([]string, len(taints))
	for i, t := range taints {
		keys[i] = TaintKey(t)
	}
	n.Spec.Taints = slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool {
		return slices.Contains(earlier, TaintKey(t)) && !slices.Contains(keys, TaintKey(t))
	})
	for _, want := range taints {
		if i := slices.IndexFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&want) }); i >= 0 {
			n.Spec.Taints[i].Value = want.Value
		} else {
			n.Spec.Taints = append(n.Spec.Taints, want)
		}
	}
	if len(keys) == 0 {
		delete(n.Annotations, AnnotationTaints)
		return
	}
	metav1.SetMetaDataAnnotation(&n.ObjectMeta, AnnotationTaints, strings.Join(keys, ","))
}

// TaintKey returns a taint's entry in AnnotationTaints. Key and effect identify a taint.
func TaintKey(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }
