package cloud

import "strings"

// An Instance is the NVIDIA GPUs of a cloud's machine type.
type Instance struct {
	// GPU is the product as the cloud names it. For AWS it is the value of Karpenter's label instance-gpu-name.
	GPU string
	// GPUs is their number, or 0 where that is unknown or the machine has only a part of one.
	GPUs int
	// VGPU is set where the machine gets a vGPU, which needs NVIDIA's GRID driver.
	VGPU bool
}

type awsFamily struct {
	gpu   string
	sizes map[string]int
	vgpu  bool
	// product is the name that the driver reports, which was not checked against a source. gpuMiB is EC2's figure for one GPU.
	product string
	gpuMiB  int64
	// gibPerCPU gives the memory of the sizes that are not in gib. It is 0 where that is unknown.
	gibPerCPU int64
	gib       map[string]int64
	metalCPUs int64
	arm       bool
}

// awsFamilies is from reference/instance-types.md of Karpenter's AWS provider. The retired families
// p2, p3 and g3, and which families get a vGPU, were not checked against a source.
var awsFamilies = map[string]awsFamily{
	"g3":  {gpu: "m60", sizes: map[string]int{"4xlarge": 1, "8xlarge": 2, "16xlarge": 4}, product: "Tesla M60"},
	"g3s": {gpu: "m60", sizes: map[string]int{"xlarge": 1}, product: "Tesla M60"},
	"g4dn": {
		gpu: "t4", sizes: map[string]int{"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 1, "12xlarge": 4, "metal": 8},
		product: "Tesla T4", gpuMiB: 16384, gibPerCPU: 4, metalCPUs: 96,
	},
	"g5": {gpu: "a10g", sizes: awsG5Sizes, product: "NVIDIA A10G", gpuMiB: 22888, gibPerCPU: 4},
	"g5g": {
		gpu: "t4g", sizes: map[string]int{"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 2, "metal": 2},
		product: "NVIDIA T4G", gpuMiB: 16384, gibPerCPU: 2, metalCPUs: 64, arm: true,
	},
	"g6":   {gpu: "l4", sizes: awsG5Sizes, product: "NVIDIA L4", gpuMiB: 22888, gibPerCPU: 4},
	"g6e":  {gpu: "l40s", sizes: awsG5Sizes, product: "NVIDIA L40S", gpuMiB: 45776, gibPerCPU: 8},
	"g6f":  {gpu: "l4", sizes: map[string]int{"large": 0, "xlarge": 0, "2xlarge": 0, "4xlarge": 0}, vgpu: true, gibPerCPU: 4},
	"gr6":  {gpu: "l4", sizes: map[string]int{"4xlarge": 1, "8xlarge": 1}, product: "NVIDIA L4", gpuMiB: 22888, gibPerCPU: 8},
	"gr6f": {gpu: "l4", sizes: map[string]int{"4xlarge": 0}, vgpu: true, gibPerCPU: 8},
	"g7":   {gpu: "rtx-pro-4500", sizes: awsG7Sizes, product: "NVIDIA RTX PRO 4500 Blackwell Server Edition", gpuMiB: 32768, gibPerCPU: 4},
	"g7e": {
		gpu: "rtx-pro-server-6000", sizes: awsG7Sizes,
		product: "NVIDIA RTX PRO 6000 Blackwell Server Edition", gpuMiB: 98304,
		gibPerCPU: 8, gib: map[string]int64{"12xlarge": 512, "24xlarge": 1024, "48xlarge": 2048},
	},
	"p2":   {gpu: "k80", sizes: map[string]int{"xlarge": 1, "8xlarge": 8, "16xlarge": 16}, product: "Tesla K80"},
	"p3":   {gpu: "v100", sizes: map[string]int{"2xlarge": 1, "8xlarge": 4, "16xlarge": 8}, product: "Tesla V100-SXM2-16GB"},
	"p3dn": {gpu: "v100", sizes: map[string]int{"24xlarge": 8}, product: "Tesla V100-SXM2-32GB", gpuMiB: 32768, gibPerCPU: 8},
	"p4d":  {gpu: "a100", sizes: map[string]int{"24xlarge": 8}, product: "NVIDIA A100-SXM4-40GB", gpuMiB: 40960, gibPerCPU: 12},
	"p4de": {gpu: "a100", sizes: map[string]int{"24xlarge": 8}, product: "NVIDIA A100-SXM4-80GB", gpuMiB: 81920, gibPerCPU: 12},
	"p5": {
		gpu: "h100", sizes: map[string]int{"4xlarge": 1, "48xlarge": 8},
		product: "NVIDIA H100 80GB HBM3", gpuMiB: 81920, gibPerCPU: 16, gib: awsTwoTiB,
	},
	"p5e":     {gpu: "h200", sizes: map[string]int{"48xlarge": 8}, product: "NVIDIA H200", gpuMiB: 144384, gib: awsTwoTiB},
	"p5en":    {gpu: "h200", sizes: map[string]int{"48xlarge": 8}, product: "NVIDIA H200", gpuMiB: 144384, gib: awsTwoTiB},
	"p6-b200": {gpu: "b200", sizes: map[string]int{"48xlarge": 8}, product: "NVIDIA B200", gpuMiB: 183359, gib: awsTwoTiB},
	"p6-b300": {
		gpu: "b300", sizes: map[string]int{"48xlarge": 8},
		product: "NVIDIA B300 SXM6 AC", gpuMiB: 275040, gib: map[string]int64{"48xlarge": 4096},
	},
}

var (
	awsTwoTiB  = map[string]int64{"48xlarge": 2048}
	awsG5Sizes = map[string]int{"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 1, "12xlarge": 4, "24xlarge": 4, "48xlarge": 8}
	awsG7Sizes = map[string]int{"2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "12xlarge": 2, "24xlarge": 4, "48xlarge": 8}
)

// AWSInstance returns the GPUs of an EC2 instance type. A type that it does not know may have any GPUs.
func AWSInstance(instanceType string) (instance Instance, known bool) {
	name, size, _ := strings.Cut(instanceType, ".")
	family := awsFamilies[name]
	gpus, known := family.sizes[size]
	if !known {
		return Instance{}, false
	}
	return Instance{GPU: family.gpu, GPUs: gpus, VGPU: family.vgpu}, true
}
