package nvidia

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// DRADriver is the name under which the DRA kubelet plugin publishes GPUs.
const DRADriver = "gpu.nvidia.com"

// Devices returns what the DRA kubelet plugin finds on h. A GPU in MIG mode
// appears only as its instances. The node's name makes the UUIDs unique.
func (h Host) Devices(node string) []resourcev1.Device {
	var devices []resourcev1.Device
	for index, g := range h.GPUs {
		if !g.MIG {
			devices = append(devices, h.wholeDevice(node, index))
		}
		for _, instance := range g.Instances {
			devices = append(devices, h.migDevice(node, index, instance))
		}
	}
	return devices
}

func (h Host) wholeDevice(node string, index int) resourcev1.Device {
	name := fmt.Sprintf("gpu-%d", index)
	return resourcev1.Device{
		Name: name,
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"type":                  text("gpu"),
			"uuid":                  text(uuid("GPU", node, name)),
			"productName":           text(h.Model.Product),
			"brand":                 text("Nvidia"),
			"architecture":          text(h.Model.architecture),
			"cudaComputeCapability": version(fmt.Sprintf("%d.%d", h.Model.major, h.Model.minor)),
			"driverVersion":         version(h.Driver),
			"cudaDriverVersion":     version("13.0"),

			"resource.kubernetes.io/pciBusID": text(fmt.Sprintf("%04x:01:00.0", index)),
			"resource.kubernetes.io/pcieRoot": text(fmt.Sprintf("pci%04x:00", index)),
		},
		Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": mebibytes(h.Model.memoryMiB)},
	}
}

func (h Host) migDevice(node string, index int, instance Instance) resourcev1.Device {
	p, _ := h.Model.profile(instance.Profile)
	d := h.wholeDevice(node, index)
	d.Name += fmt.Sprintf("-mig-%s-%d-%d", strings.NewReplacer(".", "", "+", "-").Replace(p.name), p.id, instance.Start)
	d.Attributes["type"] = text("mig")
	d.Attributes["profile"] = text(p.name)
	d.Attributes["parentUUID"] = d.Attributes["uuid"]
	d.Attributes["uuid"] = text(uuid("MIG", node, d.Name))
	d.Capacity["memory"] = mebibytes(h.Model.instanceMiB(p))
	// The engine counts are plausible, not those of a real GPU.
	engines := map[resourcev1.QualifiedName]int{
		"multiprocessors": 16 * p.compute, "copyEngines": p.compute, "decoders": p.compute,
		"encoders": 0, "jpegEngines": p.compute, "ofaEngines": 0,
	}
	for i := range p.width {
		engines[resourcev1.QualifiedName("memorySlice"+strconv.Itoa(instance.Start+i))] = 1
	}
	for name, count := range engines {
		d.Capacity[name] = resourcev1.DeviceCapacity{Value: *resource.NewQuantity(int64(count), resource.DecimalSI)}
	}
	return d
}

func text(s string) resourcev1.DeviceAttribute { return resourcev1.DeviceAttribute{StringValue: &s} }

// version turns a driver's version into a semantic one: 610.43.02 is 610.43.2.
func version(s string) resourcev1.DeviceAttribute {
	var numbers [3]int
	for i, part := range strings.SplitN(s, ".", len(numbers)) {
		numbers[i], _ = strconv.Atoi(part)
	}
	return resourcev1.DeviceAttribute{VersionValue: new(fmt.Sprintf("%d.%d.%d", numbers[0], numbers[1], numbers[2]))}
}

func mebibytes(n int) resourcev1.DeviceCapacity {
	return resourcev1.DeviceCapacity{Value: *resource.NewQuantity(int64(n)<<20, resource.BinarySI)}
}

func uuid(kind, node, device string) string {
	sum := sha256.Sum256([]byte(node + "/" + device))
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", kind, sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
