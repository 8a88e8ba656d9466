package plan

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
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
	mixed := &allocation.Allocation{Site: &s}
	for _, n := range base.Nodes {
		// A pod can go to a pool without nodes only if an autoscaler fills it.
		grows := n.Pool != nil && (n.Pool.Rollout == site.Replace || n.Pool.StartupTaint) && mayLaunch(base.Site, n)
		if part := without(n, func(name string) bool { return names[name] }); len(part.Names) > 0 || grows {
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

// mayLaunch reports whether a node of the group's pool and size can be made. It can, unless the pool's templates are in the input and rule that out.
func mayLaunch(s *site.Site, n *allocation.Node) bool {
	hasTemplate := false
	for _, t := range s.Scaling.Templates {
		for _, shape := range t.Shapes {
			if pool, _ := allocation.PoolOf(s, t, shape); pool != n.Pool {
				continue
			}
			if gpus := shape.Hardware.GPUs; gpus == 0 || gpus == n.Hardware.GPUs {
				return true
			}
			hasTemplate = true
		}
	}
	return !hasTemplate
}

func without(n *allocation.Node, drop func(name string) bool) *allocation.Node {
	part := *n
	group := *n.Group
	group.Names = slices.DeleteFunc(slices.Clone(n.Names), drop)
	part.Group = &group
	return &part
}
