package fleet

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// anyLayer reports whether a layer of this cluster, or of another of its fleet, passes a test.
func (c *Cluster) anyLayer(test func(layer *values.Value) bool) bool {
	return slices.ContainsFunc(c.Layers, test) || c.fleetLayers != nil && slices.ContainsFunc(c.fleetLayers(), test)
}

// FleetHasChartsAt reports whether any cluster of the fleet may take a chart from a URL, or from below it.
func (c *Cluster) FleetHasChartsAt(address string) bool {
	return c.anyLayer(func(layer *values.Value) bool {
		return slices.ContainsFunc(layer.Get("gpu", "components").Fields(), func(f values.Field) bool {
			upstream, _ := nvidia.For(ChartOf(f.Key), f.Value.Get("version").Text())
			isPublic := upstream != nil && isWithin(upstream.Repository, address)
			return isPublic || isWithin(f.Value.Get("repository").Text(), address) || isWithin(f.Value.Get("derived", "repository").Text(), address)
		})
	})
}

// FleetUsesHost reports whether a pool of any cluster of the fleet names a host.
func (c *Cluster) FleetUsesHost(name string) bool {
	return c.anyLayer(func(layer *values.Value) bool {
		return slices.ContainsFunc(layer.Get("gpu", "pools").Fields(), func(f values.Field) bool { return f.Value.Get("host").Text() == name })
	})
}
