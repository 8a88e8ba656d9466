package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Kind is a group of nodes with the same pool, GPUs and devices.
type Kind struct {
	NodeLayout
	// Names is empty for a pool that has no nodes yet.
	Names []string
	// Absent takes the place of Names where that is empty.
	Absent string
	// ByUse divides the nodes into those that have the same devices taken, the most common first. It has at least one entry.
	ByUse []Kind
}

// Kinds groups the cluster's identical nodes, whatever their use. The empty pools come last.
func (c ClusterLayout) Kinds() []Kind {
	var kinds []Kind
	for _, group := range GroupBy(c.Nodes, func(n NodeLayout) string { return n.withoutUse().Look() }) {
		kind := kindOf(group)
		kind.NodeLayout = kind.withoutUse()
		for _, alike := range GroupBy(group, NodeLayout.Look) {
			kind.ByUse = append(kind.ByUse, kindOf(alike))
		}
		slices.SortStableFunc(kind.ByUse, func(a, b Kind) int { return cmp.Compare(len(b.Names), len(a.Names)) })
		kinds = append(kinds, kind)
	}
	for _, pool := range c.EmptyPools {
		kind := Kind{NodeLayout: pool, Absent: "no nodes yet"}
		if pool.Pool != "" && slices.ContainsFunc(c.Nodes, func(n NodeLayout) bool { return n.Pool == pool.Pool }) {
			kind.Absent = "no node of this size yet"
		}
		kind.ByUse = []Kind{kind}
		kinds = append(kinds, kind)
	}
	return kinds
}

func kindOf(nodes []NodeLayout) Kind {
	kind := Kind{NodeLayout: nodes[0]}
	for _, n := range nodes {
		kind.Names = append(kind.Names, n.Name)
	}
	return kind
}

// GPUs counts the GPUs of all nodes.
func (c ClusterLayout) GPUs() (count int) {
	for _, n := range c.Nodes {
		count += len(n.GPUs)
	}
	return count
}

// Totals is like Capacity, but also counts the devices that can be requested only by a ResourceClaim.
func (c ClusterLayout) Totals() map[string]int {
	totals := map[string]int{}
	for _, n := range c.Nodes {
		for _, d := range n.Devices {
			for _, name := range n.TotalledAs(d) {
				totals[name] += d.Count
			}
		}
	}
	return totals
}

// TotalledAs returns the keys of Totals under which one of the node's devices counts.
func (n NodeLayout) TotalledAs(d DeviceLayout) []string {
	if len(d.Resources) > 0 {
		return d.Resources
	}
	return []string{cmp.Or(d.Class, strings.TrimSpace(n.Model+" "+d.Profile)) + " (by claim only)"}
}

// Look returns a key that is equal for nodes that are drawn the same.
func (n NodeLayout) Look() string {
	return fmt.Sprintf("%q %s %q %t %v %v %q", n.Pool, n.Advertiser, n.Model, n.Predicted, n.GPUs, n.Devices, n.Closed)
}

var advertisers = map[site.Advertiser]string{
	site.DevicePlugin: "device plugin", site.DRA: "DRA", site.External: "the platform's plugin", site.NoAdvertiser: "no advertiser",
}

// Caption names the GPUs and their advertiser: "2 × l40, device plugin".
func (n NodeLayout) Caption() string {
	hardware := cmp.Or(n.Model, "unknown model")
	if len(n.GPUs) > 0 {
		hardware = fmt.Sprintf("%d × %s", len(n.GPUs), hardware)
	}
	switch {
	case n.Closed != "":
		return hardware + ", " + advertisers[n.Advertiser] + "; " + n.Closed
	case n.Template == nil:
		return hardware + ", " + advertisers[n.Advertiser]
	case n.Undecided() && n.Advertiser == site.NoAdvertiser:
		return hardware + "; from " + n.Template.String()
	}
	return hardware + ", " + advertisers[n.Advertiser] + "; from " + n.Template.String()
}

// Name returns the resource names by which a pod requests the device, or a description if it needs a ResourceClaim.
func (d DeviceLayout) Name() string {
	return cmp.Or(strings.Join(d.Resources, " or "), cmp.Or(d.Profile, "whole GPU")+", by claim only")
}

// A Run is a range of neighbouring GPUs with the same geometry and use.
type Run struct {
	GPULayout
	First, Last int
}

// Runs groups the node's neighbouring GPUs by geometry.
func (n NodeLayout) Runs() []Run {
	var runs []Run
	for i, g := range n.GPUs {
		if i > 0 && g.Mode == n.GPUs[i-1].Mode && g.Use == n.GPUs[i-1].Use && slices.Equal(g.MIGDevices, n.GPUs[i-1].MIGDevices) {
			runs[len(runs)-1].Last = i
		} else {
			runs = append(runs, Run{g, i, i})
		}
	}
	return runs
}

// A Place is a range of a GPU's memory slices.
type Place struct {
	Start, Size int
	// Devices is empty if the range is unused. It has several entries if a GPU instance
	// is divided into compute instances.
	Devices []MIGDeviceLayout
}

// Places divides all of a partitioned GPU's memory into ranges, used or not. It
// returns nil if the placements of the MIG devices are unknown.
func (c GPULayout) Places(model *gpu.Model) []Place {
	if model == nil || len(c.MIGDevices) == 0 || c.MIGDevices[0].Size == 0 {
		return nil
	}
	var places []Place
	used := 0
	for i, s := range c.MIGDevices {
		if i > 0 && c.MIGDevices[i-1].Start == s.Start {
			last := &places[len(places)-1]
			last.Devices = append(last.Devices, s)
			continue
		}
		if s.Start > used {
			places = append(places, Place{Start: used, Size: s.Start - used})
		}
		places = append(places, Place{s.Start, s.Size, []MIGDeviceLayout{s}})
		used = s.Start + s.Size
	}
	if used < model.MemorySlices {
		places = append(places, Place{Start: used, Size: model.MemorySlices - used})
	}
	return places
}

// GroupBy groups items by key, in the order in which each key first appears.
func GroupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, has := index[k]; !has {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}
