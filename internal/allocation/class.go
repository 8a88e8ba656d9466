package allocation

import (
	"context"
	"slices"
	"strings"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"gpufleet.dev/gpufleet/internal/gpu"
	"gpufleet.dev/gpufleet/internal/site"
)

// expressions compiles selectors with the scheduler's own CEL environment,
// which is too costly to set up for a Site that has no DRA node.
var expressions = sync.OnceValue(func() *cel.Cache {
	const entries = 1024
	return cel.NewCache(entries, cel.Features{EnableConsumableCapacity: true})
})

// classMatcher finds the DeviceClasses that select a device.
type classMatcher struct {
	classes []site.DeviceClass
	known   map[deviceKind]Device
}

type deviceKind struct{ product, capability, profile string }

func newClassMatcher(classes []site.DeviceClass) *classMatcher {
	return &classMatcher{classes: classes, known: map[deviceKind]Device{}}
}

func (m *classMatcher) classify(hw site.Hardware, profile string, count int) Device {
	kind := deviceKind{product: hw.Product.Name, profile: profile}
	if hw.Model != nil {
		kind.capability = hw.Model.ComputeCapability
	}
	d, done := m.known[kind]
	if !done {
		d = Device{Profile: profile, Replicas: 1}
		for _, class := range m.classes {
			if !selects(class, kind.device()) {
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

// selects is false also for a selector that needs an attribute which only the
// real card can give, such as its UUID.
func selects(class site.DeviceClass, d cel.Device) bool {
	for _, expression := range class.Selectors {
		compiled := expressions().GetOrCompile(expression)
		if compiled.Error != nil {
			return false
		}
		if matches, _, err := compiled.DeviceMatches(context.Background(), d); err != nil || !matches {
			return false
		}
	}
	return true
}

// device returns the attributes that the DRA driver will publish, as far as
// the catalogue knows them.
func (k deviceKind) device() cel.Device {
	attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
		"type":        {StringValue: new("gpu")},
		"productName": {StringValue: &k.product},
	}
	if k.profile != "" {
		attributes["type"] = resourcev1.DeviceAttribute{StringValue: new("mig")}
		attributes["profile"] = resourcev1.DeviceAttribute{StringValue: &k.profile}
	}
	if k.capability != "" {
		attributes["cudaComputeCapability"] = resourcev1.DeviceAttribute{VersionValue: new(k.capability + ".0")}
	}
	return cel.Device{Driver: site.DRADriverName, Attributes: attributes}
}

// SelectorFault says why a DeviceClass cannot select as its author meant, or
// returns "". proven is false where that depends on the cluster's cards.
func SelectorFault(class site.DeviceClass) (fault string, proven bool) {
	whole := deviceKind{product: "NVIDIA", capability: "9.0"}.device()
	for _, expression := range class.Selectors {
		compiled := expressions().GetOrCompile(expression)
		if compiled.Error != nil {
			first, _, _ := strings.Cut(compiled.Error.Error(), "\n")
			return "does not compile: " + first, true
		}
		matches, _, err := compiled.DeviceMatches(context.Background(), whole)
		if err != nil && strings.Contains(err.Error(), "no such key: profile") {
			return "reads the profile of a whole card, which has none, and the error stops the scheduler's search", false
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
