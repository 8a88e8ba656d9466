package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Supply is the GPUs of some identical nodes.
type Supply struct {
	// Nodes are those that exist. Grows is set if more can be created.
	Nodes []string
	Grows bool
	// Certain is set if they are known to have the labels that were asked for.
	Certain bool
	Taints  []corev1.Taint
	// Resources and Classes count the devices of one node by resource name and by DeviceClass. They may lack some unless Complete is set.
	Resources, Classes map[string]int64
	Complete           bool
}

// Supplies returns the GPUs of the nodes that have those labels, or may.
func (c *Cluster) Supplies(labels map[string]string) []Supply {
	p := (&demand{Selector: labels}).placement()
	var supplies []Supply
	for _, cell := range c.view(p.Keys()).candidates(p) {
		selects := p.Selects(cell.label)
		g := cell.gpus
		if selects == site.No || g.none {
			continue
		}
		s := Supply{
			Nodes: slices.DeleteFunc(slices.Clone(cell.names), func(name string) bool { return name == "" }), Grows: cell.nodes < len(cell.names),
			Certain: selects == site.Yes, Taints: cell.taints, Complete: !g.pluginUnknown && !g.draUnknown && !g.classesUnknown,
		}
		s.Resources, s.Classes = g.counts()
		if g.today != nil {
			resources, classes := g.today.counts()
			maps.Copy(s.Resources, resources)
			maps.Copy(s.Classes, classes)
		}
		supplies = append(supplies, s)
	}
	return supplies
}

// counts returns how many devices a node has of each resource, and of each DeviceClass.
func (g *gpus) counts() (resources, classes map[string]int64) {
	resources = map[string]int64{}
	classes = map[string]int64{}
	for _, d := range g.plugin {
		for _, name := range d.Resources {
			if units, _ := g.units(name); units > 0 {
				resources[name] = units
			}
		}
	}
	for _, d := range g.devices() {
		for class, selects := range d.classes {
			if selects == site.No {
				continue
			}
			classes[class] += int64(d.count)
			if name := d.resources[class]; name != "" {
				resources[name] += int64(d.count)
			}
		}
	}
	return resources, classes
}

// IsGPUResource reports whether NVIDIA's plugin or one of its DeviceClasses can serve a resource, or the name is meant to be such a one.
func (c *Cluster) IsGPUResource(name string) bool {
	r := request{Name: name}
	return site.IsPluginResource(name) || slices.ContainsFunc(c.catalog.classesOf(name), c.IsGPUClass) || c.catalog.unoffered(r)
}

// IsGPUClass reports whether the input decides which nodes have devices of a DeviceClass.
func (c *Cluster) IsGPUClass(class string) bool { return !c.catalog.undecided(class) }

// AddsTolerations reports whether a pod gets a toleration for the taint that is named after a resource which it requests.
func (c *Cluster) AddsTolerations() bool { return c.catalog.addsTolerations }
