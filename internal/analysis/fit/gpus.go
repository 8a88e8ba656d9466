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
	// oneReplica is whether the plugin refuses a container more than one share of a device.
	oneReplica site.Truth
	// dra is nil on a node without the DRA driver. Telling the classes of real devices is costly, so it waits for a pod that asks.
	dra func() []device
	// slices are the node's own, where they are what it will publish.
	slices []*resourcev1.ResourceSlice

	// pluginOpen and draOpen are set where the input does not decide what that advertiser publishes.
	pluginOpen, draOpen bool
	// most bounds the nvidia.com/gpu of an open plugin, unless it is 0.
	most int64
	// classesOpen is set on a DRA node where the input may lack some DeviceClass.
	classesOpen bool
	// complete is set where the node has no GPU resource but those listed.
	complete bool
	// today is what the node publishes where that is not what was predicted. Either will do.
	today *gpus
}

// anyGPUs are those of a node of which nothing is known.
func anyGPUs() *gpus { return &gpus{pluginOpen: true, draOpen: true, classesOpen: true} }

// gpusOf returns those of one node of the group. seen may be nil.
func (c *catalog) gpusOf(n *allocation.Node, seen *site.Node) *gpus {
	serving := n.Serving() || ailing(seen) != ""
	if serving && !n.Predicted && c.staysAsItIs(n) {
		return c.published(n, seen)
	}
	g := &gpus{oneReplica: oneReplica(n), complete: seen == nil && n.Pool != nil && n.Advertiser != site.External}
	mayUseDRA := n.Advertises(site.DRA) == site.Yes || n.Advertises(site.DRA) == site.Unknown && len(n.Advertised.Plugin) == 0
	g.classesOpen = mayUseDRA && c.Fleet == nil && !c.HasAll(site.KindDeviceClass)
	if !n.Predicted {
		g.pluginOpen = n.Advertises(site.DevicePlugin).Or(n.Advertises(site.External)) != site.No
		g.draOpen = mayUseDRA
	}
	expected := n.Expected()
	switch same := maps.Equal(expected.DRA, n.Advertised.DRA); {
	case n.Advertiser != site.DRA:
		g.plugin = n.Devices
	case same && seen != nil && len(seen.Slices) > 0:
		c.useSlices(g, seen.Slices)
	default:
		g.dra = sync.OnceValue(func() []device { return predictedDevices(n.Devices, c.DeviceClasses) })
	}
	if c.AsFound && serving && (ailing(seen) != "" || !maps.Equal(expected.Plugin, n.Advertised.Plugin) || !maps.Equal(expected.DRA, n.Advertised.DRA)) {
		g.today = c.published(n, seen)
	}
	return g
}

// staysAsItIs reports whether nothing in the input reaches the node's advertiser.
func (c *catalog) staysAsItIs(n *allocation.Node) bool {
	return c.AsFound || n.Advertiser == site.External || n.Advertiser == site.DevicePlugin && n.Plugin() == nil && c.Operator == nil
}

// published returns what a node advertises today, healthy or not.
func (c *catalog) published(n *allocation.Node, seen *site.Node) *gpus {
	g := &gpus{oneReplica: oneReplica(n)}
	counts := n.Advertised.Plugin
	if seen != nil {
		counts = site.PluginResources(&corev1.Node{Status: corev1.NodeStatus{Allocatable: whenHealthy(&seen.Status)}})
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		d := allocation.Device{Count: counts[name], Replicas: 1, Resources: []string{name}}
		if strategy := sharingLabel(n, name); strategy != "none" {
			d.Sharing = site.SharingStrategy(strategy)
		}
		g.plugin = append(g.plugin, d)
	}
	if len(n.Advertised.DRA) > 0 {
		c.useSlices(g, seen.Slices)
		g.classesOpen = c.Fleet == nil && !c.HasAll(site.KindDeviceClass)
	}
	return g
}

// ailing lists the plugin's resources of which some devices are unhealthy, with their full counts. seen may be nil.
func ailing(seen *site.Node) string {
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
	if n.Config == nil || n.Config.Opaque {
		return site.Unknown
	}
	return site.TruthOf(n.Config.Sharing != nil && n.Config.Sharing.FailsOnMore)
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
