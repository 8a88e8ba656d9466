package cloud

import (
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

var aks = Provider{
	Name:    "AKS",
	Flag:    "aks-gpu-pools",
	Help:    "a `FILE` with the output of az aks nodepool list",
	Command: "az aks nodepool list --resource-group GROUP --cluster-name CLUSTER --output json",
	Keys:    []string{KeyPoolCount, KeyPools, KeyPoolSizes, keyDriver},
	parse:   parseAKS,

	PoolLabels:      []string{"kubernetes.azure.com/agentpool"},
	GPULabel:        site.LabelAKSAccelerator,
	AddsTolerations: true,

	Profiles:       []string{"aks=azure-managed", "aks=operator-managed"},
	NoDriverOption: "--gpu-driver none",
}

var (
	azureGPUSize = regexp.MustCompile(`(?i)^standard_n[cdv]`)
	// azureAMDSize matches the VM sizes with AMD GPUs. That includes the NVv4 sizes, whose names do not mention the GPU.
	azureAMDSize = regexp.MustCompile(`(?i)_mi300x|_mi325x|_v620|_v710|^standard_nv\d+ah?s_v4$`)
)

type aksPool struct {
	Name       string            `json:"name"`
	VMSize     string            `json:"vmSize"`
	MIGProfile string            `json:"gpuInstanceProfile"`
	Labels     map[string]string `json:"nodeLabels"`
	GPUProfile struct {
		Driver string `json:"driver"`
		NVIDIA *struct {
			ManagementMode string `json:"managementMode"`
		} `json:"nvidia"`
	} `json:"gpuProfile"`
}

func parseAKS(content []byte) (snapshot.Data, error) {
	pools, err := decodePools[aksPool](content, "vmSize")
	if err != nil {
		return nil, err
	}
	var list poolList
	for _, p := range pools {
		if azureGPUSize.MatchString(p.VMSize) && !azureAMDSize.MatchString(p.VMSize) {
			gpus := azureGPUs[strings.TrimPrefix(strings.ToLower(p.VMSize), "standard_")]
			list.add(p.Name, p.driverMode(), gpus*devicesPerGPU(p.MIGProfile, p.Labels))
		}
	}
	return list.data(keyDriver), nil
}

func (p aksPool) driverMode() string {
	switch profile := p.GPUProfile; {
	case profile.NVIDIA != nil && !strings.EqualFold(profile.NVIDIA.ManagementMode, "Unmanaged"):
		return "Managed"
	case profile.Driver != "":
		return profile.Driver
	}
	return "Install"
}
