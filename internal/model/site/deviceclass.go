package site

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// DRADriverName is the driver name in the ResourceSlices that list NVIDIA's GPUs. It is also
// the name of the DeviceClass for whole GPUs in the driver's chart.
const DRADriverName = "gpu.nvidia.com"

// DomainDriverName is the driver name in the ResourceSlices that list the devices of ComputeDomains.
const DomainDriverName = "compute-domain.nvidia.com"

// ChannelClass is the DeviceClass through which a pod joins a ComputeDomain.
const ChannelClass = "compute-domain-default-channel.nvidia.com"

// MIGClass and VFIOClass are the DeviceClasses of the driver's chart for MIG devices, and for GPUs that are passed through.
const (
	MIGClass  = "mig.nvidia.com"
	VFIOClass = "vfio.gpu.nvidia.com"
)

// A DeviceClass selects DRA devices, and may give them an extended resource name.
type DeviceClass struct {
	Name string
	Pos  diag.Pos
	// Selectors are CEL expressions that must all be true.
	Selectors []string
	Resource  Fact[string]
	// Config is what the class tells the drivers of its devices.
	Config []resourcev1.DeviceClassConfiguration
	// Ours is set on a class that gpufleet rendered.
	Ours bool
}

// ChartDeviceClasses returns the names of the DeviceClasses that the DRA driver's chart can create.
func ChartDeviceClasses() []string {
	return []string{
		DRADriverName, MIGClass, VFIOClass,
		"compute-domain-daemon.nvidia.com", ChannelClass,
	}
}

// DeviceQuotaKey returns the key under which a ResourceQuota counts the devices of the claims that name a DeviceClass.
func DeviceQuotaKey(class string) string { return class + corev1.ResourceClaimsPerClass }

// DeviceAttribute returns the CEL for one attribute of NVIDIA's devices.
func DeviceAttribute(name string) string {
	return fmt.Sprintf("device.attributes['%s'].%s", DRADriverName, name)
}

// DeviceSelector returns the CEL that selects NVIDIA's devices of the type
// "gpu" or "mig". It must come before any test of the profile: a whole GPU has
// none, and the error would stop the scheduler's search.
func DeviceSelector(kind string) string {
	return fmt.Sprintf("device.driver == '%s' && %s == '%s'", DRADriverName, DeviceAttribute("type"), kind)
}
