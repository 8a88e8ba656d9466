package allocation

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/cel"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Expressions returns the cache that compiles selectors in the scheduler's own CEL environment. It is
// created on first use, since that is costly and a Site without DRA nodes never needs it.
var Expressions = sync.OnceValue(func() *cel.Cache {
	const entries = 1024
	return cel.NewCache(entries, cel.Features{EnableConsumableCapacity: true})
})

// A deviceKind is what the catalogue knows of a DRA device.
type deviceKind struct {
	product, capability, profile string
	gpuGB                        int
}

var (
	// unpredictable matches a selector that reads an attribute which is known only on a real GPU.
	unpredictable = regexp.MustCompile(`\b(capacity|uuid|parentUUID|brand|architecture|driverVersion|cudaDriverVersion|addressingMode|index|minor|parentIndex|pcieBusID|resource\.kubernetes\.io)\b`)
	// memoryTest matches a comparison of the device's memory with a constant.
	memoryTest = regexp.MustCompile(`device\.capacity\[['"]gpu\.nvidia\.com['"]\]\.memory\s*\.(?:compareTo|isGreaterThan|isLessThan)\(\s*quantity\(['"]([\d.]{1,20}[A-Za-z]{0,2})['"]\)\s*\)`)
	gigabytes  = regexp.MustCompile(`\dg\.(\d+)gb`)
)

// Matches reports whether a DRA device will meet all the CEL selectors.
func (d Device) Matches(selectors []string) site.Truth {
	return d.Selectable(nil).Select(selectors).Matches
}

// ProfileGB returns the gigabytes of the MIG profile that name contains, or 0.
func ProfileGB(name string) int {
	if match := gigabytes.FindStringSubmatch(name); match != nil {
		gb, _ := strconv.Atoi(match[1])
		return gb
	}
	return 0
}

// matches evaluates one selector. A comparison of memory is decided only if it gives the
// same result for every amount that the device may really have.
func (k deviceKind) matches(expression string, t nvidia.DeviceType) site.Truth {
	device := k.device(t)
	amounts := k.memoryAmounts(expression)
	if len(amounts) == 0 {
		return evaluate(expression, device, expression)
	}
	var result site.Truth
	rest := memoryTest.ReplaceAllString(expression, "")
	for i, amount := range amounts {
		device.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: *resource.NewQuantity(amount, resource.BinarySI)}}
		matches := evaluate(expression, device, rest)
		if i > 0 && matches != result {
			return site.Unknown
		}
		result = matches
	}
	return result
}

// memoryAmounts returns the amounts of memory at which the expression's result can change. The range
// is wide, since names give rounded sizes and the driver reserves some memory.
func (k deviceKind) memoryAmounts(expression string) []int64 {
	gb := int64(k.gpuGB)
	if k.profile != "" {
		gb = int64(ProfileGB(k.profile))
	}
	tests := memoryTest.FindAllStringSubmatch(expression, -1)
	if gb == 0 || len(tests) == 0 {
		return nil
	}
	least := gb * 800e6
	most := gb << 30 * 11 / 10
	amounts := []int64{least, most}
	for _, test := range tests {
		if q, err := resource.ParseQuantity(test[1]); err == nil && q.Value() >= least && q.Value() <= most {
			amounts = append(amounts, q.Value()-1, q.Value(), q.Value()+1)
		}
	}
	return amounts
}

// evaluate runs the expression on the device. rest is the part of it that may read attributes which the device lacks.
func evaluate(expression string, device cel.Device, rest string) site.Truth {
	matches, err := run(expression, device)
	lacks := func(name string) bool { return strings.Contains(rest, name) && !hasName(device.Attributes, name) }
	mayGain := unpredictable.MatchString(rest) || lacks("productName")
	if err != nil || matches == site.No && device.Driver == site.DRADriverName && mayGain {
		return site.Unknown
	}
	return matches
}

// device returns the attributes that the DRA driver will publish, as far as
// the catalogue knows them.
func (k deviceKind) device(t nvidia.DeviceType) cel.Device {
	attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new(string(t))}}
	if k.product != "" {
		attributes["productName"] = resourcev1.DeviceAttribute{StringValue: &k.product}
	}
	if k.profile != "" {
		attributes["profile"] = resourcev1.DeviceAttribute{StringValue: &k.profile}
	}
	if k.capability != "" {
		attributes["cudaComputeCapability"] = resourcev1.DeviceAttribute{VersionValue: new(k.capability + ".0")}
	}
	return cel.Device{Driver: t.Driver(), Attributes: attributes}
}
