package fit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A device is one device of a ResourceSlice, or all the predicted devices of one kind.
type device struct {
	allocation.Selectable
	count   int
	profile string
	// shared is set if several claims can use the device at once.
	shared bool
	// classes are the DeviceClasses that select the device or may do so. resources has their extended resource names.
	classes   map[string]site.Truth
	resources map[string]string
	// failures has the DeviceClasses whose selectors fail on the device.
	failures map[string]*allocation.Failure
}

func (d device) classified(classes []site.DeviceClass) device {
	d.classes = map[string]site.Truth{}
	d.resources = map[string]string{}
	d.failures = map[string]*allocation.Failure{}
	for _, class := range classes {
		selection := d.Select(class.Selectors)
		if selection.Matches != site.No {
			d.classes[class.Name] = selection.Matches
			d.resources[class.Name] = class.Resource.Value
		}
		if selection.Failure != nil {
			d.failures[class.Name] = selection.Failure
		}
	}
	return d
}

func predictedDevices(predicted []allocation.Device, s *site.Site) []device {
	var devices []device
	for _, d := range predicted {
		devices = append(devices, device{Selectable: d.Selectable(s.DRA), count: d.Count, profile: d.Profile}.classified(s.DeviceClasses))
	}
	return devices
}

func realDevices(published []*resourcev1.ResourceSlice, classes []site.DeviceClass) []device {
	var devices []device
	// Unless a class tests a UUID or an address, devices that differ only in those have the same classes.
	exact := classesNameGPUs(classes)
	alike := map[string]device{}
	var e deviceEncoder
	for _, s := range published {
		for i := range s.Spec.Devices {
			d := &s.Spec.Devices[i]
			selectable := allocation.PublishedDevice(*d)
			key := e.encode(d, exact, func(string) int { return 0 })
			like, known := alike[string(key)]
			if !known {
				like = device{
					Selectable: selectable, count: 1, profile: site.Attribute(*d, "profile"), shared: d.AllowMultipleAllocations != nil && *d.AllowMultipleAllocations,
				}.classified(classes)
				alike[string(key)] = like
			}
			like.Selectable = selectable
			devices = append(devices, like)
		}
	}
	return devices
}

// A deviceEncoder encodes what selectors and the allocator can tell of a device, apart from its name.
type deviceEncoder struct {
	attributes map[resourcev1.QualifiedName]resourcev1.DeviceAttribute
}

// encode replaces each UUID and PCI address with its number, unless exact is set.
func (e *deviceEncoder) encode(d *resourcev1.Device, exact bool, number func(id string) int) []byte {
	if e.attributes == nil {
		e.attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}
	}
	clear(e.attributes)
	maps.Copy(e.attributes, d.Attributes)
	for _, name := range []resourcev1.QualifiedName{"uuid", "parentUUID", "resource.kubernetes.io/pciBusID"} {
		if id := d.Attributes[name].StringValue; id != nil && !exact {
			e.attributes[name] = resourcev1.DeviceAttribute{IntValue: new(int64(number(*id)))}
		}
	}
	kept := resourcev1.Device{Attributes: e.attributes, Capacity: d.Capacity, ConsumesCounters: d.ConsumesCounters, AllowMultipleAllocations: d.AllowMultipleAllocations}
	data, _ := kept.Marshal() // Marshal sorts map keys, and cannot fail.
	return data
}

// newest returns the ResourceSlices of each pool's latest generation.
func newest(published []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	last := map[string]int64{}
	for _, s := range published {
		last[s.Spec.Pool.Name] = max(last[s.Spec.Pool.Name], s.Spec.Pool.Generation)
	}
	return slices.DeleteFunc(slices.Clone(published), func(s *resourcev1.ResourceSlice) bool { return s.Spec.Pool.Generation < last[s.Spec.Pool.Name] })
}

// fingerprint returns the same string for nodes with identical devices. Unless exact is set,
// a UUID or PCI address counts only for which devices have it in common.
func fingerprint(published []*resourcev1.ResourceSlice, exact bool) string {
	var devices []*resourcev1.Device
	for _, s := range published {
		for i := range s.Spec.Devices {
			devices = append(devices, &s.Spec.Devices[i])
		}
	}
	if len(devices) == 0 {
		return ""
	}
	slices.SortFunc(devices, func(a, b *resourcev1.Device) int { return cmp.Compare(a.Name, b.Name) })
	ordinals := map[string]int{}
	ordinal := func(id string) int {
		ordinals[id] = cmp.Or(ordinals[id], len(ordinals)+1)
		return ordinals[id]
	}
	hash := sha256.New()
	var e deviceEncoder
	for _, d := range devices {
		hash.Write(e.encode(d, exact, ordinal))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func classesNameGPUs(classes []site.DeviceClass) bool {
	return slices.ContainsFunc(classes, func(c site.DeviceClass) bool { return identity.MatchString(strings.Join(c.Selectors, " ")) })
}
