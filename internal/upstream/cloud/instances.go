package cloud

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// azureGPUs is the number of GPUs by VM size, in lower case and without "standard_".
var azureGPUs = map[string]int{
	"nc6s_v2": 1, "nc12s_v2": 2, "nc24s_v2": 4, "nc24rs_v2": 4,
	"nc6s_v3": 1, "nc12s_v3": 2, "nc24s_v3": 4, "nc24rs_v3": 4,
	"nc4as_t4_v3": 1, "nc8as_t4_v3": 1, "nc16as_t4_v3": 1, "nc64as_t4_v3": 4,
	"nc24ads_a100_v4": 1, "nc48ads_a100_v4": 2, "nc96ads_a100_v4": 4,
	"nc40ads_h100_v5": 1, "nc80adis_h100_v5": 2,
	"nd40rs_v2": 8, "nd96asr_v4": 8, "nd96amsr_a100_v4": 8, "nd96isr_h100_v5": 8, "nd96isr_h200_v5": 8,
	"nv6ads_a10_v5": 1, "nv12ads_a10_v5": 1, "nv18ads_a10_v5": 1, "nv36ads_a10_v5": 1, "nv36adms_a10_v5": 1, "nv72ads_a10_v5": 2,
}

// GPUsOf returns the number of GPUs of an instance type of AWS, Azure or Google Cloud, or 0 if it is not known.
func GPUsOf(instanceType string) int {
	return cmp.Or(gpusOfAWSInstance(instanceType), gpusOfAzureSize(instanceType), gpusOfGoogleMachine(instanceType))
}

// googleGPUs is the number of GPUs of the machine types whose name does not end with it, as those of googleCounted do.
var (
	googleGPUs = map[string]int{
		"g2-standard-4": 1, "g2-standard-8": 1, "g2-standard-12": 1, "g2-standard-16": 1, "g2-standard-32": 1,
		"g2-standard-24": 2, "g2-standard-48": 4, "g2-standard-96": 8,
	}
	googleCounted = regexp.MustCompile(`^a\dx?-[a-z]+gpu-(\d{1,2})g$`)
)

func gpusOfGoogleMachine(machineType string) int {
	if m := googleCounted.FindStringSubmatch(machineType); m != nil {
		count, _ := strconv.Atoi(m[1])
		return count
	}
	return googleGPUs[machineType]
}

func gpusOfAWSInstance(instanceType string) int {
	instance, _ := AWSInstance(instanceType)
	return instance.GPUs
}

func gpusOfAzureSize(size string) int {
	return azureGPUs[strings.TrimPrefix(strings.ToLower(size), "standard_")]
}

// mostGPUs returns the largest number of GPUs among the machine types that have GPUs, or 0 if the number of any is unknown.
func mostGPUs(types []string, hasGPUs func(string) bool, gpus func(string) int) int {
	var counts []int
	for _, t := range types {
		if hasGPUs(t) {
			counts = append(counts, gpus(t))
		}
	}
	if len(counts) == 0 || slices.Contains(counts, 0) {
		return 0
	}
	return slices.Max(counts)
}

// mostMIGDevices is the most MIG devices that any GPU can be partitioned into.
const mostMIGDevices = 7

// devicesPerGPU returns the most devices that one GPU can be partitioned into, given the
// cloud's own MIG profile, such as 3g.20gb or MIG3g, and the nodes' labels.
func devicesPerGPU(profile string, labels map[string]string) int {
	profile = strings.TrimPrefix(strings.ToLower(profile), "mig")
	config := labels["nvidia.com/mig.config"]
	switch {
	case profile != "" && profile[0] >= '1' && profile[0] <= '7':
		return mostMIGDevices / int(profile[0]-'0')
	case profile != "" || config != "" && config != "all-disabled":
		return mostMIGDevices
	}
	return 1
}
