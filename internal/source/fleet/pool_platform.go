package fleet

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// leaveToPlatform moves a pool's mig and sharing into Platform, if the platform can do what they say.
func (c *Cluster) leaveToPlatform(p *Pool) {
	if len(p.MIG) > 0 {
		p.Platform.Profile = c.platformProfile(p)
	}
	if s := p.Sharing; s != nil {
		if s.Rename != nil && *s.Rename {
			c.problem(s.Pos("rename"), "the platform advertises the replicas of pool %s as %s, so it cannot rename them", p.Name, gpu.Resource)
		}
		p.Platform.Sharing = s.Strategy
		p.Platform.Replicas = s.Replicas
	}
	p.MIG = nil
	p.Sharing = nil
	clear(p.Partitions)
}

// platformProfile returns the one profile with which the pool fills all its GPUs.
func (c *Cluster) platformProfile(p *Pool) string {
	partition := p.MIG[0]
	profile := slices.Min(slices.Collect(maps.Keys(partition.Slices)))
	filled, ok := p.Hardware.Filled(profile)
	switch _, err := p.Hardware.Place(gpu.Geometry{profile: 1}); {
	case !ok:
		c.problem(partition.Pos("slices"), "pool %s has an %v", p.Name, err)
	case gpu.IsComputeInstance(profile):
		c.problem(partition.Pos("slices"), "the platform makes only whole GPU instances, so pool %s cannot have %s", p.Name, profile)
	case len(p.MIG) > 1 || slices.Contains(p.Partitions, nil):
		c.problem(p.Pos("mig"), "the platform partitions all GPUs of a node alike, so pool %s needs one entry under mig, for all devices", p.Name)
	case !maps.Equal(partition.Slices, filled):
		c.problem(partition.Pos("slices"), "the platform fills each GPU with one profile, such as %s, so pool %s cannot have %s", filled, p.Name, partition.Slices)
	}
	return profile
}

func (p *Pool) platformDevice(gpus int) Device {
	filled, _ := p.Hardware.Filled(p.Platform.Profile)
	return Device{
		Profile: p.Platform.Profile, Sharing: p.Platform.Sharing, PluginName: gpu.Resource,
		Units: gpus * max(filled[p.Platform.Profile], 1) * max(p.Platform.Replicas, 1),
	}
}

// platformTree returns Platform as the Pools document has it, or nil for whole GPUs.
func (p *Pool) platformTree() *values.Value {
	at := p.Pos()
	tree := textMap(at, "mig", p.Platform.Profile, "sharing", string(p.Platform.Sharing))
	if p.Platform.Replicas > 0 {
		tree = tree.With(keys("replicas"), values.NewInt(at, p.Platform.Replicas))
	}
	if len(tree.Fields()) == 0 {
		return nil
	}
	return tree
}
