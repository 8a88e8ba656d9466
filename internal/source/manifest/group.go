package manifest

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
)

// group assigns the Site's nodes to the fleet's pools, and groups identical GPU
// nodes. observed shows how their GPUs are currently partitioned.
func group(s *site.Site, fleet *site.Fleet, observed *site.Site) []*site.Group {
	var groups []*site.Group
	byShape := map[shape][]*site.Group{}
	selected := selectedLabels(s)
	// This map is reused until a new group keeps it, since most nodes are identical to an earlier one.
	labels := map[string]string{}
	poolOf := poolFinder(fleet)
	current := map[string]*site.Group{}
	for _, g := range observed.Groups {
		for _, name := range g.Names {
			current[name] = g
		}
	}
	for i, seen := range s.Nodes {
		n := seen
		pool := poolOf(seen)
		if pool != nil {
			n = seen.InPool(pool)
		} else if fleet != nil {
			n = seen.OutOfPools()
		}
		s.Nodes[i] = n
		if pool == nil && !n.HasGPU() {
			continue
		}
		clear(labels)
		copyRelevantLabels(labels, n, selected)
		g := &site.Group{
			Seen: n, Pool: pool, Hardware: hardware(seen, pool, observed), Labels: labels,
			Taints:     slices.DeleteFunc(slices.Clone(n.Spec.Taints), autoscaler.IsTransient),
			Advertised: site.Advertised{Plugin: site.PluginResources(n.Node), DRA: site.DRADevices(n.ResourceSlices)},
		}
		key := shapeOf(g, current[n.Name])
		candidates := byShape[key]
		if at := slices.IndexFunc(candidates, func(other *site.Group) bool { return maps.Equal(other.Labels, labels) }); at >= 0 {
			g = candidates[at]
		} else {
			byShape[key] = append(candidates, g)
			groups = append(groups, g)
			labels = map[string]string{}
		}
		g.Names = append(g.Names, n.Name)
	}
	if fleet != nil {
		return append(groups, unseenGroups(s, fleet, groups)...)
	}
	if len(groups) == 0 {
		groups = append(groups, &site.Group{})
	}
	return groups
}

// poolFinder returns a function that finds a node's pool. A pool that names the node
// wins over one that selects it by label; a rule reports a node that is in both.
func poolFinder(fleet *site.Fleet) func(*site.Node) *site.Pool {
	named := map[string]*site.Pool{}
	var selecting []*site.Pool
	if fleet != nil {
		for _, p := range slices.Backward(fleet.Pools) {
			for _, name := range p.Nodes {
				named[name] = p
			}
		}
		selecting = slices.DeleteFunc(slices.Clone(fleet.Pools), func(p *site.Pool) bool { return len(p.Selector) == 0 })
	}
	return func(n *site.Node) *site.Pool {
		if p := named[n.Name]; p != nil {
			return p
		}
		if i := slices.IndexFunc(selecting, func(p *site.Pool) bool { return p.Selects(n) }); i >= 0 {
			return selecting[i]
		}
		return nil
	}
}

// unseenGroups returns the groups of the nodes that the fleet's pools have or may get, and that are not in the input.
func unseenGroups(s *site.Site, fleet *site.Fleet, seen []*site.Group) []*site.Group {
	taken := map[string]bool{}
	for _, n := range s.Nodes {
		taken[n.Name] = true
	}
	seenCounts := map[*site.Pool][]int{}
	for _, g := range seen {
		seenCounts[g.Pool] = append(seenCounts[g.Pool], g.Hardware.GPUs)
	}
	var groups []*site.Group
	for _, p := range fleet.Pools {
		var names []string
		for _, name := range slices.Sorted(slices.Values(p.Nodes)) {
			if !taken[name] && !s.HasAll(site.KindNode) {
				taken[name] = true
				names = append(names, name)
			}
		}
		hasUnseen := len(names) > 0 || len(seenCounts[p]) == 0
		if gpus := p.GPUs.Only(); gpus > 0 {
			if hasUnseen {
				groups = append(groups, poolGroup(p, gpus, names))
			}
			continue
		}
		// Only a Node shows which of the counts a named node has, so these groups have no names.
		for _, gpus := range p.GPUs {
			if (hasUnseen || len(p.Selector) > 0) && !slices.Contains(seenCounts[p], gpus) {
				groups = append(groups, poolGroup(p, gpus, nil))
			}
		}
	}
	return groups
}

