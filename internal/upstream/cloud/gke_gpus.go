package cloud

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// A gkeBoard is the GPU of one of GKE's accelerator types.
type gkeBoard struct {
	product string
	// sizes are the partition sizes that GKE's device plugin takes for it, or nil where they are not known.
	sizes []string
}

// gkeBoards is keyed by accelerator type. The sizes, and the names of the boards that have them, are from
// GoogleCloudPlatform/container-engine-accelerators 992db812: pkg/gpu/nvidia/mig and partition_gpu. Its plugin
// expects as many MIG devices on each GPU as fit. The other boards are inferred from the types' names.
var gkeBoards = map[string]gkeBoard{
	"nvidia-tesla-k80":      {product: "Tesla K80"},
	"nvidia-tesla-p4":       {product: "Tesla P4"},
	"nvidia-tesla-p100":     {product: "Tesla P100-PCIE-16GB"},
	"nvidia-tesla-v100":     {product: "Tesla V100-SXM2-16GB"},
	"nvidia-tesla-t4":       {product: "Tesla T4"},
	"nvidia-l4":             {product: "NVIDIA L4"},
	"nvidia-gb300":          {product: "NVIDIA GB300"},
	"nvidia-tesla-a100":     {"NVIDIA A100-SXM4-40GB", []string{"1g.5gb", "2g.10gb", "3g.20gb", "7g.40gb"}},
	"nvidia-a100-80gb":      {"NVIDIA A100-SXM4-80GB", gke80GBSizes},
	"nvidia-h100-80gb":      {"NVIDIA H100 80GB HBM3", gke80GBSizes},
	"nvidia-h100-mega-80gb": {"NVIDIA H100 80GB HBM3", gke80GBSizes},
	"nvidia-h200-141gb":     {"NVIDIA H200", []string{"1g.18gb", "1g.35gb", "2g.35gb", "3g.71gb", "4g.71gb", "7g.141gb"}},
	"nvidia-b200":           {"NVIDIA B200", []string{"1g.23gb", "1g.45gb", "2g.45gb", "3g.90gb", "4g.90gb", "7g.180gb"}},
	"nvidia-gb200":          {"NVIDIA GB200", []string{"1g.23gb", "1g.47gb", "2g.47gb", "3g.93gb", "4g.93gb", "7g.186gb"}},
	"nvidia-rtx-pro-6000": {"NVIDIA RTX PRO 6000 Blackwell Server Edition", []string{
		"1g.24gb", "1g.24gb+me", "1g.24gb+gfx", "1g.24gb+me.all", "1g.24gb-me",
		"2g.48gb", "2g.48gb+gfx", "2g.48gb+me.all", "2g.48gb-me", "4g.96gb", "4g.96gb+gfx",
	}},
}

var gke80GBSizes = []string{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "7g.80gb"}

var gkeStrategies = map[string]site.SharingStrategy{"time-sharing": site.TimeSlicing, "mps": site.MPS}

// GKEProduct returns the name of the board that a node's accelerator label stands for, or "".
func GKEProduct(labels map[string]string) string {
	// A virtual workstation has the same board, with another licence.
	return gkeBoards[strings.TrimSuffix(labels[site.LabelGKEAccelerator], "-vws")].product
}

// GKEGPUs returns how GKE partitions and shares a node's GPUs. managed is false if GKE's device plugin is not meant for the node.
func GKEGPUs(labels map[string]string) (p site.PlatformGPUs, managed bool) {
	if labels[site.LabelGKEAccelerator] == "" || labels[labelGKEOptOut] == "true" {
		return p, false
	}
	p.Profile = gpu.ProfileOfLabel(labels[labelGKEPartition])
	clients, _ := strconv.Atoi(labels[labelGKEClients])
	if strategy := gkeStrategies[labels[labelGKESharing]]; strategy != "" && clients > 1 && clients <= site.MaxReplicas {
		p.Sharing = strategy
		p.Replicas = clients
	}
	return p, true
}

// GKEPartitionSizes returns the MIG profiles by which GKE is known to partition a model, or nil.
func GKEPartitionSizes(m *gpu.Model) []string {
	for _, board := range gkeBoards {
		if slices.Contains(m.ProductNames(), board.product) {
			return board.sizes
		}
	}
	return nil
}

// GKELimitsRequests reports whether GKE's plugin gives a container one replica at most, on a node with that
// many GPUs or MIG devices. Under MPS it gives several if they must all be of one device.
func GKELimitsRequests(strategy site.SharingStrategy, devices int) bool {
	return strategy == site.TimeSlicing || devices > 1
}

// PartitionsGPUs reports whether a profile with an external advertiser is that of a platform which can partition and share GPUs.
func PartitionsGPUs(profile string) bool { return slices.Contains(gke.Profiles, profile) }

// GKEPoolSizes is PoolSizes for GKE.
func GKEPoolSizes(m snapshot.Measurements) map[string]int { return gke.PoolSizes(m) }

// GKENodeSize returns a node's pool, and the size that GKEPoolSizes would have for a pool of such nodes.
// The size is 0 unless GKE's device plugin is meant for the node.
func GKENodeSize(labels map[string]string, gpus int) (pool string, size int) {
	p, managed := GKEGPUs(labels)
	if !managed || labels[site.LabelMIGConfig] != "" {
		return "", 0
	}
	return labels[gke.PoolLabels[0]], gpus * max(p.Replicas, 1) * devicesPerGPU(p.Profile, labels)
}

// GKELabel returns a label by which GKE says that it partitions or shares a node's GPUs as p does. has is Unknown
// for any other key, and for the zero p, which a pool that says nothing also has.
func GKELabel(p site.PlatformGPUs, key string) (value string, has site.Truth) {
	if p == (site.PlatformGPUs{}) {
		return "", site.Unknown
	}
	switch {
	case key == labelGKEPartition && !strings.ContainsAny(p.Profile, "+-"): // A label spells a suffix in several ways.
		return p.Profile, site.TruthOf(p.Profile != "")
	case key == labelGKEClients && p.Replicas > 0:
		return strconv.Itoa(p.Replicas), site.Yes
	case key == labelGKESharing:
		for name, strategy := range gkeStrategies {
			if strategy == p.Sharing {
				return name, site.Yes
			}
		}
		return "", site.No
	}
	return "", site.Unknown
}
