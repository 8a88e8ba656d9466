package fleet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	nodeSelector  = "kubeletPlugin.nodeSelector"
	requiredTerms = "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)

// draValues derives the DRA driver's values, or returns nil if the cluster does not need the driver.
func (c *Cluster) draValues(component *Component, keep Keep) *derivation {
	d := derive(component)
	pools := slices.DeleteFunc(slices.Clone(c.Pools), func(p *Pool) bool { return p.Advertiser != site.DRA })
	why := diag.Notef(c.Spec.Pos("pools"), "no pool is advertised by DRA")
	domains, _ := component.Values.At("resources.computeDomains.enabled").Bool()
	switch {
	case len(pools) > 0:
		why = pools[0].because("advertiser", "is advertised by DRA")
	case keep.dra:
		d.tree = d.tree.Without(keys(allocpolicy.PathDRAGPUsEnabled)...).Without(allocpolicy.PathDRAGPUsEnabledOverride)
		d.keep("the DRA driver")
	case !domains && component.Values.At(allocpolicy.PathDRAGPUsEnabled).Text() != "true":
		return nil
	}
	gpusEnabled := len(pools) > 0 || keep.dra
	d.requireProfile(c.Profile, allocpolicy.ComponentDRADriver)
	d.requireBool(allocpolicy.PathDRAGPUsEnabled, gpusEnabled, why)
	d.requireBool(allocpolicy.PathDRAGPUsEnabledOverride, gpusEnabled, why)
	d.suggest("resources.computeDomains.enabled", values.NewBool(why.Pos, keep.computeDomains),
		"ComputeDomains are for multi-node NVLink, and need a newer driver than GPUs do")
	if gpusEnabled {
		d.require(append(keys(nodeSelector), site.LabelDRA), values.NewString(why.Pos, "true"), why)
		if len(keep.draTerms) > 0 {
			d.selectAlso(keep.draTerms, why.Pos)
		}
	} else {
		pools = c.Pools // ComputeDomains run on every node.
	}
	d.tolerate(site.DRAChart, "kubeletPlugin.tolerations", pools, keep.draTaints)
	return d
}

// selectAlso makes the kubelet plugin also run on the nodes that match any of the kept
// terms. A nodeSelector cannot express "or", so it is converted to node affinity.
func (d *derivation) selectAlso(kept []corev1.NodeSelectorTerm, at diag.Pos) {
	var terms []corev1.NodeSelectorTerm
	if d.tree.At(requiredTerms).Into(&terms) != nil || len(terms) == 0 {
		terms = []corev1.NodeSelectorTerm{{}}
	}
	for i := range terms {
		for _, f := range d.tree.At(nodeSelector).WithoutNulls().Fields() {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, labelEquals(f.Key, f.Value.Text()))
		}
	}
	d.tree = d.tree.Without(keys(nodeSelector)...).With(keys(requiredTerms), mustTree(at, append(terms, kept...)))
	d.keep("the DRA driver's earlier node selector")
}

func labelEquals(label, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

// mustTree converts data to a tree. Use it only for types that always encode, such as those of Kubernetes.
func mustTree[T any](at diag.Pos, data T) *values.Value {
	tree, err := values.From(at, data)
	if err != nil {
		panic(err)
	}
	return tree
}
