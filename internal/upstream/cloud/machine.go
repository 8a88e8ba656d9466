package cloud

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Machine is what is known of an instance type. Each number is 0, and each name empty, where it is unknown.
type Machine struct {
	Instance
	HasGPUs site.Truth
	// Product is the name that the driver reports for its GPUs.
	Product                       string
	CPUs, MemoryMiB, GPUMemoryMiB int64
	Arch                          string
}

var (
	awsTypeName    = regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`)
	googleTypeName = regexp.MustCompile(`^[a-z]\d[a-z]?-[a-z]+`)
)

// MachineOf describes an instance type of AWS, Azure or Google Cloud.
func MachineOf(instanceType string) Machine {
	switch {
	case awsTypeName.MatchString(instanceType):
		return awsMachine(instanceType)
	case strings.HasPrefix(strings.ToLower(instanceType), "standard_"):
		return azureMachine(instanceType)
	case googleTypeName.MatchString(instanceType):
		return googleMachine(instanceType)
	}
	return Machine{}
}

// AWSTypes returns the sorted instance types of EC2 that are known to have NVIDIA GPUs.
func AWSTypes() []string {
	var types []string
	for name, family := range awsFamilies {
		for size := range family.sizes {
			types = append(types, name+"."+size)
		}
	}
	slices.Sort(types)
	return types
}

func awsMachine(instanceType string) Machine {
	instance, known := AWSInstance(instanceType)
	switch {
	case !isAWSGPUInstance(instanceType):
		return Machine{HasGPUs: site.No}
	case !known:
		return Machine{}
	}
	name, size, _ := strings.Cut(instanceType, ".")
	family := awsFamilies[name]
	m := Machine{Instance: instance, HasGPUs: site.Yes, Product: family.product, GPUMemoryMiB: family.gpuMiB, Arch: "amd64"}
	if family.arm {
		m.Arch = "arm64"
	}
	switch size {
	case "metal":
		m.CPUs = family.metalCPUs
	case "large":
		m.CPUs = 2
	default:
		times, _ := strconv.ParseInt(strings.TrimSuffix(size, "xlarge"), 10, 64)
		m.CPUs = 4 * max(times, 1)
	}
	m.MemoryMiB = 1024 * cmp.Or(family.gib[size], family.gibPerCPU*m.CPUs)
	return m
}

// products names the GPUs of Azure's sizes and Google's machine types, as the driver reports them. It was not checked against a source.
var products = []struct {
	types   *regexp.Regexp
	product string
}{
	{regexp.MustCompile(`^standard_nc\d+as_t4_v3$`), "Tesla T4"},
	{regexp.MustCompile(`^standard_nc\d+r?s_v3$`), "Tesla V100-PCIE-16GB"},
	{regexp.MustCompile(`^standard_nd40rs_v2$`), "Tesla V100-SXM2-32GB"},
	{regexp.MustCompile(`^standard_nc\d+ads_a100_v4$`), "NVIDIA A100 80GB PCIe"},
	{regexp.MustCompile(`^standard_nd96asr_v4$|^a2-(high|mega)gpu-`), "NVIDIA A100-SXM4-40GB"},
	{regexp.MustCompile(`^standard_nd96amsr_a100_v4$|^a2-ultragpu-`), "NVIDIA A100-SXM4-80GB"},
	{regexp.MustCompile(`^standard_nc\d+adi?s_h100_v5$`), "NVIDIA H100 NVL"},
	{regexp.MustCompile(`^standard_nd96isr_h100_v5$|^a3-(high|mega|edge)gpu-`), "NVIDIA H100 80GB HBM3"},
	{regexp.MustCompile(`^standard_nd96isr_h200_v5$|^a3-ultragpu-`), "NVIDIA H200"},
	{regexp.MustCompile(`^a4-highgpu-`), "NVIDIA B200"},
	{regexp.MustCompile(`^g2-`), "NVIDIA L4"},
}

func productOf(instanceType string) string {
	for _, p := range products {
		if p.types.MatchString(strings.ToLower(instanceType)) {
			return p.product
		}
	}
	return ""
}

// AzureSizes returns the sorted VM sizes whose number of NVIDIA GPUs is known, spelled as Azure does.
func AzureSizes() []string {
	var sizes []string
	for _, size := range slices.Sorted(maps.Keys(azureGPUs)) {
		parts := strings.Split(size, "_")
		parts[0] = strings.ToUpper(size[:2]) + parts[0][2:]
		if len(parts) == 3 {
			parts[1] = strings.ToUpper(parts[1])
		}
		sizes = append(sizes, "Standard_"+strings.Join(parts, "_"))
	}
	return sizes
}

var azureCPUs = regexp.MustCompile(`\d+`)

func azureMachine(size string) Machine {
	if !isAzureGPUSize(size) {
		return Machine{HasGPUs: site.No}
	}
	instance, known := azureInstance(size)
	if !known {
		return Machine{}
	}
	m := Machine{Instance: instance, HasGPUs: site.Yes, Product: productOf(size)}
	if instance.GPUs > 0 {
		m.CPUs, _ = strconv.ParseInt(azureCPUs.FindString(size), 10, 64)
		m.Arch = "amd64"
	}
	return m
}

func googleMachine(machineType string) Machine {
	if gpus := gpusOfGoogleMachine(machineType); gpus > 0 {
		return Machine{Instance: Instance{GPUs: gpus}, HasGPUs: site.Yes, Product: productOf(machineType)}
	}
	// GPUs come with the families A and G, and can be attached to N1.
	if machineType[0] == 'a' || machineType[0] == 'g' || strings.HasPrefix(machineType, "n1-") {
		return Machine{}
	}
	return Machine{HasGPUs: site.No}
}
