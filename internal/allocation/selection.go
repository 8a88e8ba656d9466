package allocation

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Selection is what the scheduler makes of some CEL selectors on one device.
type Selection struct {
	Matches site.Truth
	// Failure is nil unless a selector fails on the device.
	Failure *Failure
}

// A Failure is a selector's runtime error. The scheduler does not skip the device: it
// ends its search, on that node and on all others, and the pod stays Pending.
type Failure struct {
	// Message completes "the selector ...", and Fix gives the way out.
	Message, Fix string
	// Guard is a CEL test that is false on the devices that lack the key, or "" for another error.
	Guard string
	// Certain is false if the error rests on something that the input does not show.
	Certain bool
}

// If returns the Failure of a selector that is evaluated only if reached. f may be nil.
func (f *Failure) If(reached site.Truth) *Failure {
	if f == nil || reached == site.No {
		return nil
	}
	narrowed := *f
	narrowed.Certain = f.Certain && reached == site.Yes
	return &narrowed
}

// Or returns f, unless it is nil or only other is certain.
func (f *Failure) Or(other *Failure) *Failure {
	if f == nil || !f.Certain && other != nil && other.Certain {
		return other
	}
	return f
}

// A Selectable is a real, predicted or possible DRA device.
type Selectable struct {
	Type     nvidia.DeviceType
	evaluate func(expression string) Selection
}

// Select evaluates selectors as the scheduler does: in order, until one is false or fails.
func (d Selectable) Select(selectors []string) Selection {
	all := Selection{Matches: site.Yes}
	for _, expression := range selectors {
		next := d.evaluate(expression)
		all.Failure = all.Failure.Or(next.Failure.If(all.Matches))
		all.Matches = all.Matches.And(next.Matches)
		if all.Matches == site.No {
			break
		}
	}
	return all
}

// PublishedDevice returns a device of one of NVIDIA's ResourceSlices.
func PublishedDevice(d resourcev1.Device) Selectable {
	t := nvidia.DeviceType(site.Attribute(d, "type"))
	if t != nvidia.MIGDevice && t != nvidia.VFIODevice {
		t = nvidia.WholeGPU
	}
	input := cel.Device{Driver: site.DRADriverName, Attributes: d.Attributes, Capacity: d.Capacity, AllowMultipleAllocations: d.AllowMultipleAllocations}
	return Selectable{Type: t, evaluate: func(expression string) Selection {
		matches, err := run(expression, input)
		if err == nil {
			return Selection{Matches: matches}
		}
		return Selection{Matches: site.No, Failure: failureOf(expression, t, input, err)}
	}}
}

// PossibleDevice returns any device of that type. driver is nil if the input does not show it.
func PossibleDevice(driver *site.DRADriver, t nvidia.DeviceType) Selectable {
	return deviceKind{}.selectable(driver, t)
}

// Selectable returns the device as that driver will publish it. driver is nil if the input does not show it.
func (d Device) Selectable(driver *site.DRADriver) Selectable {
	if d.kind.profile != "" {
		return d.kind.selectable(driver, nvidia.MIGDevice)
	}
	return d.kind.selectable(driver, nvidia.WholeGPU)
}

func (k deviceKind) selectable(driver *site.DRADriver, t nvidia.DeviceType) Selectable {
	return Selectable{Type: t, evaluate: func(expression string) Selection {
		matches := k.matches(expression, t)
		if matches != site.Unknown {
			return Selection{Matches: matches}
		}
		failure := k.failure(expression, t, driver)
		if failure != nil && failure.Certain {
			matches = site.No
		}
		return Selection{Matches: matches, Failure: failure}
	}}
}

// run evaluates one selector. One that does not compile is Unknown, since the API server refuses it.
func run(expression string, d cel.Device) (site.Truth, error) {
	compiled := Expressions().GetOrCompile(expression)
	if compiled.Error != nil {
		return site.Unknown, nil //nolint:nilerr // Only a runtime error is the scheduler's concern.
	}
	matches, _, err := compiled.DeviceMatches(context.Background(), d)
	return site.TruthOf(matches), err
}

// draRelease returns the release of the driver, which may be nil, and whether the input names exactly that one.
func draRelease(driver *site.DRADriver) (release *nvidia.Release, exact bool) {
	if driver == nil {
		return nvidia.Newest(site.DRAChart), false
	}
	release, exact = nvidia.For(site.DRAChart, driver.Version.Value)
	return release, exact && !driver.OtherImage
}

var (
	identifier = regexp.MustCompile(`[A-Za-z_]\w*`)
	// shortCircuit matches the operators with which one operand can hide the error of another.
	shortCircuit = regexp.MustCompile(`&&|\|\||\?`)
	fieldRead    = regexp.MustCompile(`device\.(?:attributes|capacity)\[['"][\w.-]+['"]\]\.(\w+)`)
)

