package fleet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

const requiredTerms = "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"

// draValues derives the DRA driver's values, or returns nil where the cluster has no use for it.
func (c *Cluster) draValues(component *Component, keep Keep) *derivation {
	d := derive(component)
	pools := slices.DeleteFunc(slices.Clone(c.Pools), func(p *Pool) bool { return p.Advertiser != site.DRA })
	why := diag.Notef(c.Spec.Pos("pools"), "no pool is advertised by DRA")
	switch domains, _ := component.Values.At("resources.computeDomains.enabled").Bool(); {
	case len(pools) > 0:
		why = pools[0].because("advertiser", "is advertised by DRA")
	case keep.dra:
		d.tree = d.tree.Without(keys(allocpolicy.PathDRAGPUsEnabled)...).Without(allocpolicy.PathDRAGPUsEnabledOverride)
		d.keep("the DRA driver")
	case !domains && component.Values.At(allocpolicy.PathDRAGPUsEnabled).Text() != "true":
		return nil
	}
	gpus := len(pools) > 0 || keep.dra
	d.own(c.Profile, allocpolicy.ComponentDRADriver)
	d.requireBool(allocpolicy.PathDRAGPUsEnabled, gpus, why)
	d.requireBool(allocpolicy.PathDRAGPUsEnabledOverride, gpus, why)
	// ComputeDomains are for multi-node NVLink, and need a newer driver than GPUs do.
	d.suggest("resources.computeDomains.enabled", values.NewBool(why.Pos, keep.computeDomains))
	if !gpus {
		pools = c.Pools // ComputeDomains are for every node
	} else if selector := []string{"kubeletPlugin", "nodeSelector", site.LabelDRA}; len(keep.draTerms) == 0 {
		d.require(selector, values.NewString(why.Pos, "true"), why)
	} else {
		// A node selector can only narrow, so the two sets of nodes become terms of an affinity.
		ours := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{has(site.LabelDRA, "true")}}
		d.tree = d.tree.Without(selector...).With(keys(requiredTerms), mustTree(why.Pos, append([]corev1.NodeSelectorTerm{ours}, keep.draTerms...)))
		d.keep("the DRA driver's earlier node selector")
	}
	const path = "kubeletPlugin.tolerations"
	d.extend(path, manifest.Default(site.DRAChart, path), append(tolerationsFor(pools), keep.draTolerations...))
	return d
}

func has(label, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

// mustTree is for Kubernetes' types, which always encode.
func mustTree[T any](at diag.Pos, data T) *values.Value {
	tree, err := values.From(at, data)
	if err != nil {
		panic(err)
	}
	return tree
}
