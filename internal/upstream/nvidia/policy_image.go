package nvidia

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// requiredSections are the keys that the CRD requires of a ClusterPolicy's spec.
var requiredSections = []string{"daemonsets", "dcgm", "dcgmExporter", "devicePlugin", "driver", "gfd", "nodeStatusExporter", "operator", "toolkit"}

// IsWholeSpec reports whether a ClusterPolicy's spec can stand by itself. Otherwise it is a patch or an excerpt.
func IsWholeSpec(spec *values.Value) bool {
	return !slices.ContainsFunc(requiredSections, func(key string) bool { return spec.Get(key) == nil })
}

// imageSections are the sections of a spec from which the operator builds an image's name, as in ImagePath and
// isStateEnabled. It does so if the switches in on are true, those in notOff are not false, and unless is not true.
var imageSections = []struct {
	path       string
	on, notOff []string
	unless     string
}{
	{path: "driver", notOff: []string{"driver.enabled"}, unless: "driver.useNvidiaDriverCRD"},
	{path: "driver.manager", notOff: []string{"driver.enabled"}, unless: "driver.useNvidiaDriverCRD"},
	{path: "gds", on: []string{"gds.enabled"}, notOff: []string{"driver.enabled"}, unless: "driver.useNvidiaDriverCRD"},
	{path: "gdrcopy", on: []string{"gdrcopy.enabled"}, notOff: []string{"driver.enabled"}, unless: "driver.useNvidiaDriverCRD"},
	{path: "toolkit", notOff: []string{"toolkit.enabled"}},
	{path: "devicePlugin", notOff: []string{"devicePlugin.enabled"}},
	{path: "gfd", notOff: []string{"gfd.enabled"}},
	{path: "dcgm", notOff: []string{"dcgm.enabled"}},
	{path: "dcgmExporter", notOff: []string{"dcgmExporter.enabled"}},
	{path: "migManager", notOff: []string{"migManager.enabled"}},
	{path: "validator"},
	{path: "nodeStatusExporter", on: []string{"nodeStatusExporter.enabled"}},
	{path: "vfioManager", on: []string{"sandboxWorkloads.enabled", "vfioManager.enabled"}},
	{path: "vgpuManager", on: []string{"sandboxWorkloads.enabled", "vgpuManager.enabled"}},
	{path: "vgpuDeviceManager", on: []string{"sandboxWorkloads.enabled", "vgpuDeviceManager.enabled"}},
}

// A PartialImage is a section of a ClusterPolicy that gives only some parts of an image's name.
type PartialImage struct {
	Section        string
	Given, Missing []string
}

// PartialImages returns the sections of enabled components from which the operator cannot build an image's name.
// It takes its own image if a section has no part, and image alone as a whole name.
func PartialImages(spec *values.Value) []PartialImage {
	// differs is also true for a placeholder, which may be either.
	differs := func(path string, want, byDefault bool) bool {
		if !spec.At(path).IsSet() {
			return byDefault != want
		}
		value, isBool := spec.At(path).Bool()
		return !isBool || value != want
	}
	var found []PartialImage
	for _, section := range imageSections {
		mayBeOff := slices.ContainsFunc(section.on, func(path string) bool { return differs(path, true, false) }) ||
			slices.ContainsFunc(section.notOff, func(path string) bool { return differs(path, true, true) }) ||
			section.unless != "" && differs(section.unless, false, false)
		image := PartialImage{Section: section.path}
		for _, part := range []string{"repository", "image", "version"} {
			if spec.At(section.path).Get(part).Text() == "" {
				image.Missing = append(image.Missing, part)
			} else {
				image.Given = append(image.Given, part)
			}
		}
		if !mayBeOff && len(image.Given) > 0 && len(image.Missing) > 0 && !slices.Equal(image.Given, []string{"image"}) {
			found = append(found, image)
		}
	}
	return found
}
