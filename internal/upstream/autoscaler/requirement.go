package autoscaler

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// This file follows pkg/scheduling of kubernetes-sigs/karpenter v1.14.1.

// A valueSet is the values that some requirements allow a label.
type valueSet struct {
	// open is set if the set is all but the values, within the bounds.
	open     bool
	values   []string
	from, to int
}

func anyValue() valueSet { return valueSet{open: true, from: math.MinInt, to: math.MaxInt} }

func only(values ...string) valueSet {
	return valueSet{values: values, from: math.MinInt, to: math.MaxInt}
}

func setOf(r corev1.NodeSelectorRequirement) valueSet {
	s := anyValue()
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return only(r.Values...)
	case corev1.NodeSelectorOpDoesNotExist:
		return only()
	case corev1.NodeSelectorOpNotIn:
		s.values = r.Values
		return s
	}
	bound, err := strconv.Atoi(strings.Join(r.Values, " "))
	if err != nil || bound == math.MaxInt || bound == math.MinInt {
		return s
	}
	switch r.Operator {
	case corev1.NodeSelectorOpGt:
		s.from = bound + 1
	case corev1.NodeSelectorOpLt:
		s.to = bound - 1
	case "Gte":
		s.from = bound
	case "Lte":
		s.to = bound
	}
	return s
}

func (s valueSet) has(value string) bool {
	if s.from != math.MinInt || s.to != math.MaxInt {
		if n, err := strconv.Atoi(value); err != nil || n < s.from || n > s.to {
			return false
		}
	}
	return slices.Contains(s.values, value) != s.open
}

func (s valueSet) and(other valueSet) valueSet {
	switch {
	case !s.open:
		return only(slices.DeleteFunc(slices.Clone(s.values), func(v string) bool { return !other.has(v) })...)
	case !other.open:
		return other.and(s)
	}
	both := valueSet{open: true, from: max(s.from, other.from), to: min(s.to, other.to)}
	if both.from > both.to {
		return only()
	}
	both.values = slices.DeleteFunc(slices.Concat(s.values, other.values), func(v string) bool { return !both.has(v) })
	return both
}

func (s valueSet) empty() bool { return !s.open && len(s.values) == 0 }

// allowsAbsence reports whether Karpenter would write the set as NotIn or DoesNotExist.
func (s valueSet) allowsAbsence() bool { return s.open == (len(s.values) > 0) }

func (s valueSet) meets(other valueSet) bool {
	return !s.and(other).empty() || s.allowsAbsence() && other.allowsAbsence()
}

// aliases are the labels that Karpenter and its AWS provider read as another.
var aliases = map[string]string{
	corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	"beta.kubernetes.io/arch": corev1.LabelArchStable, "beta.kubernetes.io/os": corev1.LabelOSStable,
	corev1.LabelInstanceType: corev1.LabelInstanceTypeStable, "topology.ebs.csi.aws.com/zone": corev1.LabelTopologyZone,
}

func normalized(key string) string { return cmp.Or(aliases[key], key) }

// allowed returns the values that some labels and requirements leave a normalized key, and whether any of them names it.
func allowed(key string, labels map[string]string, requirements []corev1.NodeSelectorRequirement) (s valueSet, named bool) {
	s = anyValue()
	if value, has := labels[key]; has {
		s = only(value)
		named = true
	}
	for _, r := range requirements {
		if normalized(r.Key) == key {
			s = s.and(setOf(r))
			named = true
		}
	}
	return s, named
}

// admits reports whether an instance type is within a NodePool's labels and requirements.
func admits(t *site.NodeTemplate, shape *site.Shape) bool {
	within := func(key string) bool {
		ofPool, _ := allowed(key, t.Labels, t.Requirements)
		ofShape, named := allowed(key, shape.Labels, shape.Requirements)
		return !named || ofShape.meets(ofPool)
	}
	for key := range t.Labels {
		if !within(key) {
			return false
		}
	}
	return !slices.ContainsFunc(t.Requirements, func(r corev1.NodeSelectorRequirement) bool { return !within(normalized(r.Key)) })
}

// Unmet returns the first label for which Karpenter would not launch a shape of a NodePool for a pod with all those
// requirements, or "". With a nil shape it looks at the NodePool alone.
func Unmet(t *site.NodeTemplate, shape *site.Shape, requirements []corev1.NodeSelectorRequirement) string {
	for _, r := range requirements {
		key := normalized(r.Key)
		ofPod, _ := allowed(key, nil, requirements)
		ofPool, named := allowed(key, t.Labels, t.Requirements)
		if named && !ofPool.meets(ofPod) || !named && !ofPod.allowsAbsence() && !wellKnown(t, key) {
			return r.Key
		}
		if shape == nil {
			continue
		}
		if ofShape, named := allowed(key, shape.Labels, shape.Requirements); named && !ofShape.meets(ofPool.and(ofPod)) {
			return r.Key
		}
	}
	return ""
}

// Declares reports whether Karpenter knows that a NodePool's nodes can have a label.
func Declares(t *site.NodeTemplate, key string) bool {
	_, named := allowed(normalized(key), t.Labels, t.Requirements)
	return named || wellKnown(t, normalized(key))
}

var wellKnownLabels = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable,
	corev1.LabelWindowsBuild, corev1.LabelHostname,
}

// providerDomains has the domains of the labels that each provider adds to the well-known ones. Releases differ in
// which labels of a domain they know, so all count.
var providerDomains = map[site.Provider][]string{
	site.AWS:         {groupAWS, "topology.k8s.aws"},
	site.EKSAutoMode: {groupAutoMode, "topology.k8s.aws", "topology.ebs.csi.eks.amazonaws.com"},
	site.Azure:       {groupAzure, "kubernetes.azure.com", "topology.disk.csi.azure.com"},
}

// wellKnown reports whether a pod may select a label that the NodePool does not name.
func wellKnown(t *site.NodeTemplate, key string) bool {
	domain := domainOf(key)
	switch {
	case t.AnyLabel || domain == groupKarpenter || slices.Contains(wellKnownLabels, key):
		return true
	case t.Provider == site.OtherProvider:
		return domain != "" && !isOfGPUStack(key)
	}
	return slices.Contains(providerDomains[t.Provider], domain)
}

func domainOf(key string) string {
	domain, _, found := strings.Cut(key, "/")
	if !found {
		return ""
	}
	return domain
}
