// Package allocation predicts what NVIDIA's components will do with a Site:
// for each node, who installs the driver, who advertises the GPUs, how the
// GPUs are partitioned and shared, and under which names they are advertised.
package allocation

import (
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An Allocation is the state that a Site reaches once NVIDIA's components have done their work.
type Allocation struct {
	Site *site.Site
	// Nodes has one entry for each of the Site's groups.
	Nodes  []*Node
	byName map[string]*Node
}

// Node is the prediction for each node of a group.
type Node struct {
	*site.Group

	// Managed is whether the operator treats the node as a GPU node.
	Managed site.Truth
	Driver  Driver

	// Candidates are the components that advertise the node's GPUs, or may.
	Candidates []Candidate
	// Advertiser is the first Candidate that certainly runs. More than one is an error in the Site.
	Advertiser site.Advertiser

	// MIGConfig names the MIG config that the MIG manager applies, and is "" if it leaves the GPUs as they are.
	MIGConfig string
	GPUs      []GPU

	// Config is the file that the device plugin runs with, or nil, and Strategy
	// its MIG strategy.
	Config   *site.PluginConfig
	Strategy site.Fact[string]
	// Sharing is the block of Config as the plugin's release acts on it, or nil.
	Sharing *site.Sharing

	// Devices are what the advertiser will advertise, sorted by profile. If the input does not decide
	// that, Predicted is false and Devices are what the node advertises today.
	Devices   []Device
	Predicted bool

	// Obstacles are what stops the MIG manager or the plugin on this node.
	Obstacles []Obstacle
}

// Driver says who installs a node's driver.
type Driver struct {
	ByOperator site.Truth
	// ByHost is whether the image, the platform or an installer does, and Why is the evidence.
	ByHost site.Truth
	Why    diag.Note
}

// A Candidate is one component that would advertise a node's GPUs.
type Candidate struct {
	Advertiser site.Advertiser
	// Runs is Yes or Unknown.
	Runs site.Truth
	// Why is the setting that makes the component run. It has no message for a component
	// that the input does not mention.
	Why diag.Note
	// Plugin is nil for the DRA driver and for a plugin that is part of the host.
	Plugin *site.Plugin
}

// A GPU is the predicted partitioning of one physical GPU.
type GPU struct {
	// Known is false if the input does not show how the GPU is partitioned.
	Known bool
	// Geometry is nil for a whole GPU.
	Geometry gpu.Geometry
	// Instances are the placements of the geometry's MIG devices. A model that is not in the catalogue has none.
	Instances []gpu.Instance
}

// A Device is all of a node's devices of one kind.
type Device struct {
	// Profile is "" for whole GPUs.
	Profile string
	// Count is the number of GPUs or MIG devices. Each is advertised Replicas times.
	Count, Replicas int
	Sharing         site.SharingStrategy
	// Resources are the names by which a pod can request the devices. A device plugin gives one
	// name, and DeviceClasses give zero or more.
	Resources []string
	// DeviceClasses names the classes that select the devices on a DRA node.
	DeviceClasses []string
	// Class is the fleet's class for the devices, if there is a fleet.
	Class string

	kind deviceKind
}

// Units returns how many of the device the node advertises, counting each replica.
func (d Device) Units() int { return d.Count * d.Replicas }

// Predict returns the Allocation of s.
func Predict(s *site.Site) *Allocation {
	a := &Allocation{Site: s, byName: map[string]*Node{}}
	classes := newClassMatcher(s.DeviceClasses)
	for _, g := range s.Groups {
		n := predictGroup(s, g, classes)
		a.Nodes = append(a.Nodes, n)
		for _, name := range g.Names {
			a.byName[name] = n
		}
	}
	return a
}

func predictGroup(s *site.Site, g *site.Group, classes *classMatcher) *Node {
	n := &Node{Group: g}
	n.Managed = n.managed(s)
	n.Driver = n.driver(s)
	n.Candidates = n.candidates(s)
	n.Advertiser = n.advertiser()
	n.partition(s)
	n.predictDevices(s, classes)
	n.GPUs = n.GPUs[:g.Hardware.GPUs]
	return n
}

// Node returns the prediction for the named node, or nil if the node has no GPU.
func (a *Allocation) Node(name string) *Node { return a.byName[name] }

// Capacity totals each resource over the nodes that exist.
func (a *Allocation) Capacity() map[string]int {
	total := map[string]int{}
	for _, n := range a.Nodes {
		for name, count := range n.Resources() {
			if len(n.Names) > 0 {
				total[name] += count * len(n.Names)
			}
		}
	}
	return total
}

// Resources returns what a pod can ask of one node, by extended resource name.
func (n *Node) Resources() map[string]int {
	resources := map[string]int{}
	for _, d := range n.Devices {
		for _, name := range d.Resources {
			resources[name] += d.Units()
		}
	}
	return resources
}

// Expected returns what each node of the group will advertise, in the form of Group.Advertised.
func (n *Node) Expected() site.Advertised {
	expected := site.Advertised{Plugin: map[string]int{}, DRA: map[string]int{}}
	if n.Advertiser != site.DRA {
		expected.Plugin = n.Resources()
		return expected
	}
	for _, d := range n.Devices {
		expected.DRA[d.Profile] += d.Count
	}
	return expected
}
