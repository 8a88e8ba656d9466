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
	for _, s := range published {
		for _, d := range s.Spec.Devices {
			devices = append(devices, device{
				Selectable: allocation.PublishedDevice(d),
				count:      1, profile: site.Attribute(d, "profile"), shared: d.AllowMultipleAllocations != nil && *d.AllowMultipleAllocations,
			}.classified(classes))
		}
	}
	return devices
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
	var devices []resourcev1.Device
	for _, s := range published {
		devices = append(devices, s.Spec.Devices...)
	}
	if len(devices) == 0 {
		return ""
	}
	slices.SortFunc(devices, func(a, b resourcev1.Device) int { return cmp.Compare(a.Name, b.Name) })
	hash := sha256.New()
	ordinals := map[string]int{}
	for _, d := range devices {
		kept := resourcev1.Device{
			Attributes: maps.Clone(d.Attributes), Capacity: d.Capacity,
			ConsumesCounters: d.ConsumesCounters, AllowMultipleAllocations: d.AllowMultipleAllocations,
		}
		for _, name := range []resourcev1.QualifiedName{"uuid", "parentUUID", "resource.kubernetes.io/pciBusID"} {
			if id := d.Attributes[name].StringValue; id != nil && !exact {
				ordinals[*id] = cmp.Or(ordinals[*id], len(ordinals)+1)
				kept.Attributes[name] = resourcev1.DeviceAttribute{IntValue: new(int64(ordinals[*id]))}
			}
		}
		data, _ := kept.Marshal() // Marshal sorts map keys, and cannot fail.
		hash.Write(data)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func classesNameGPUs(classes []site.DeviceClass) bool {
	return slices.ContainsFunc(classes, func(c site.DeviceClass) bool { return identity.MatchString(strings.Join(c.Selectors, " ")) })
}
