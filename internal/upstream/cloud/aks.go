package cloud

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

var aks = Provider{
	Name:    "AKS",
	Flag:    "aks-gpu-pools",
	Help:    "a `FILE` with the output of az aks nodepool list",
	Command: "az aks nodepool list --resource-group GROUP --cluster-name CLUSTER --output json",
	Keys:    []string{KeyPoolCount, KeyPools, KeyPoolSizes, keyLockedLabels, keyLockedTaints, keyDriver},
	parse:   parseAKS,
	groups:  aksGroups,
	Scales:  site.Azure,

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

func isAzureGPUSize(size string) bool {
	return azureGPUSize.MatchString(size) && !azureAMDSize.MatchString(size)
}

type aksPool struct {
	Name       string            `json:"name"`
	VMSize     string            `json:"vmSize"`
	MIGProfile string            `json:"gpuInstanceProfile"`
	Tags       map[string]string `json:"tags"`
	// AKS's webhook refuses to change Labels and Taints on a node. A taint is written key=value:effect.
	Labels map[string]string `json:"nodeLabels"`
	Taints []string          `json:"nodeTaints"`
	// StartupTaints are the only ones that a controller can remove.
	StartupTaints []string `json:"nodeInitializationTaints"`
	Autoscaled    *bool    `json:"enableAutoScaling"`
	Count         *int     `json:"count"`
	Min           *int     `json:"minCount"`
	Max           *int     `json:"maxCount"`
	GPUProfile    struct {
		Driver string `json:"driver"`
		NVIDIA struct {
			ManagementMode string `json:"managementMode"`
		} `json:"nvidia"`
	} `json:"gpuProfile"`
	// Machines has the sizes of a pool of the type VirtualMachines, whose VMSize is empty.
	Machines struct {
		Scale struct {
			Manual    aksScales `json:"manual"`
			Autoscale aksScales `json:"autoscale"`
		} `json:"scale"`
	} `json:"virtualMachinesProfile"`
}

// An aksScale is a scale profile. Some versions of the API have Size, and others Sizes.
type aksScale struct {
	Size  string   `json:"size"`
	Sizes []string `json:"sizes"`
}

type aksScales []aksScale

// UnmarshalJSON reads a list of scale profiles, or a single one.
func (s *aksScales) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(asArray(text), (*[]aksScale)(s))
}

func parseAKS(content []byte) (snapshot.Data, error) {
	pools, err := decodePools[aksPool](content, "vmSize")
	if err != nil {
		return nil, err
	}
	modes := byPool{}
	sizes := byPool{}
	locked := byPool{}
	taints := byPool{}
	for _, p := range pools {
		vmSizes := p.vmSizes()
		if !slices.ContainsFunc(vmSizes, isAzureGPUSize) {
			continue
		}
		modes[p.Name] = p.driverMode()
		sizes.setSize(p.Name, mostGPUs(vmSizes, isAzureGPUSize, gpusOfAzureSize)*devicesPerGPU(p.MIGProfile, p.Labels))
		locked.setList(p.Name, slices.Sorted(maps.Keys(p.Labels)))
		taints.setList(p.Name, p.taintKeys())
	}
	d := poolData(keyDriver, modes, sizes)
	locked.writeTo(d, keyLockedLabels)
	taints.writeTo(d, keyLockedTaints)
	return d, nil
}

func aksGroups(content []byte) []NodeGroup {
	pools, _ := decodePools[aksPool](content, "vmSize")
	var groups []NodeGroup
	for _, p := range pools {
		g := NodeGroup{
			Name: p.Name, InstanceTypes: p.vmSizes(), Labels: p.Labels, Tags: p.Tags,
			Taints: ParseTaints(p.Taints), StartupTaints: ParseTaints(p.StartupTaints), Min: p.Min, Max: p.Max, MIGProfile: p.MIGProfile,
		}
		switch {
		case len(p.Machines.Scale.Autoscale) > 0:
			g.Autoscaled = site.Yes
		case p.Autoscaled != nil:
			g.Autoscaled = site.TruthOf(*p.Autoscaled)
		}
		if g.Autoscaled == site.No {
			g.Min = p.Count
			g.Max = p.Count
		}
		if slices.ContainsFunc(g.InstanceTypes, isAzureGPUSize) {
			g.Labels = labels.Merge(g.Labels, labels.Set{site.LabelAKSAccelerator: "nvidia"})
		}
		g.HostPlugin = site.TruthOf(p.driverMode() == "Managed")
		groups = append(groups, g)
	}
	return groups
}

// AKSProfile returns the MIG profile with which a gpuInstanceProfile fills each GPU of a model, or "". By mig-partition.sh
// of Azure/AgentBaker, it is the plain one with that many compute slices and the least memory.
func AKSProfile(m *gpu.Model, instanceProfile string) string {
	if m == nil {
		return ""
	}
	var least gpu.Profile
	for _, name := range m.ProfileNames() {
		p, _ := m.Profile(name)
		matches := strings.EqualFold(instanceProfile, fmt.Sprintf("MIG%dg", p.ComputeSlices)) && strings.HasSuffix(name, "gb")
		if matches && (least.Name == "" || p.MemorySlices < least.MemorySlices) {
			least = p
		}
	}
	return least.Name
}

func (p aksPool) vmSizes() []string {
	sizes := []string{p.VMSize}
	for _, scale := range slices.Concat(p.Machines.Scale.Manual, p.Machines.Scale.Autoscale) {
		sizes = append(sizes, scale.Size)
		sizes = append(sizes, scale.Sizes...)
	}
	return sizes
}

func (p aksPool) taintKeys() []string {
	var keys []string
	for _, taint := range ParseTaints(p.Taints) {
		keys = append(keys, site.TaintKey(taint))
	}
	return keys
}

// driverMode follows a node's set-up in Azure/AgentBaker, cse_main.sh, which also reads two of the pool's tags.
func (p aksPool) driverMode() string {
	switch {
	case p.tagged("SkipGPUDriverInstall"):
		return "None"
	case p.tagged("EnableManagedGPUExperience") || strings.EqualFold(p.GPUProfile.NVIDIA.ManagementMode, "Managed"):
		return "Managed"
	}
	return cmp.Or(p.GPUProfile.Driver, "Install")
}

// tagged reports whether the pool sets a tag to true, in any letter case.
func (p aksPool) tagged(name string) bool {
	for key, value := range p.Tags {
		if strings.EqualFold(key, name) && strings.EqualFold(value, "true") {
			return true
		}
	}
	return false
}
