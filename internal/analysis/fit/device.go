package fit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A device is one device of a ResourceSlice, or all the predicted devices of one kind.
type device struct {
	count   int
	profile string
	// shared is set if several claims can use the device at once.
	shared bool
	// classes are the DeviceClasses that select the device or may do so. resources has their extended resource names.
	classes   map[string]site.Truth
	resources map[string]string
	matches   func(selectors []string) site.Truth
}

func (d device) classified(classes []site.DeviceClass) device {
	d.classes = map[string]site.Truth{}
	d.resources = map[string]string{}
	for _, class := range classes {
		if selects := d.matches(class.Selectors); selects != site.No {
			d.classes[class.Name] = selects
			d.resources[class.Name] = class.Resource.Value
		}
	}
	return d
}

func predictedDevices(predicted []allocation.Device, classes []site.DeviceClass) []device {
	var devices []device
	for _, d := range predicted {
		devices = append(devices, device{count: d.Count, profile: d.Profile, matches: d.Matches}.classified(classes))
	}
	return devices
}

func realDevices(published []*resourcev1.ResourceSlice, classes []site.DeviceClass) []device {
	var devices []device
	for _, s := range published {
		for _, d := range s.Spec.Devices {
			input := cel.Device{Driver: s.Spec.Driver, Attributes: d.Attributes, Capacity: d.Capacity, AllowMultipleAllocations: d.AllowMultipleAllocations}
			devices = append(devices, device{
				count: 1, profile: site.Attribute(d, "profile"), shared: d.AllowMultipleAllocations != nil && *d.AllowMultipleAllocations,
				matches: func(selectors []string) site.Truth { return selects(selectors, input) },
			}.classified(classes))
		}
	}
	return devices
}

// selects evaluates CEL selectors on a device. An evaluation error counts as No, since the scheduler then gives up.
func selects(selectors []string, d cel.Device) site.Truth {
	for _, expression := range selectors {
		compiled := allocation.Expressions().GetOrCompile(expression)
		if compiled.Error != nil {
			return site.Unknown
		}
		if matches, _, err := compiled.DeviceMatches(context.Background(), d); err != nil || !matches {
			return site.No
		}
	}
	return site.Yes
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
