package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var noGPUsRule = Rule{
	ID: "gpus-forbidden", Severity: diag.Error, Mandatory: true,
	Why:   "The fleet's rule noGPUs says that the cluster must never get the GPU stack. A pool in any of its layers would install it.",
	Fix:   "write pools: null in the cluster's own layer, or move the pool to a layer that the cluster does not read",
	check: inFleet(gpusForbidden),
}

func gpusForbidden(s *Subject, c *fleet.Cluster, report Reporter) {
	if !c.Spec.Rules.NoGPUs {
		return
	}
	rule := diag.Notef(c.Spec.Rules.Pos("noGPUs"), "noGPUs: true")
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
