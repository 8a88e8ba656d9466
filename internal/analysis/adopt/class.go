package adopt

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A class is a set of devices of one kind that have the same resource name today.
type class struct {
	kind
	name          string
	models, pools []string
	// listsPools is set if another class has the same model, profile and sharing, so that only the pools tell them apart.
	listsPools bool
}

type kind struct {
	// resource is empty for devices that only a ResourceClaim can request. model distinguishes those.
	resource, model string
	profile         string
	sharing         site.SharingStrategy
}

func (d *draft) nameClasses() {
	for _, p := range d.pools {
		for _, device := range d.devicesOf(p) {
			k := kind{profile: device.Profile, sharing: device.Sharing}
			name := ""
			if p.advertiser == site.DRA {
				k.resource, name = d.draResource(device)
			} else {
				k.resource = device.Resources[0]
			}
			if k.resource == "" {
				k.model = p.model.ID
			}
			d.class(k).add(p, name)
		}
	}
	taken := names{}
	for _, other := range d.today.Site.DeviceClasses {
		taken[other.Name] = !other.Ours
	}
	for _, k := range d.classes {
		// A ResourceQuota key adds a suffix to the name, so leave room for it.
		const longest = 63
		k.name = taken.claim(cmp.Or(k.name, k.derivedName()), longest)
		k.listsPools = slices.ContainsFunc(d.classes, func(other *class) bool {
			return other != k && other.profile == k.profile && other.sharing == k.sharing &&
				slices.ContainsFunc(other.models, func(id string) bool { return slices.Contains(k.models, id) })
		})
	}
}

// devicesOf returns the pool's kinds of device. If they were not predicted it derives them
// from the geometry, because a node's resources do not distinguish MIG devices from GPUs.
func (d *draft) devicesOf(p *pool) []allocation.Device {
	if p.group.Predicted || p.advertiser == site.External {
		return p.group.Devices
	}
	var profiles []string
	for _, g := range p.group.GPUs {
		if g.Geometry == nil {
			profiles = append(profiles, "")
		}
		for profile := range g.Geometry {
			profiles = append(profiles, profile)
		}
	}
	var devices []allocation.Device
	for _, profile := range slices.Compact(slices.Sorted(slices.Values(profiles))) {
		devices = append(devices, allocation.Device{Profile: profile, Resources: []string{allocation.PluginResource(d.strategy, profile)}})
	}
	return devices
}

// draResource returns the extended resource name that a DRA device must keep. The name comes from
// a DeviceClass that gpufleet rendered, whose name is returned as ours, or else from the
// chart's DeviceClass, which will lose it. Other DeviceClasses stay as they are.
func (d *draft) draResource(device allocation.Device) (resource, ours string) {
	for _, k := range d.today.Site.DeviceClasses {
		if !slices.Contains(device.DeviceClasses, k.Name) {
			continue
		}
		switch {
		case k.Ours:
			resource = cmp.Or(k.Resource.Value, resource)
			ours = k.Name
		case slices.Contains(site.ChartDeviceClasses(), k.Name):
			resource = cmp.Or(resource, k.Resource.Value)
		default:
			d.notef("DeviceClass %s is not part of the fleet, and stays as it is.", k.Name)
		}
	}
	return resource, ours
}

func (d *draft) class(k kind) *class {
	i := slices.IndexFunc(d.classes, func(other *class) bool { return other.kind == k })
	if i < 0 {
		i = len(d.classes)
		d.classes = append(d.classes, &class{kind: k})
	}
	return d.classes[i]
}

func (k *class) add(p *pool, name string) {
	k.name = cmp.Or(k.name, name)
	k.pools = append(k.pools, p.name)
	if !slices.Contains(k.models, p.model.ID) {
		k.models = append(k.models, p.model.ID)
	}
}

func (k *class) derivedName() string {
	model := "gpu"
	profile := ""
	if len(k.models) == 1 {
		model = k.models[0]
	}
	if k.profile != "" {
		profile = strings.TrimPrefix(gpu.MIGResource(k.profile), gpu.MIGResource(""))
	}
	return words(model, profile, sharing{strategy: k.sharing}.word())
}