func poolGroup(p *site.Pool, gpus int, names []string) *site.Group {
	g := &site.Group{Names: names, Pool: p, Hardware: poolHardware(p, gpus), Labels: map[string]string{}, Taints: p.Taints}
	maps.Copy(g.Labels, p.Selector)
	maps.Copy(g.Labels, p.Labels)
	return g
}

// selectedLabels returns the labels that the Site's DaemonSets select on, and those that allocation.Predict reads.
func selectedLabels(s *site.Site) map[string]bool {
	keys := slices.Concat(site.DiscoveryLabels(), []string{site.LabelOSID, site.LabelOSVersion}, cloud.ReadLabels())
	daemons := slices.Concat(s.Installers, s.Discovery)
	for _, p := range s.Plugins {
		daemons = append(daemons, p.Daemon)
	}
	if s.DRA != nil {
		daemons = append(daemons, s.DRA.Daemon)
	}
	if s.Operator != nil {
		for _, r := range s.Operator.Driver.Resources {
			daemons = append(daemons, r.Daemon)
		}
	}
	for _, d := range daemons {
		keys = append(keys, d.Keys()...)
	}
	selected := map[string]bool{}
	for _, key := range keys {
		selected[key] = true
	}
	return selected
}

func copyRelevantLabels(labels map[string]string, n *site.Node, selected map[string]bool) {
	for key, value := range n.Labels {
		name, isNVIDIA := strings.CutPrefix(key, "nvidia.com/")
		ignored := name == "gfd.timestamp" || name == "gpu.clique" || name == "gpu.machine"
		if selected[key] || strings.HasPrefix(key, "gpufleet.dev/") || isNVIDIA && !ignored || allocation.NamesGPUOrDriver(key) {
			labels[key] = value
		}
	}
	if selected[site.NameLabel] {
		labels[site.NameLabel] = n.Name
	}
}

// A shape is a map key that is equal for identical nodes. It has only a hash of the labels, so they must still be
// compared. It must cover everything that rules read from a Group's Seen node, which represents all nodes in the group.
type shape struct {
	text, distribution string
	// current is the node's group in the observed cluster. It separates nodes that become identical only in their pool.
	current             *site.Group
	hasGPU, hasReported bool
	// labels is a sum of hashes, since sorting them would take longer than all the rest of grouping.
	labels uint64
}

var labelSeed = maphash.MakeSeed()

func shapeOf(g, current *site.Group) shape {
	s := shape{current: current, distribution: distribution.Key(g.Seen), hasGPU: g.Seen.HasGPU(), hasReported: len(g.Seen.Status.Allocatable) > 0}
	var taints []string
	for _, t := range g.Taints {
		taints = append(taints, t.ToString())
	}
	slices.Sort(taints)
	hw := g.Hardware
	info := g.Seen.Status.NodeInfo
	// fmt prints maps in the order of their keys.
	s.text = fmt.Sprintf("%p %q %v %p %q %d %t %q %q %q %q", g.Pool, taints, g.Advertised,
		hw.Model, hw.Product.Name, hw.GPUs, hw.GeometryKnown, hw.Geometry, info.OSImage, info.KubeletVersion, info.ContainerRuntimeVersion)
	for key, value := range g.Labels {
		s.labels += maphash.Comparable(labelSeed, [2]string{key, value})
	}
	return s
}
