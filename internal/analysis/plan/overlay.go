package plan

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// overlay returns base with the named nodes taken from other. The result can only
// be iterated: its Node method finds nothing by name.
func overlay(base, other *allocation.Allocation, names map[string]bool) *allocation.Allocation {
	s := *base.Site
	s.Nodes = slices.Concat(
		slices.DeleteFunc(slices.Clone(s.Nodes), func(n *site.Node) bool { return names[n.Name] }),
		slices.DeleteFunc(slices.Clone(other.Site.Nodes), func(n *site.Node) bool { return !names[n.Name] }))
	classes := map[string]site.DeviceClass{}
	for _, c := range slices.Concat(other.Site.DeviceClasses, s.DeviceClasses) {
		classes[c.Name] = c
	}
	if len(names) > 0 {
		s.DeviceClasses = slices.SortedFunc(maps.Values(classes), func(a, b site.DeviceClass) int { return strings.Compare(a.Name, b.Name) })
	}
	grows := growingPools(base)
	mixed := &allocation.Allocation{Site: &s}
	for _, n := range base.Nodes {
		if part := without(n, func(name string) bool { return names[name] }); len(part.Names) > 0 || grows[n.Pool] {
			mixed.Nodes = append(mixed.Nodes, part)
		}
	}
	for _, n := range other.Nodes {
		if part := without(n, func(name string) bool { return !names[name] }); len(part.Names) > 0 {
			mixed.Nodes = append(mixed.Nodes, part)
		}
	}
	return mixed
}

// growingPools returns the pools that are taken to get nodes of any of their sizes, though the input lacks their
// templates. A pool whose nodes are not Karpenter's may well be of a fixed size.
func growingPools(a *allocation.Allocation) map[*site.Pool]bool {
	grows := map[*site.Pool]bool{}
	for _, n := range a.Nodes {
		if n.Pool != nil && n.Pool.Rollout == site.Replace {
			grows[n.Pool] = true
		}
	}
	for _, n := range a.Nodes {
		if n.Seen != nil && n.Seen.Labels[autoscaler.LabelNodePool] == "" {
			delete(grows, n.Pool)
		}
	}
	for _, t := range a.Site.Scaling.Templates {
		for _, shape := range slices.Concat(t.Shapes, t.OverLimits) {
			pool, _ := allocation.PoolOf(a.Site, t, shape)
			delete(grows, pool)
		}
	}
	return grows
}

func without(n *allocation.Node, drop func(name string) bool) *allocation.Node {
	part := *n
	group := *n.Group
	group.Names = slices.DeleteFunc(slices.Clone(n.Names), drop)
	part.Group = &group
	return &part
}
