package allocation

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// predictDevices sets the devices that the node's advertiser will offer.
func (n *Node) predictDevices(s *site.Site, classes *classMatcher) {
	switch n.Advertiser {
	case site.DevicePlugin:
		if p := n.Plugin(); p != nil {
			n.Devices, n.Predicted = n.pluginDevices(p)
		}
	case site.DRA:
		n.Devices, n.Predicted = n.draDevices(s.DRA, classes)
	case site.External:
		n.Devices = n.platformDevices()
		// A pool's statement is all that there is to go by until it has nodes.
		n.Predicted = n.Seen == nil && n.Devices != nil && n.Hardware.Platform != site.PlatformGPUs{}
	case site.NoAdvertiser:
		n.Predicted = len(n.Candidates) == 0
		// A plugin with a node selector may not run here, but its settings cause the same obstacles wherever it does.
		for _, c := range n.Candidates {
			if n.Seen == nil && c.Advertiser == site.DevicePlugin && c.Plugin != nil && site.On(c.Plugin.Enabled) == site.Yes {
				n.pluginDevices(c.Plugin)
			}
		}
	}
	if !n.Predicted && n.Devices == nil {
		n.Devices = n.advertisedDevices()
	}
	for i, d := range n.Devices {
		n.Devices[i].Class = n.class(s.Fleet, d)
	}
}

// platformDevices returns the devices of a platform's plugin, or nil if its settings do not explain what the node advertises.
// Their number is what the node advertises, if it does, since nothing that gpufleet changes could alter that.
func (n *Node) platformDevices() []Device {
	hw := n.Hardware
	p := hw.Platform
	d := Device{Profile: p.Profile, Replicas: max(p.Replicas, 1), Sharing: p.Sharing, Resources: []string{gpu.Resource}}
	devices := hw.GPUs
	if p.Profile != "" {
		devices *= hw.Geometry[p.Profile]
	}
	advertised := n.Advertised.Plugin[gpu.Resource]
	if len(n.Advertised.Plugin) == 0 {
		d.Count = devices
	} else if len(n.Advertised.Plugin) == 1 && advertised%d.Replicas == 0 {
		d.Count = advertised / d.Replicas
	}
	if p.Sharing != "" {
		n.Sharing = &site.Sharing{Strategy: p.Sharing, Pos: n.Pos(), FailRequestsGreaterThanOne: cloud.GKELimitsRequests(p.Sharing, max(devices, d.Count))}
	}
	if d.Count == 0 {
		return nil
	}
	return []Device{d}
}

func (n *Node) advertisedDevices() []Device {
	var devices []Device
	for _, name := range slices.Sorted(maps.Keys(n.Advertised.Plugin)) {
		d := Device{Count: n.Advertised.Plugin[name], Replicas: 1, Resources: []string{name}}
		if profile, isMIG := strings.CutPrefix(name, gpu.MIGResource("")); isMIG {
			d.Profile = strings.TrimSuffix(profile, gpu.SharedResource(""))
		}
		devices = append(devices, d)
	}
	return devices
}

func (n *Node) class(fleet *site.Fleet, d Device) string {
	if fleet == nil || n.Pool == nil {
		return ""
	}
	for _, c := range fleet.Classes {
		if c.Profile == d.Profile && c.Sharing == d.Sharing && slices.Contains(c.Pools, n.Pool.Name) {
			return c.Name
		}
	}
	return ""
}
