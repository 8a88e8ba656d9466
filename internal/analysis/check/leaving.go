package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func nodeLeavesPools(s *Subject, report Reporter) {
	if s.Site.Fleet == nil || s.Observed == nil || s.Fleet != nil && len(s.Fleet.Problems) > 0 {
		return
	}
	leaving := leavingNodes(s)
	if len(leaving) == 0 {
		return
	}
	elsewhere := isForAnotherCluster(s, leaving)
	unfilled := vacancies(s)
	for _, n := range leaving {
		pool := n.Labels[site.LabelPool]
		label := diag.Notef(n.LabelPos(site.LabelPool), "label %s=%s", site.LabelPool, pool)
		report := report.OnNodes(n.Name)
		typo := slices.IndexFunc(unfilled, func(v vacancy) bool { return v.explains(s, n) })
		unread, inUnreadLayer := s.Fleet.UnreadPool(n)
		switch {
		case inUnreadLayer:
			report.Citing(diag.Notef(unread, "pool %s", pool), label).Fixf("list the layer under valueFiles; to retire the pool, remove it from the layer").
				Errorf("would be in no pool any more, while pool %s is in a layer that nothing reads", pool)
		case s.Fleet != nil && s.Fleet.EmptyLayer != "":
			report.Citing(diag.Notef(diag.Pos{File: s.Fleet.EmptyLayer, Line: 1}, "an empty file"), label).
				Fixf("restore the file; if it is meant to be empty, write a comment in it").
				Errorf("would be in no pool any more, while a layer is an empty file")
		case elsewhere && (typo < 0 || unfilled[typo].pool.Name != pool):
			report.Citing(label).Fixf("see that --cluster and the kubeconfig's context are for the same cluster, and that the pools have no typo; if so, tie the fleet to it with %s", fleet.KeyUID).
				Errorf("would leave their pools, and no node of the fleet is in this cluster")
		case typo >= 0:
			v := unfilled[typo]
			if elsewhere {
				label.Message += "; no node of the fleet is in this cluster, which may be the wrong one"
			}
			v.report(n, report.Citing(diag.Notef(v.pool.Pos, "pool %s", v.pool.Name), label))
		case s.Fleet != nil && s.Fleet.Operator() == nil && len(s.Fleet.Pools) == 0:
			report.Citing(label).Fixf("see that the cluster's layers have the right names; to retire every pool, keep gpu.components").
				Errorf("would be in no pool any more, since the cluster's layers have neither pools nor components")
		default:
			report.Citing(label).Warnf("would be in no pool any more, and return to the device plugin with whole GPUs")
		}
	}
}

// leavingNodes returns the GPU nodes that apply would take out of their pools.
func leavingNodes(s *Subject) []*site.Node {
	var leaving []*site.Node
	for _, n := range s.Observed.Site.Nodes {
		after := s.Node(n.Name)
		if n.Labels[site.LabelPool] != "" && after != nil && after.Pool == nil && !s.losses[n.Name].Uncounted {
			leaving = append(leaving, n)
		}
	}
	return leaving
}

// isForAnotherCluster reports whether the fleet matches no node, and has no cluster
// UID to prove that it is for this cluster anyway.
func isForAnotherCluster(s *Subject, leaving []*site.Node) bool {
	if slices.ContainsFunc(s.Nodes, func(n *allocation.Node) bool { return n.Pool != nil && n.Seen != nil }) {
		return false
	}
	pools := s.Site.Fleet.Pools
	if s.Fleet != nil && s.Fleet.UID != "" {
		// The fleet's UID proves nothing if the input lacks the cluster's. Selectors are no evidence, since a pool may be scaled to zero.
		named := slices.ContainsFunc(pools, func(p *site.Pool) bool { return len(p.Nodes) > 0 })
		return named && s.Site.Cluster.UID == ""
	}
	// A fleet without pools may have retired its last one.
	first := leaving[0].Labels[site.LabelPool]
	severalLeave := slices.ContainsFunc(leaving, func(n *site.Node) bool { return n.Labels[site.LabelPool] != first })
	return len(pools) > 0 || severalLeave
}