const missingKey = "no such key: "

// failure tries the selector on a device that has all that the release can publish. What the catalogue
// does not know has arbitrary values there, so only an error about a key or a type counts.
func (k deviceKind) failure(expression string, t nvidia.DeviceType, driver *site.DRADriver) *Failure {
	release, exact := draRelease(driver)
	sample := release.SampleDevice(t)
	known := k.device(t).Attributes
	maps.Copy(sample.Attributes, known)
	_, err := run(expression, sample)
	if err == nil || !strings.HasPrefix(err.Error(), "no such ") {
		return nil
	}
	f := failureOf(expression, t, sample, err)
	isArbitrary := func(word string) bool { return hasField(sample, word) && !hasName(known, word) }
	if shortCircuit.MatchString(expression) && slices.ContainsFunc(identifier.FindAllString(expression, -1), isArbitrary) {
		f.Certain = false
	}
	key, missing := strings.CutPrefix(err.Error(), missingKey)
	if missing && t.Driver() == site.DRADriverName && !hasField(release.SampleDevice(nvidia.MIGDevice), key) && !hasField(sample, key) {
		f.Certain = f.Certain && exact // Another release may have the key.
		f.Fix = "the DRA driver " + release.Version + " publishes no " + key + "; " + cmp.Or(meantField(sample, key), "kubectl get resourceslices -o yaml lists what it does")
	}
	return f
}

func failureOf(expression string, t nvidia.DeviceType, d cel.Device, err error) *Failure {
	on := t.Noun()
	if product := d.Attributes["productName"].StringValue; product != nil && *product != "" {
		on += ", the " + *product
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	key, missing := strings.CutPrefix(cause, missingKey)
	f := &Failure{Certain: true, Fix: "give each operator operands of one type"}
	for _, read := range fieldRead.FindAllStringSubmatch(expression, -1) {
		if missing && read[1] == key {
			f.Guard = "has(" + read[0] + ")"
		}
		if !missing && d.Attributes[resourcev1.QualifiedName(read[1])].VersionValue != nil {
			cause += "; " + read[1] + " is a version"
			f.Fix = "compare a version with another, as in " + read[1] + ".compareTo(semver('9.0.0')) >= 0"
			break
		}
	}
	if missing {
		f.Fix = fixForKey(key, d, f.Guard)
	}
	f.Message = "fails on " + on + " (" + cause + ")"
	return f
}

// fixForKey says how a selector can do without a key that it did not find on the device.
func fixForKey(key string, d cel.Device, guard string) string {
	switch {
	case d.Driver != site.DRADriverName:
		return "begin it with device.driver == '" + site.DRADriverName + "' &&"
	case hasName(d.Capacity, key):
		return key + " is a capacity: read device.capacity['" + site.DRADriverName + "']." + key
	case hasName(d.Attributes, key):
		return key + " is an attribute, under the domain that kubectl get resourceslices -o yaml shows, or else under " + site.DRADriverName
	case meantField(d, key) != "":
		return meantField(d, key)
	}
	return "begin it with " + cmp.Or(guard, "a test that the device has "+key) + " &&"
}

func hasField(d cel.Device, key string) bool {
	return hasName(d.Attributes, key) || hasName(d.Capacity, key)
}

// hasName reports whether fields has the key, in any domain.
func hasName[V any](fields map[resourcev1.QualifiedName]V, key string) bool {
	for name := range fields {
		if string(name) == key || strings.HasSuffix(string(name), "/"+key) {
			return true
		}
	}
	return false
}

// meantField suggests the attribute of which key is a typo, or returns "".
func meantField(d cel.Device, key string) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(d.Attributes)) {
		names = append(names, string(name))
	}
	if meant, typo := diag.Nearest(key, names); typo {
		return "write " + meant
	}
	return ""
}

// PublishesDomains reports whether the node has the devices of ComputeDomains, which the scheduler tries
// beside its GPUs. n is nil for any GPU node.
func PublishesDomains(s *site.Site, n *Node) site.Truth {
	switch {
	case s.DRA != nil && n != nil:
		return site.On(s.DRA.ComputeDomains).And(n.RunsDaemonSet(s.DRA.Placement))
	case s.DRA != nil:
		return site.On(s.DRA.ComputeDomains)
	case s.HasAll(site.KindDeviceClass) && !slices.ContainsFunc(s.DeviceClasses, func(c site.DeviceClass) bool { return c.Name == site.ChannelClass }):
		return site.No
	}
	return site.Unknown
}
