// Package allocation predicts what NVIDIA's components will do with a Site:
// for each node, who installs the driver, who advertises the GPUs, how the
// GPUs are cut and shared, and under which names they are published.
package allocation

import (
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An Allocation is the state in which a Site comes to rest.
type Allocation struct {
	Site *site.Site
	// Nodes has one entry for each of the Site's groups.
	Nodes  []*Node
	byName map[string]*Node
}

// Node is the prediction for each node of a group.
type Node struct {
	*site.Group

	// Managed is whether the operator takes it for a GPU node.
	Managed site.Truth
	Driver  Driver

	// Candidates are the components that advertise its GPUs, or may.
	Candidates []Candidate
	// Advertiser is the first that does for certain. With several, the Site is at fault.
	Advertiser site.Advertiser

	// MIGConfig is the key that the MIG manager applies, or "" where it leaves the GPUs as they are.
	MIGConfig string
	GPUs      []GPU

	// Config is the file that the device plugin runs with, or nil, and Strategy
	// its MIG strategy.
	Config   *site.PluginConfig
	Strategy site.Fact[string]

	// Devices are what the advertiser publishes, sorted by profile. Where the
	// input does not decide that, Predicted is false and they are what the node
	// publishes today.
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
	// Why is the setting that makes it run. It has no message for a component
	// that the input does not mention.
	Why diag.Note
	// Plugin is nil for the DRA driver and for a plugin that is part of the host.
	Plugin *site.Plugin
}

// A GPU is one GPU.
type GPU struct {
	// Known is false where the input does not show how it is cut.
	Known bool
	// Geometry is nil for a whole GPU.
	Geometry gpu.Geometry
	// Instances are the geometry's places. There are none on a GPU outside the catalogue.
	Instances []gpu.Instance
}

// A Device is all of a node's devices of one kind.
type Device struct {
	// Profile is "" for whole GPUs.
	Profile string
	// Count is the number of GPUs or slices, each published Replicas times.
	Count, Replicas int
	Sharing         site.SharingStrategy
	// Resources are the names by which a pod can ask for them: one from a
	// plugin, and any number, none included, through DeviceClasses.
	Resources []string
	// DeviceClasses are those that select them, on a DRA node.
	DeviceClasses []string
	// Class is the fleet's class for them, if there is a fleet.
	Class string

	kind deviceKind
}

// Units returns how many of the device the node publishes.
func (d Device) Units() int { return d.Count * d.Replicas }

// Predict returns the Allocation of s.
func Predict(s *site.Site) *Allocation {
	a := &Allocation{Site: s, byName: map[string]*Node{}}
	classes := newClassMatcher(s.DeviceClasses)
	for _, g := range s.Groups {
		n := &Node{Group: g}
		n.Managed = n.managed(s)
		n.Driver = n.driver(s)
		n.Candidates = n.candidates(s)
		n.Advertiser = n.advertiser()
		n.partition(s)
		n.publish(s, classes)
		n.GPUs = n.GPUs[:g.Hardware.GPUs]
		a.Nodes = append(a.Nodes, n)
		for _, name := range g.Names {
			a.byName[name] = n
		}
	}
	return a
}

// Node returns the prediction for the node of that name, or nil where it has no GPU.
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

// Expected returns what each node will publish, in the form of Group.Published.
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
