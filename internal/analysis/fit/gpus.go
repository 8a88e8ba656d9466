package fit

import (
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// gpus are the devices of one node.
type gpus struct {
	// none is set on a node that has no GPU at all.
	none   bool
	plugin []allocation.Device
	// oneReplica is whether the plugin limits a container to one replica of a device.
	oneReplica site.Truth
	// dra is nil on a node without the DRA driver. It is lazy, because matching real devices to DeviceClasses is costly.
	dra func() []device
	// slices are the node's ResourceSlices, if they match what it will publish.
	slices []*resourcev1.ResourceSlice
	// inUse is nil if the devices are taken to be free and healthy.
	inUse *inUse
	// domains is whether the node also publishes the devices of ComputeDomains.
	domains site.Truth

	// pluginUnknown and draUnknown are set if the input does not show what that advertiser will offer.
	pluginUnknown, draUnknown bool
	// most is an upper bound on nvidia.com/gpu when pluginUnknown is set, or 0 for no bound.
	most int64
	// classesUnknown is set on a DRA node if the input may lack some DeviceClass.
	classesUnknown bool
	// complete is set if the node has no GPU resources other than those listed.
	complete bool
	// today is what the node advertises now, if that differs from the prediction. A pod may fit either.
	today *gpus
}

// anyGPUs returns the devices of a node about which nothing is known.
func anyGPUs() *gpus { return &gpus{pluginUnknown: true, draUnknown: true, classesUnknown: true} }

// gpusOf returns the devices of one node of the group n. seen may be nil.
func (c *catalog) gpusOf(n *allocation.Node, seen *site.Node) *gpus {
	serving := n.Serving() || unhealthyResources(seen) != ""
	if serving && !n.Predicted && c.staysAsItIs(n) {
		return c.advertised(n, seen)
	}
	g := &gpus{oneReplica: oneReplica(n), complete: seen == nil && n.Pool != nil && n.Advertiser != site.External}
	g.domains = allocation.PublishesDomains(c.Site, n)
	mayUseDRA := n.Advertises(site.DRA) == site.Yes || n.Advertises(site.DRA) == site.Unknown && len(n.Advertised.Plugin) == 0
	g.classesUnknown = mayUseDRA && c.Fleet == nil && !c.HasAll(site.KindDeviceClass)
	if !n.Predicted {
		g.pluginUnknown = n.Advertises(site.DevicePlugin).Or(n.Advertises(site.External)) != site.No
		g.draUnknown = mayUseDRA
	}
	expected := n.Expected()
	sameDRA := maps.Equal(expected.DRA, n.Advertised.DRA)
	switch {
	case n.Advertiser != site.DRA:
		g.plugin = n.Devices
	case sameDRA && seen != nil && len(seen.ResourceSlices) > 0:
		c.useSlices(g, seen.ResourceSlices)
	default:
		g.dra = sync.OnceValue(func() []device { return predictedDevices(n.Devices, c.Site) })
	}
	if c.Unchanged && serving && (unhealthyResources(seen) != "" || !maps.Equal(expected.Plugin, n.Advertised.Plugin) || !sameDRA) {
		g.today = c.advertised(n, seen)
	}
	return g
}

// staysAsItIs reports whether nothing in the input affects the node's advertiser.
func (c *catalog) staysAsItIs(n *allocation.Node) bool {
	return c.Unchanged || n.Advertiser == site.External || n.Advertiser == site.DevicePlugin && n.Plugin() == nil && c.Operator == nil
}

// advertised returns the devices that a node advertises today, healthy or not.
func (c *catalog) advertised(n *allocation.Node, seen *site.Node) *gpus {
	g := &gpus{oneReplica: oneReplica(n)}
	g.domains = allocation.PublishesDomains(c.Site, n)
	counts := n.Advertised.Plugin
	if seen != nil {
		counts = site.PluginResources(&corev1.Node{Status: corev1.NodeStatus{Allocatable: whenHealthy(&seen.Status)}})
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		d := allocation.Device{Count: counts[name], Replicas: 1, Resources: []string{name}}
		if strategy := sharingLabel(n, name); strategy != "none" {
			d.Sharing = site.SharingStrategy(strategy)
		}
		if n.Advertiser == site.External && n.Sharing != nil {
			d.Sharing = n.Sharing.Strategy
		}
		g.plugin = append(g.plugin, d)
	}
	if len(n.Advertised.DRA) > 0 {
		c.useSlices(g, seen.ResourceSlices)
		g.classesUnknown = c.Fleet == nil && !c.HasAll(site.KindDeviceClass)
	}
	return g
}

// unhealthyResources lists the plugin resources that have unhealthy devices, with their capacities. seen may be nil.
func unhealthyResources(seen *site.Node) string {
	if seen == nil {
		return ""
	}
	var resources []string
	for name, capacity := range seen.Status.Capacity {
		if site.IsPluginResource(string(name)) && capacity.Cmp(seen.Status.Allocatable[name]) > 0 {
			resources = append(resources, " "+string(name)+"="+capacity.String())
		}
	}
	slices.Sort(resources)
	return strings.Join(resources, "")
}

func oneReplica(n *allocation.Node) site.Truth {
	if n.Sharing == nil && n.Config == nil || n.Config != nil && n.Config.Opaque {
		return site.Unknown
	}
	return site.TruthOf(n.Sharing != nil && n.Sharing.FailRequestsGreaterThanOne)
}

func (c *catalog) useSlices(g *gpus, published []*resourcev1.ResourceSlice) {
	g.slices = newest(published)
	g.dra = sync.OnceValue(func() []device { return realDevices(g.slices, c.DeviceClasses) })
}

func (g *gpus) devices() []device {
	if g.dra == nil {
		return nil
	}
	return g.dra()
}
