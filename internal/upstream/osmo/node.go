package osmo

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Node is a node in its steady state. A rule that reads something unknown about it passes.
type Node struct {
	// Name is empty for a fleet's pool that has no nodes yet. Such a Node can admit a task, but counts as 0 nodes.
	Name  string
	Label site.LabelLookup
	// Taints omit the temporary ones.
	Taints []corev1.Taint
	// Allocatable omits CPU, memory and storage if they are unknown.
	Allocatable corev1.ResourceList
	// Devices counts the GPUs, MIG devices and replicas that the node advertises. It is negative if that is unknown.
	Devices int
	// Used is the total request of the node's pods that are not OSMO's.
	Used corev1.ResourceList
}

// IsOSMOs reports whether a pod with these labels is a task of a workflow.
func IsOSMOs(labels map[string]string) bool {
	return labels["osmo.workflow_id"] != "" || labels["osmo.task_name"] != ""
}

// forPod returns one of the node's variables as a pod sees it, or nil if it is
// unknown. A pod can have the whole node.
func (n Node) forPod(name string) any {
	switch name {
	case nodeCPU:
		cpu, known := n.Allocatable[corev1.ResourceCPU]
		if milli := cpu.MilliValue(); milli%1000 != 0 {
			return float64(milli) / 1000
		}
		return ifKnown(int(cpu.Value()), known)
	case nodeMemory:
		return n.size(corev1.ResourceMemory, 0)
	case nodeStorage:
		return n.size(corev1.ResourceEphemeralStorage, 0)
	case nodeGPU:
		return ifKnown(n.Devices, n.Devices >= 0)
	}
	return n.ofGPUs(name)
}

// forTask is forPod for a task, which shares the node with its sidecar and with the pods that are not OSMO's.
func (n Node) forTask(name string, sidecar amounts) any {
	switch name {
	case nodeCPU:
		cpu, known := n.Allocatable[corev1.ResourceCPU]
		free := float64(cpu.MilliValue()/1000) - sidecar.cpu - float64(n.Used.Cpu().MilliValue())/1000
		return ifKnown(max(0, int(free)), known)
	case nodeMemory:
		return n.size(corev1.ResourceMemory, sidecar.memory+float64(n.Used.Memory().Value()))
	case nodeStorage:
		return n.size(corev1.ResourceEphemeralStorage, sidecar.storage+float64(n.Used.StorageEphemeral().Value()))
	case nodeGPU:
		gpus, listed := n.Allocatable[gpu.Resource]
		used := n.Used[gpu.Resource]
		return ifKnown(max(0, int(gpus.Value()-used.Value())), listed || n.Devices >= 0)
	}
	return n.ofGPUs(name)
}

func (n Node) size(name corev1.ResourceName, taken float64) any {
	size, known := n.Allocatable[name]
	free := max(0, float64(size.Value())-taken)
	if name == corev1.ResourceMemory {
		free = math.Floor(free/1024) * 1024
	}
	return ifKnown(kibibytes(free), known)
}

// ofGPUs returns a variable that comes from GPU Feature Discovery's labels.
func (n Node) ofGPUs(name string) any {
	var text, absent string
	var known bool
	switch name {
	case nodeProduct:
		text, known = n.labels(site.LabelGPUProduct)
	case nodeGPUMemory:
		text, known = n.labels("nvidia.com/gpu.memory")
		text += "Mi"
		absent = "0Mi"
	case nodeDriver:
		text, known = n.labels("nvidia.com/cuda.driver-version.full")
		if !known {
			text, known = n.labels("nvidia.com/cuda.driver.major", "nvidia.com/cuda.driver.minor", "nvidia.com/cuda.driver.rev")
		}
	}
	if known {
		return text
	}
	return ifKnown(absent, n.Devices == 0)
}

// labels joins the values of labels with dots, if the node has them all.
func (n Node) labels(keys ...string) (string, bool) {
	parts := make([]string, len(keys))
	for i, key := range keys {
		value, has := n.Label(key)
		if has != site.Yes {
			return "", false
		}
		parts[i] = value
	}
	return strings.TrimSuffix(strings.Join(parts, "."), "."), true
}

func ifKnown(value any, known bool) any {
	if !known {
		return nil
	}
	return value
}
