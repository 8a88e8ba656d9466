package allocation

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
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
		// A platform partitions and shares GPUs by its own settings, which a Site does not contain.
		if len(n.Advertised.Plugin) == 0 && n.Hardware.GPUs > 0 {
			n.Devices = []Device{{Count: n.Hardware.GPUs, Replicas: 1, Resources: []string{gpu.Resource}}}
		}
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
