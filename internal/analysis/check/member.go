package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

var memberRules = []Rule{{
	ID: "pool-overlap", Severity: diag.Error,
	Why:   "A node has one advertiser and one MIG config, so it can be in only one pool.",
	Fix:   "take the node out of one pool, or give the selectors a label on which they differ",
	check: poolOverlap,
}, {
	ID: "pool-node-missing", Severity: diag.Warning,
	Why:   "A name or a selector that finds no node is often a typo, and the node that was meant is then left outside every pool.",
	Fix:   "fix the name or the selector, or remove it",
	check: allOf(poolNodeMissing, nodePoolMissing),
}, {
	ID: "node-leaves-pools", Severity: diag.Error,
	Why: "A node that no pool claims any more is drained and returned to the device plugin with whole GPUs. That is an error where it looks unmeant: " +
		"its pool has a name or a selector that finds no node, another pool has one that nearly matches it, its pool is in a layer that nothing reads, a layer is an empty file, " +
		"or a fleet that is not tied to the cluster matches none of its nodes.",
	Fix:   "if that is not meant, put the nodes back in a pool",
	check: nodeLeavesPools,
}, {
	ID: "pool-selector-unstable", Severity: diag.Error,
	Why:   "Feature discovery rewrites a node's product, count and replicas when its GPUs are shared or partitioned. A node that then no longer matches its pool would be moved out again, and back in, by every apply.",
	Fix:   "select on a label that stays, such as the instance type, or name the nodes",
	check: eachNode(selectorUnstable),
}}

func selectorUnstable(s *Subject, n *allocation.Node, report Reporter) {
	if n.Pool == nil || len(n.Pool.Selector) == 0 {
		return
	}
	predicted := s.AllocationLabels(n)
	if predicted[site.LabelGPUProduct] == "" {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(n.Pool.Selector)) {
		want := n.Pool.Selector[key]
		got, decided := predicted[key]
		if key == site.LabelGPUProduct {
			// A pool decides the model, but not which product of that model a node has.
			_, board := gpu.ByProduct(want)
			got = strings.Replace(got, n.Hardware.Product.Label(), cmp.Or(board.Label(), n.Hardware.Product.Label()), 1)
		}
		isMIGCount := strings.HasPrefix(key, gpu.MIGResource("")) && strings.HasSuffix(key, ".count")
		if got != want && (decided || isMIGCount) {
			report.Citing(diag.Notef(n.Pool.Pos, "pool %s selects %s=%s", n.Pool.Name, key, want)).
				Errorf("the nodes of pool %s will have %s=%s, and so leave it", n.Pool.Name, key, got)
		}
	}
}

func poolOverlap(s *Subject, report Reporter) {
	if s.Site.Fleet == nil {
		return
	}
	pools := s.Site.Fleet.Pools
	members := make([]map[string]bool, len(pools))
	for i, p := range pools {
		members[i] = selectedNodes(s, p)
		for j, other := range pools[:i] {
			var shared []string
			for name := range members[i] {
				if members[j][name] {
					shared = append(shared, name)
				}
			}
			cited := report.Citing(diag.Notef(p.Pos, "pool %s", p.Name), diag.Notef(other.Pos, "pool %s", other.Name))
			selectors := len(p.Selector) > 0 && len(other.Selector) > 0 && !labels.Conflicts(p.Selector, other.Selector)
			merged := len(labels.Merge(p.Selector, other.Selector))
			switch {
			case len(shared) > 0:
				cited.OnNodes(shared...).Errorf("would be in both pool %s and pool %s", other.Name, p.Name)
			case selectors && merged == max(len(p.Selector), len(other.Selector)):
				cited.Errorf("one of the pools %s and %s selects every node of the other", other.Name, p.Name)
			case selectors && s.Observed == nil && !ofDifferentGroups(p, other):
				cited.Warnf("a node could match the selectors of both pool %s and pool %s; a dump of the nodes would decide it", other.Name, p.Name)
			}
		}
	}
}

// ofDifferentGroups reports whether two selectors name different NodePools or node groups. One group may have several labels, all with its name.
func ofDifferentGroups(a, b *site.Pool) bool {
	keyA, nameA := autoscaler.NodeGroup(a.Selector)
	keyB, nameB := autoscaler.NodeGroup(b.Selector)
	return keyA != "" && keyB != "" && (nameA != nameB || (keyA == autoscaler.LabelNodePool) != (keyB == autoscaler.LabelNodePool))
}

func selectedNodes(s *Subject, p *site.Pool) map[string]bool {
	names := map[string]bool{}
	for _, name := range p.Nodes {
		names[name] = true
	}
	if s.Observed != nil && len(p.Selector) > 0 {
		for _, n := range s.Observed.Site.Nodes {
			if p.Selects(n) {
				names[n.Name] = true
			}
		}
	}
	return names
}

func poolNodeMissing(s *Subject, report Reporter) {
	if s.Site.Fleet == nil || !s.Site.HasAll(site.KindNode) {
		return
	}
	for _, p := range s.Site.Fleet.Pools {
		missing := slices.DeleteFunc(slices.Clone(p.Nodes), func(name string) bool { return s.Node(name) != nil })
		if len(missing) > 0 {
			report.At(p.Pos).OnNodes(missing...).Warnf("pool %s names nodes that the cluster does not have", p.Name)
		}
		// An autoscaled pool may well be empty.
		if len(p.Selector) > 0 && p.Rollout != site.Replace && len(selectedNodes(s, p)) == 0 {
			report.At(p.Pos).Warnf("the selector of pool %s matches no GPU node", p.Name)
		}
	}
}
