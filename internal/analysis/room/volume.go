package room

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A VolumeAffinity describes the nodes on which a pod's volumes let it run.
type VolumeAffinity struct {
	// Selectors must all match a node. Volumes names the PersistentVolumes that they come from.
	Selectors []*corev1.NodeSelector
	Volumes   []string
	// Unknown is set if the pod has a PersistentVolumeClaim whose volume was not read.
	Unknown bool
}

// VolumeAffinityOf returns the VolumeAffinity of a pod.
func VolumeAffinityOf(r *rollout.Related, p *corev1.Pod) VolumeAffinity {
	var t VolumeAffinity
	for _, name := range rollout.VolumeClaimNames(p) {
		claim := rollout.InNamespace(p, name)
		v := r.Volumes[claim]
		if v == nil {
			unbound := r.Claims[claim] != nil && r.Claims[claim].Spec.VolumeName == ""
			t.Unknown = t.Unknown || !unbound
			continue
		}
		if selector := nodesOf(v); selector != nil {
			t.Selectors = append(t.Selectors, selector)
			t.Volumes = append(t.Volumes, v.Name)
		}
	}
	return t
}

// nodesOf returns a selector for the nodes that can use a volume, or nil if all can.
func nodesOf(v *corev1.PersistentVolume) *corev1.NodeSelector {
	if v.Spec.NodeAffinity != nil {
		return v.Spec.NodeAffinity.Required
	}
	// Older volumes have their zones in a label. The scheduler lets a node without a zone use them.
	var inZone, zoneless []corev1.NodeSelectorRequirement
	keys := []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone}
	i := slices.IndexFunc(keys, func(key string) bool { return v.Labels[key] != "" })
	if i < 0 {
		return nil
	}
	for _, key := range keys {
		inZone = append(inZone, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(v.Labels[keys[i]], "__")})
		zoneless = append(zoneless, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchExpressions: inZone[:1]}, {MatchExpressions: inZone[1:]}, {MatchExpressions: zoneless},
	}}
}

// OnlyNode returns a selector for one node.
func OnlyNode(name string) *corev1.NodeSelector {
	field := corev1.NodeSelectorRequirement{Key: site.NameLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{field}}}}
}

// WithRequiredAffinity returns the spec with a node affinity that also requires each of the
// selectors. The scheduler matches a volume's affinity and a pod's with the same code.
func WithRequiredAffinity(spec *corev1.PodSpec, selectors ...*corev1.NodeSelector) *corev1.PodSpec {
	if len(selectors) == 0 {
		return spec
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	required := ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	for i, selector := range selectors {
		repeated := slices.ContainsFunc(selectors[:i], func(s *corev1.NodeSelector) bool { return equality.Semantic.DeepEqual(s, selector) })
		if !repeated {
			required = intersection(required, selector)
		}
	}
	affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
	changed := *spec
	changed.Affinity = &affinity
	return &changed
}

// maxTerms bounds an intersection, which multiplies the terms. Beyond it a selector is ignored, in the pod's favour.
const maxTerms = 1024

// intersection returns a selector for the nodes that match both a and b. A nil a selects every node.
func intersection(a, b *corev1.NodeSelector) *corev1.NodeSelector {
	if a == nil {
		return b
	}
	if len(a.NodeSelectorTerms)*len(b.NodeSelectorTerms) > maxTerms {
		return a
	}
	both := &corev1.NodeSelector{}
	for _, x := range a.NodeSelectorTerms {
		for _, y := range b.NodeSelectorTerms {
			both.NodeSelectorTerms = append(both.NodeSelectorTerms, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(x.MatchExpressions, y.MatchExpressions),
				MatchFields:      slices.Concat(x.MatchFields, y.MatchFields),
			})
		}
	}
	return both
}
