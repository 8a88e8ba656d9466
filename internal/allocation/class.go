package allocation

import (
	"context"
	"regexp"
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

// unpredictable matches a selector that reads what only a real card can tell.
var unpredictable = regexp.MustCompile(`\b(capacity|uuid|parentUUID|brand|architecture|driverVersion|cudaDriverVersion|addressingMode|resource\.kubernetes\.io)\b`)

// Predictable reports whether the catalogue knows all that the CEL selectors read.
func Predictable(selectors []string) bool {
	return !slices.ContainsFunc(selectors, unpredictable.MatchString)
}

// Matches reports whether a DRA device meets all the CEL selectors.
func (d Device) Matches(selectors []string) site.Truth {
	all := site.Yes
	for _, expression := range selectors {
		all = all.And(d.kind.matches(expression))
	}
	return all
}

func (k deviceKind) matches(expression string) site.Truth {
	compiled := expressions().GetOrCompile(expression)
	if compiled.Error != nil || k.product == "" && strings.Contains(expression, "productName") {
		return site.Unknown
	}
	matches, _, err := compiled.DeviceMatches(context.Background(), k.device())
	switch {
	case err != nil && strings.Contains(err.Error(), "no such key: profile"):
		return site.No
	case err != nil, !matches && unpredictable.MatchString(expression):
		return site.Unknown
	}
	return site.TruthOf(matches)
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
