package allocation

import (
	"context"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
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

// SelectorProblem says why a DeviceClass cannot select what its author meant, or returns "".
// proven is false if the problem depends on which GPUs the cluster has.
func SelectorProblem(class site.DeviceClass) (problem string, proven bool) {
	whole := deviceKind{product: "NVIDIA", capability: "9.0"}.device()
	for _, expression := range class.Selectors {
		compiled := Expressions().GetOrCompile(expression)
		if compiled.Error != nil {
			first, _, _ := strings.Cut(compiled.Error.Error(), "\n")
			return "does not compile: " + first, true
		}
		matches, _, err := compiled.DeviceMatches(context.Background(), whole)
		if err != nil && strings.Contains(err.Error(), "no such key: profile") {
			return "reads the profile of a whole GPU, which has none, and the error stops the scheduler's search", false
		}
		if !matches {
			break
		}
	}
	for _, model := range gpu.Models() {
		for _, p := range model.Products {
			quoted := func(e string) bool {
				return strings.Contains(e, "'"+p.Label()+"'") || strings.Contains(e, `"`+p.Label()+`"`)
			}
			if p.Name != "" && slices.ContainsFunc(class.Selectors, quoted) {
				return "has the node label's spelling " + p.Label() + ", and the driver reports " + p.Name, false
			}
		}
	}
	return "", false
}
