package site

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Node is a Node object, with where it was read.
type Node struct {
	*corev1.Node
	Pos diag.Pos
	// ResourceSlices are the node's ResourceSlices whose driver is DRADriverName.
	ResourceSlices []*resourcev1.ResourceSlice
	labelPos       map[string]diag.Pos
}

// NewNode returns a Node read at pos. It calls locate for the positions of the few labels that findings quote.
func NewNode(node *corev1.Node, pos diag.Pos, locate func(label string) diag.Pos) *Node {
	n := &Node{Node: node, Pos: pos, labelPos: map[string]diag.Pos{}}
	for _, key := range append(OwnedLabels(), LabelMIGState, LabelGPUProduct, LabelGPUCount, LabelOSID) {
		if _, has := node.Labels[key]; has {
			n.labelPos[key] = locate(key)
		}
	}
	return n
}

// LabelPos returns where a label was set, or failing that where the node is.
func (n *Node) LabelPos(key string) diag.Pos { return n.labelPos[key].Or(n.Pos) }

// HasGPU reports whether anything on the node shows an NVIDIA GPU.
func (n *Node) HasGPU() bool {
	for key, prefix := range gpuLabels {
		if value := n.Labels[key]; value != "" && strings.HasPrefix(value, prefix) {
			return true
		}
	}
	tainted := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == gpu.Resource })
	return tainted || len(n.ResourceSlices) > 0 || len(PluginResources(n.Node)) > 0
}

// NotReady reports whether the node has a Ready condition that is not True. A node without one, as in a hand-written dump, is not NotReady.
func NotReady(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
}

// PluginResources returns the GPU resources that a device plugin advertises on the node. It
// leaves out those at 0, since the kubelet keeps a stopped plugin's resources at 0.
func PluginResources(n *corev1.Node) map[string]int {
	resources := map[string]int{}
	for name, quantity := range n.Status.Allocatable {
		if IsPluginResource(string(name)) && quantity.Value() > 0 {
			resources[string(name)] = int(quantity.Value())
		}
	}
	return resources
}

// IsPluginResource reports whether name is a resource that NVIDIA's device plugin can advertise.
func IsPluginResource(name string) bool {
	return name == gpu.Resource || name == gpu.SharedResource(gpu.Resource) || strings.HasPrefix(name, gpu.MIGResource(""))
}

// DRADevices counts the devices in one node's ResourceSlices by MIG profile, with "" for
// whole GPUs. Only the newest generation of each resource pool counts.
func DRADevices(nodeSlices []*resourcev1.ResourceSlice) map[string]int {
	newest := map[string]int64{}
	for _, s := range nodeSlices {
		if s.Spec.Driver == DRADriverName {
			newest[s.Spec.Pool.Name] = max(newest[s.Spec.Pool.Name], s.Spec.Pool.Generation)
		}
	}
	devices := map[string]int{}
	for _, s := range nodeSlices {
		if s.Spec.Driver != DRADriverName || s.Spec.Pool.Generation < newest[s.Spec.Pool.Name] {
			continue
		}
		for _, d := range s.Spec.Devices {
			if kind := Attribute(d, "type"); kind == "gpu" || kind == "mig" {
				devices[Attribute(d, "profile")]++
			}
		}
	}
	return devices
}

// Attribute returns a string attribute of one of NVIDIA's DRA devices, or "".
func Attribute(d resourcev1.Device, name string) string {
	for _, key := range []string{name, DRADriverName + "/" + name} {
		if s := d.Attributes[resourcev1.QualifiedName(key)].StringValue; s != nil {
			return *s
		}
	}
	return ""
}
