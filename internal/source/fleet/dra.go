package fleet

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

const (
	computeDomainsEnabled = "resources.computeDomains.enabled"

	nameOverride  = "nameOverride"
	nodeSelector  = "kubeletPlugin.nodeSelector"
	requiredTerms = "kubeletPlugin.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)

// draValues derives the DRA driver's values, or returns nil if the cluster does not need the driver.
func (c *Cluster) draValues(component *Component, keep Keep) *derivation {
	d := derive(site.DRAChart, component)
	pools := slices.DeleteFunc(slices.Clone(c.Pools), func(p *Pool) bool { return p.Advertiser != site.DRA })
	why := diag.Notef(c.Spec.Pos("pools"), "no pool is advertised by DRA")
	domains, _ := component.Values.At(computeDomainsEnabled).Bool()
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
	d.suggest(computeDomainsEnabled, values.NewBool(why.Pos, keep.computeDomains),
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
	c.deriveControllerAffinity(d)
	if keep.draName != "" && keep.draName != d.release.ChartName && d.tree.Get(nameOverride).Text() == "" {
		d.tree = d.tree.With([]string{nameOverride}, values.NewString(component.Pos("version"), keep.draName))
		d.because([]string{nameOverride}, diag.Notef(component.Pos("version"), "the driver is installed under this name, and would be installed anew under another"))
	}
	return d
}

// DRAName returns the name that the DRA chart gives its objects, or "" if the input does not show it.
func DRAName(d *site.DRADriver) string {
	switch {
	case d == nil || d.ByOperator:
		return ""
	case d.Release != nil:
		return draNameOf(d.Release.Values, d.Version.Value)
	}
	// The driver was read from its DaemonSet, and is called "DaemonSet NAMESPACE/NAME".
	name, byChart := strings.CutSuffix(d.Name[strings.LastIndexAny(d.Name, " /")+1:], "-kubelet-plugin")
	if !byChart {
		return ""
	}
	return name
}

// DRAName returns the name that a release of the DRA chart gives its objects.
func (r *Release) DRAName() string { return draNameOf(r.Values, r.Version.Value) }

func draNameOf(tree *values.Value, version string) string {
	if name := tree.Get(nameOverride).Text(); name != "" {
		return name
	}
	if version == "" {
		return ""
	}
	release, _ := nvidia.For(site.DRAChart, version)
	return release.ChartName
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
