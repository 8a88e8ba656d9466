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
}

// awsFamilies is from reference/instance-types.md of Karpenter's AWS provider. The retired families
// p2, p3 and g3, and which families get a vGPU, were not checked against a source.
var awsFamilies = map[string]awsFamily{
	"g3":      {gpu: "m60", sizes: map[string]int{"4xlarge": 1, "8xlarge": 2, "16xlarge": 4}},
	"g3s":     {gpu: "m60", sizes: map[string]int{"xlarge": 1}},
	"g4dn":    {gpu: "t4", sizes: map[string]int{"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 1, "12xlarge": 4, "metal": 8}},
	"g5":      {gpu: "a10g", sizes: awsG5Sizes},
	"g5g":     {gpu: "t4g", sizes: map[string]int{"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 2, "metal": 2}},
	"g6":      {gpu: "l4", sizes: awsG5Sizes},
	"g6e":     {gpu: "l40s", sizes: awsG5Sizes},
	"g6f":     {gpu: "l4", sizes: map[string]int{"large": 0, "xlarge": 0, "2xlarge": 0, "4xlarge": 0}, vgpu: true},
	"gr6":     {gpu: "l4", sizes: map[string]int{"4xlarge": 1, "8xlarge": 1}},
	"gr6f":    {gpu: "l4", sizes: map[string]int{"4xlarge": 0}, vgpu: true},
	"g7":      {gpu: "rtx-pro-4500", sizes: awsG7Sizes},
	"g7e":     {gpu: "rtx-pro-server-6000", sizes: awsG7Sizes},
	"p2":      {gpu: "k80", sizes: map[string]int{"xlarge": 1, "8xlarge": 8, "16xlarge": 16}},
	"p3":      {gpu: "v100", sizes: map[string]int{"2xlarge": 1, "8xlarge": 4, "16xlarge": 8}},
	"p3dn":    {gpu: "v100", sizes: map[string]int{"24xlarge": 8}},
	"p4d":     {gpu: "a100", sizes: map[string]int{"24xlarge": 8}},
	"p4de":    {gpu: "a100", sizes: map[string]int{"24xlarge": 8}},
	"p5":      {gpu: "h100", sizes: map[string]int{"4xlarge": 1, "48xlarge": 8}},
	"p5e":     {gpu: "h200", sizes: map[string]int{"48xlarge": 8}},
	"p5en":    {gpu: "h200", sizes: map[string]int{"48xlarge": 8}},
	"p6-b200": {gpu: "b200", sizes: map[string]int{"48xlarge": 8}},
	"p6-b300": {gpu: "b300", sizes: map[string]int{"48xlarge": 8}},
}

var (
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
