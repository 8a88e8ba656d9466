package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Layout is what show reports: the GPUs and devices of every node. Its JSON form is
// part of the command line's contract.
type Layout struct {
	Clusters []ClusterLayout `json:"clusters"`
}

// A ClusterLayout is one cluster's GPU nodes.
type ClusterLayout struct {
	Name     string         `json:"name"`
	Capacity map[string]int `json:"capacity"`
	Nodes    []NodeLayout   `json:"nodes"`
	// EmptyPools has a nameless example node for each pool, size of a pool, or kind of node of a template, that has no nodes yet.
	EmptyPools []NodeLayout `json:"emptyPools"`
	// Summary is nil unless the input lists the cluster's pods.
	*capacity.Summary
}

// A NodeLayout is one node's GPUs, and the devices that are advertised for them.
type NodeLayout struct {
	Name       string          `json:"name"`
	Pool       string          `json:"pool"`
	Advertiser site.Advertiser `json:"advertiser"`
	// Template is set on an example of the nodes that a NodePool or a node group would create.
	Template *TemplateLayout `json:"template,omitempty"`
	Model    string          `json:"model"`
	// Hardware is nil for a GPU that neither the catalogue nor the fleet describes.
	Hardware *gpu.Model `json:"-"`
	// Predicted is false if the input does not determine the devices. Devices then lists what the node advertises now.
	Predicted bool              `json:"predicted"`
	GPUs      []GPULayout       `json:"cards"`
	Devices   []DeviceLayout    `json:"devices"`
	Resources map[string]int    `json:"resources"`
	Labels    map[string]string `json:"labels"`
	Usage     []capacity.Total  `json:"usage,omitempty"`
	Holders   []capacity.Holder `json:"holders,omitempty"`
	// Closed says why the node takes no new pod for the time being. Like Usage, it is set only with pods.
	Closed string `json:"closed,omitempty"`
}

// A GPULayout is one GPU.
type GPULayout struct {
	// Mode is "whole", "mig" or "unknown".
	Mode       string            `json:"mode"`
	MIGDevices []MIGDeviceLayout `json:"slices,omitempty"`
	// Use is that of a whole GPU.
	Use Use `json:"use,omitzero"`
}

// A MIGDeviceLayout is a MIG device at one of its valid placements. The driver may choose another.
type MIGDeviceLayout struct {
	Profile string `json:"profile"`
	// Start and Size count the GPU's memory slices. Size is 0 on a GPU outside the catalogue.
	Start int `json:"start"`
	Size  int `json:"size"`
	Use   Use `json:"use,omitzero"`
}

// A DeviceLayout is a node's devices of one kind.
type DeviceLayout struct {
	Class   string               `json:"class,omitempty"`
	Profile string               `json:"profile,omitempty"`
	Sharing site.SharingStrategy `json:"sharing,omitempty"`
	// Count is how many the node advertises: Replicas for each GPU or MIG device.
	Count     int      `json:"count"`
	Replicas  int      `json:"replicas"`
	Resources []string `json:"resources"`
	// DeviceClasses select a DRA device that is in no class of a fleet.
	DeviceClasses []string `json:"deviceClasses,omitempty"`
	Use           Use      `json:"use,omitzero"`
}

// NewLayout returns a Layout with one cluster for each Allocation.
func NewLayout(allocations ...*allocation.Allocation) Layout {
	layout := Layout{Clusters: []ClusterLayout{}}
	for _, a := range allocations {
		c := ClusterLayout{Name: a.Site.Name, Capacity: a.Capacity(), Nodes: []NodeLayout{}, EmptyPools: []NodeLayout{}}
		for _, n := range a.Nodes {
			node := nodeLayout(a, n)
			if len(n.Names) == 0 && n.Pool != nil {
				c.EmptyPools = append(c.EmptyPools, node)
			}
			for _, name := range n.Names {
				node.Name = name
				c.Nodes = append(c.Nodes, node)
			}
		}
		c.addTemplates(a)
		slices.SortFunc(c.Nodes, func(a, b NodeLayout) int { return cmp.Compare(a.Name, b.Name) })
		layout.Clusters = append(layout.Clusters, c)
	}
	return layout
}

func nodeLayout(a *allocation.Allocation, n *allocation.Node) NodeLayout {
	node := NodeLayout{
		Advertiser: n.Advertiser, Model: strings.TrimSuffix(n.Hardware.Reported, "-SHARED"), Hardware: n.Hardware.Model, Predicted: n.Predicted,
		GPUs: []GPULayout{}, Devices: []DeviceLayout{}, Resources: n.Resources(), Labels: a.AllocationLabels(n),
	}
	if n.Pool != nil {
		node.Pool = n.Pool.Name
	} else {
		node.Pool = n.Labels[site.LabelPool]
	}
	if n.Hardware.Model != nil {
		node.Model = n.Hardware.Model.ID
	}
	for _, g := range n.GPUs {
		node.GPUs = append(node.GPUs, gpuLayout(g))
	}
	for _, d := range n.Devices {
		node.Devices = append(node.Devices, DeviceLayout{
			Class: d.Class, Profile: d.Profile, Sharing: d.Sharing, Count: d.Units(), Replicas: d.Replicas, Resources: append([]string{}, d.Resources...),
			DeviceClasses: deviceClassesOf(a.Site, n, d),
		})
	}
	return node
}

func deviceClassesOf(s *site.Site, n *allocation.Node, d allocation.Device) []string {
	if n.Advertiser != site.DRA || d.Class != "" {
		return nil
	}
	var names []string
	for _, class := range s.DeviceClasses {
		if d.Selectable(s.DRA).Select(class.Selectors).Matches == site.Yes {
			names = append(names, class.Name)
		}
	}
	return names
}

func gpuLayout(g allocation.GPU) GPULayout {
	switch {
	case !g.Known:
		return GPULayout{Mode: "unknown"}
	case g.Geometry == nil:
		return GPULayout{Mode: "whole"}
	}
	layout := GPULayout{Mode: "mig"}
	placed := g.Instances
	if len(placed) == 0 {
		const mostInstances = 8
		for _, profile := range slices.Sorted(maps.Keys(g.Geometry)) {
			for range min(g.Geometry[profile], mostInstances) {
				placed = append(placed, gpu.Instance{Profile: gpu.Profile{Name: profile}})
			}
		}
	}
	for _, s := range placed {
		layout.MIGDevices = append(layout.MIGDevices, MIGDeviceLayout{Profile: s.Profile.Name, Start: s.Start, Size: s.Profile.MemorySlices})
	}
	return layout
}
