package fleet

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Pool is a valid PoolSpec with its defaults filled in.
type Pool struct {
	Name string
	PoolSpec
	Hardware *gpu.Model
	// Partitions gives, by GPU index, the entry of MIG that partitions the GPU, or nil for a whole GPU. It is for
	// the largest node. A smaller one has its first entries, since mig-parted only looks at the GPUs that exist.
	Partitions []*Partition
	// Platform is what a pool with an external advertiser says under mig and sharing. MIG, Partitions
	// and Sharing are then empty, so that nothing is derived from them.
	Platform site.PlatformGPUs
	// Devices are the devices that the largest node should advertise, sorted by MIG profile. A smaller one has no other kind.
	Devices []Device
}

// A Device is a pool's devices of one kind.
type Device struct {
	Profile string
	Sharing site.SharingStrategy
	// Units is how many of these devices one node advertises, counting each replica.
	Units int
	// PluginName is the resource name that the device plugin will advertise, or "" in a DRA pool.
	PluginName string
}

func (d Device) String() string {
	text := d.Profile + " MIG devices"
	if d.Profile == "" {
		text = "whole GPUs"
	}
	if d.Sharing != "" {
		text += " shared by " + string(d.Sharing)
	}
	return text
}

// Renames reports whether the replicas are advertised under their own resource name, which ends in .shared.
func (s *Sharing) Renames() bool { return s.Rename == nil || *s.Rename }

// Products returns the names by which the driver may report the pool's GPUs.
func (p *Pool) Products() []string {
	names := p.Hardware.ProductNames()
	if p.Product != "" && !slices.Contains(names, p.Product) {
		names = append(slices.Clip(names), p.Product)
	}
	return names
}

func (c *Cluster) resolvePools() {
	for _, f := range c.Spec.Tree().Get("pools").Fields() {
		p := &Pool{Name: f.Key, PoolSpec: c.Spec.Pools[f.Key]}
		lacksProduct := c.isOwn(p) && c.Spec.Models[p.Model].Product == ""
		if !c.Decoded("gpu.pools."+f.Key) || lacksProduct {
			continue
		}
		before := len(c.Problems)
		c.validateMembers(p)
		c.validateHardware(p)
		c.validateAdvertiser(p)
		c.validateTaints(p)
		if len(c.Problems) == before {
			c.assignGeometries(p)
		}
		if len(c.Problems) == before && p.Advertiser == site.External {
			c.leaveToPlatform(p)
		}
		if len(c.Problems) == before {
			p.Devices = p.DevicesOf(p.GPUs.Most(), c.MIGStrategy())
			c.Pools = append(c.Pools, p)
		}
	}
}

// Decoded reports whether everything below path was decoded without a problem. Callers
// skip validation if not, so that a misspelt key is not reported again as a missing one.
func (c *Cluster) Decoded(path string) bool {
	for _, p := range c.Problems {
		if rest, below := strings.CutPrefix(p.Path, path); below && (rest == "" || rest[0] == '.') {
			return false
		}
	}
	return true
}

// DevicesOf returns the devices that a node with that many GPUs should advertise, under a MIG strategy.
func (p *Pool) DevicesOf(gpus int, strategy string) []Device {
	if p.Advertiser == site.External {
		return []Device{p.platformDevice(gpus)}
	}
	counts := map[string]int{}
	for _, partition := range p.Partitions[:min(gpus, len(p.Partitions))] {
		if partition == nil {
			counts[""]++
			continue
		}
		for profile, count := range partition.Slices {
			counts[profile] += count
		}
	}
	var devices []Device
	for _, profile := range slices.Sorted(maps.Keys(counts)) {
		d := Device{Profile: profile, Units: counts[profile]}
		if p.Advertiser != site.DRA {
			d.PluginName = allocation.PluginResource(strategy, profile)
		}
		if s := p.Sharing; s != nil {
			d.Sharing = s.Strategy
			d.Units *= s.Replicas
			if s.Renames() {
				d.PluginName = gpu.SharedResource(d.PluginName)
			}
		}
		devices = append(devices, d)
	}
	return devices
}
