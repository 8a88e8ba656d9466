package nvidia

import (
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/cel"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A DeviceType is the attribute "type" of a device that the DRA driver publishes.
type DeviceType string

// The types of device.
const (
	WholeGPU      DeviceType = "gpu"
	MIGDevice     DeviceType = "mig"
	VFIODevice    DeviceType = "vfio"
	DomainChannel DeviceType = "channel"
	DomainDaemon  DeviceType = "daemon"
)

// Driver returns the driver name in the ResourceSlices that list such devices.
func (t DeviceType) Driver() string {
	if t == DomainChannel || t == DomainDaemon {
		return site.DomainDriverName
	}
	return site.DRADriverName
}

// Noun names such a device in a message.
func (t DeviceType) Noun() string {
	switch t {
	case WholeGPU:
		return "a whole GPU"
	case MIGDevice:
		return "a MIG device"
	case VFIODevice:
		return "a VFIO device"
	}
	return "a ComputeDomain " + string(t)
}

var (
	someText    = resourcev1.DeviceAttribute{StringValue: new("")}
	someNumber  = resourcev1.DeviceAttribute{IntValue: new(int64(0))}
	someVersion = resourcev1.DeviceAttribute{VersionValue: new("0.0.0")}

	onGPUs    = []DeviceType{WholeGPU, MIGDevice}
	onWhole   = []DeviceType{WholeGPU}
	onMIG     = []DeviceType{MIGDevice}
	onDomains = []DeviceType{DomainChannel, DomainDaemon}
)

// deviceFields are the attributes and capacities that each release publishes, from deviceinfo.go
// in cmd/gpu-kubelet-plugin and cmd/compute-domain-kubelet-plugin, and from mig.go, at each tag.
var deviceFields = []struct {
	names string
	on    []DeviceType
	// value has the attribute's type. It is nil for a capacity.
	value *resourcev1.DeviceAttribute
	// since is the first release with the fields, and until is the first without them.
	since, until string
}{
	{names: "uuid productName brand architecture", on: onGPUs, value: &someText},
	{names: "cudaComputeCapability driverVersion cudaDriverVersion", on: onGPUs, value: &someVersion},
	{names: "parentUUID profile", on: onMIG, value: &someText},
	{names: "index", on: onGPUs, value: &someNumber, until: "25.8.0"},
	{names: "minor", on: onWhole, value: &someNumber, until: "25.8.0"},
	{names: "parentIndex", on: onMIG, value: &someNumber, until: "25.8.0"},
	{names: "pcieBusID", on: onGPUs, value: &someText, until: "25.12.0"},
	{names: "resource.kubernetes.io/pciBusID", on: onGPUs, value: &someText, since: "25.12.0"},
	{names: "id", on: onDomains, value: &someNumber},
	{names: "memory", on: onGPUs},
	{names: "multiprocessors copyEngines decoders encoders jpegEngines ofaEngines", on: onMIG},
	// Only some devices have the rest, and only a ResourceSlice shows which.
	{names: "resource.kubernetes.io/pcieRoot", on: onGPUs, value: &someText, since: "25.8.0"},
	{names: "addressingMode", on: onGPUs, value: &someText, since: "25.12.0"},
	{names: "memorySlice0 memorySlice1 memorySlice2 memorySlice3 memorySlice4 memorySlice5 memorySlice6 memorySlice7", on: onMIG},
}

// SampleDevice returns a device with every attribute and capacity that this release of
// the DRA driver can give one of that type. Apart from the type, the values are arbitrary.
func (r *Release) SampleDevice(t DeviceType) cel.Device {
	d := cel.Device{
		Driver:     t.Driver(),
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new(string(t))}},
		Capacity:   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{},
	}
	for _, row := range deviceFields {
		published := (row.since == "" || r.since(site.DRAChart, row.since)) && (row.until == "" || !r.since(site.DRAChart, row.until))
		if !published || !slices.Contains(row.on, t) {
			continue
		}
		for name := range strings.FieldsSeq(row.names) {
			if row.value != nil {
				d.Attributes[resourcev1.QualifiedName(name)] = *row.value
			} else {
				d.Capacity[resourcev1.QualifiedName(name)] = resourcev1.DeviceCapacity{Value: *resource.NewQuantity(1, resource.BinarySI)}
			}
		}
	}
	return d
}

// since reports whether r is that release of its chart, or a later one.
func (r *Release) since(chart site.Chart, version string) bool {
	first, _ := For(chart, version)
	return !r.Before(first)
}
