package allocation

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// classMatcher finds the DeviceClasses that select a device.
type classMatcher struct {
	classes []site.DeviceClass
	known   map[deviceKind]Device
}

func newClassMatcher(classes []site.DeviceClass) *classMatcher {
	return &classMatcher{classes: classes, known: map[deviceKind]Device{}}
}

func kindOf(hw site.Hardware, profile string) deviceKind {
	kind := deviceKind{product: hw.Product.Name, profile: profile}
	if hw.Model != nil {
		kind.capability = hw.Model.ComputeCapability
		kind.gpuGB = hw.Model.MemoryGB
	}
	return kind
}

// On attaches the hardware to a Device that was read from a saved plan, so that selectors can be matched against it.
func (d Device) On(hw site.Hardware) Device {
	d.kind = kindOf(hw, d.Profile)
	return d
}

func (m *classMatcher) classify(hw site.Hardware, profile string, count int) Device {
	kind := kindOf(hw, profile)
	d, done := m.known[kind]
	if !done {
		d = Device{Profile: profile, Replicas: 1, kind: kind}
		for _, class := range m.classes {
			if d.Matches(class.Selectors) != site.Yes {
				continue
			}
			d.DeviceClasses = append(d.DeviceClasses, class.Name)
			if name := class.Resource.Value; name != "" && !slices.Contains(d.Resources, name) {
				d.Resources = append(d.Resources, name)
			}
		}
		m.known[kind] = d
	}
	d.Count = count
	return d
}

// Classify returns a DRA device of some hardware, with the classes that select it and their resources.
func Classify(classes []site.DeviceClass, hw site.Hardware, profile string) Device {
	return newClassMatcher(classes).classify(hw, profile, 0)
}
