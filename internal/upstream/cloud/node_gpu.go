package cloud

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

const labelKarpenterGPU = "karpenter.k8s.aws/instance-gpu-name"

// NamesGPU reports whether InstanceOf reads the label.
func NamesGPU(key string) bool {
	return key == corev1.LabelInstanceTypeStable || key == labelKarpenterGPU || key == site.LabelGKEAccelerator
}

// InstanceOf returns the GPUs that a cloud's labels name, and the label that does so, or "". providerID may be empty.
func InstanceOf(labels map[string]string, providerID string) (instance Instance, label string) {
	machineType := labels[corev1.LabelInstanceTypeStable]
	// Private clouds give their flavours names like those of EC2, with other GPUs.
	mayBeAWS := providerID == "" || strings.HasPrefix(providerID, "aws:")
	if instance, known := AWSInstance(machineType); known && mayBeAWS {
		return instance, corev1.LabelInstanceTypeStable
	}
	if instance, known := azureInstance(machineType); known {
		return instance, corev1.LabelInstanceTypeStable
	}
	for _, key := range []string{labelKarpenterGPU, site.LabelGKEAccelerator} {
		if name := labels[key]; name != "" {
			return Instance{GPU: name}, key
		}
	}
	return Instance{}, ""
}

// azureSeries names the GPU of the VM sizes, in lower case and without "standard_". The sizes with a vGPU are those to
// which Azure/AgentBaker gives the GRID driver. The series whose names lack the GPU were not checked against a source.
var azureSeries = []struct {
	sizes *regexp.Regexp
	gpu   string
	vgpu  bool
}{
	{sizes: regexp.MustCompile(`^nv\d+adm?s_a10_v5$|^nc\d+ads_a10_v4$`), gpu: "a10", vgpu: true},
	{sizes: regexp.MustCompile(`_rtxpro6000bse_v6$`), gpu: "rtx-pro-server-6000", vgpu: true},
	{sizes: regexp.MustCompile(`^nc\d+r?(_promo)?$`), gpu: "k80"},
	{sizes: regexp.MustCompile(`^nv\d+(_promo|s_v[23])?$`), gpu: "m60"},
	{sizes: regexp.MustCompile(`^nc\d+r?s_v2$`), gpu: "p100"},
	{sizes: regexp.MustCompile(`^nd\d+r?s$`), gpu: "p40"},
	{sizes: regexp.MustCompile(`^nc\d+r?s_v3$|^nd40r?s_v2$`), gpu: "v100"},
	{sizes: regexp.MustCompile(`^nd96am?sr?_v4$`), gpu: "a100"},
}

var azureNamedGPU = regexp.MustCompile(`_(t4|a100|h100|h200|gb200|gb300)_v\d+$`)

func azureInstance(vmSize string) (instance Instance, known bool) {
	if !isAzureGPUSize(vmSize) {
		return Instance{}, false
	}
	size := strings.TrimPrefix(strings.ToLower(vmSize), "standard_")
	if m := azureNamedGPU.FindStringSubmatch(size); m != nil {
		return Instance{GPU: m[1], GPUs: gpusOfAzureSize(vmSize)}, true
	}
	for _, series := range azureSeries {
		if series.sizes.MatchString(size) {
			return Instance{GPU: series.gpu, GPUs: gpusOfAzureSize(vmSize), VGPU: series.vgpu}, true
		}
	}
	return Instance{}, false
}
