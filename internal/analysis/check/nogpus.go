package check

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

var noGPUsRule = Rule{
	ID: "gpus-forbidden", Severity: diag.Error, Mandatory: true,
	Why:   "The fleet's rule noGPUs says that the cluster must never get the GPU stack. A pool in any of its layers would install it, and so would an element with NVIDIA's operator, chart or ClusterPolicy.",
	Fix:   "write pools: null in the cluster's own layer, or move the pool to a layer that the cluster does not read",
	check: inFleet(gpusForbidden),
}

func gpusForbidden(s *Subject, c *fleet.Cluster, report Reporter) {
	if !c.Spec.Rules.NoGPUs {
		return
	}
	rule := diag.Notef(c.Spec.Rules.Pos("noGPUs"), "noGPUs: true")
	for _, part := range s.stackOfElements() {
		report.Citing(diag.Notef(part.Pos, "element %s", part.Element), rule).Fixf("turn the element off in the cluster's own layer").
			Errorf("element %s asks for %s on cluster %s, which has the rule noGPUs", part.Element, part.name, c.Name)
	}
	pools := c.Spec.Tree().Get("pools").Fields()
	for _, pool := range pools {
		report.Citing(diag.Notef(pool.Pos, "pool %s", pool.Key), rule).Errorf("pool %s reaches cluster %s, which has the rule noGPUs", pool.Key, c.Name)
	}
	if len(pools) > 0 {
		return
	}
	report = report.Citing(rule)
	keepsStack := s.Widened != nil && len(s.Widened.Releases)+len(s.Widened.Objects) > 0
	inPool := func(n *site.Node) bool { return n.Labels[site.LabelPool] != "" }
	switch {
	case keepsStack && s.Observed != nil && slices.ContainsFunc(s.Observed.Site.Nodes, inPool):
		report.Fixf("apply the fleet without the rule, which takes the nodes out of their pools, and then set it").
			Errorf("cluster %s has the rule noGPUs, and a render would keep the GPU stack for the nodes of its former pools", c.Name)
	case keepsStack:
		report.Fixf("if the earlier render was never installed, delete its folder; otherwise apply and prune the fleet without the rule, and then set it").
			Errorf("cluster %s has the rule noGPUs, and a render would keep the GPU stack of an earlier one", c.Name)
	case s.Site.Operator != nil || s.Site.DRA != nil || slices.ContainsFunc(s.Site.Plugins, func(p *site.Plugin) bool { return p.Runner != site.ByPlatform }):
		report.Fixf("uninstall it, or remove the rule").Warnf("cluster %s has the rule noGPUs, and the input has a GPU stack that is not the fleet's", c.Name)
	}
}

// A stackPart is a part of the GPU stack that an element asks for.
type stackPart struct {
	policystack.Managed
	name string
}

func (s *Subject) stackOfElements() []stackPart {
	if s.Managed == nil {
		return nil
	}
	var parts []stackPart
	for _, m := range s.Managed() {
		if name := partOfStack(m.Object); name != "" {
			parts = append(parts, stackPart{m, name})
		}
	}
	return parts
}

// partOfStack names the part of the GPU stack that an object installs, or returns "".
func partOfStack(object *values.Value) string {
	group, _, _ := strings.Cut(object.Get("apiVersion").Text(), "/")
	kind := object.Get("kind").Text()
	spec := object.Get("spec")
	if group == "nvidia.com" && slices.Contains([]string{"ClusterPolicy", "NVIDIADriver", "GPUCluster"}, kind) {
		return "NVIDIA's " + kind
	}
	if kind == "Subscription" || kind == "ClusterExtension" {
		name := cmp.Or(spec.Get("name").Text(), spec.At("source.catalog.packageName").Text())
		if name == "gpu-operator-certified" || name == string(site.OperatorChart) {
			return "the operator " + name
		}
	}
	// These are where Flux, Argo CD and k3s name a chart.
	for _, source := range append([]*values.Value{spec.At("chart.spec"), spec.Get("source"), spec}, spec.Get("sources").Items()...) {
		if chart, known := helm.ChartNamed(source.Get("chart").Text()); known {
			return "the chart " + string(chart)
		}
	}
	return ""
}
