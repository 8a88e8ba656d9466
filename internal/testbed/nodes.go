package testbed

import (
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// A Node describes a machine to add.
type Node struct {
	Name string
	// Model is a fleet's name for the GPU, such as "l40". Empty means no GPU.
	Model  string
	GPUs   int
	Labels map[string]string
	Taints []corev1.Taint
	// Undiscovered leaves out the label by which Node Feature Discovery shows a GPU, sim.LabelPCI.
	Undiscovered bool
}

// AddNode joins a machine with whole GPUs to the cluster.
func (b *Bed) AddNode(n Node) {
	b.t.Helper()
	labels := map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	var host nvidia.Host
	if n.Model != "" {
		var err error
		host, err = nvidia.NewHost(n.Model, n.GPUs)
		b.must(err)
	}
	if n.Model != "" && !n.Undiscovered {
		labels[sim.LabelPCI] = "true"
	}
	maps.Copy(labels, n.Labels)
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("64"),
		corev1.ResourceMemory:           resource.MustParse("512Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	b.join(host, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: n.Taints},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion: b.version, OperatingSystem: "linux", Architecture: labels[corev1.LabelArchStable],
		}},
	})
}

func (b *Bed) join(host nvidia.Host, node *corev1.Node) {
	b.t.Helper()
	b.Sim.Plug(node.Name, host)
	// A node that is created NotReady would keep its taint until the node controller's next pass.
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	_, err := b.Client.CoreV1().Nodes().Create(b.t.Context(), node, metav1.CreateOptions{})
	b.must(err)
}

// Node reads a node from the API server.
func (b *Bed) Node(name string) *corev1.Node {
	b.t.Helper()
	node, err := b.Client.CoreV1().Nodes().Get(b.t.Context(), name, metav1.GetOptions{})
	b.must(err)
	return node
}

// Label changes a node's labels in one write. As with kubectl, each change is "key=value" or "key-".
func (b *Bed) Label(node string, changes ...string) {
	b.t.Helper()
	labels := map[string]*string{}
	for _, change := range changes {
		if key, value, ok := strings.Cut(change, "="); ok {
			labels[key] = &value
		} else if key, ok := strings.CutSuffix(change, "-"); ok {
			labels[key] = nil
		} else {
			b.t.Fatalf("label change %q is neither key=value nor key-", change)
		}
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"labels": labels}})
	b.must(err)
	_, err = b.Client.CoreV1().Nodes().Patch(b.t.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
	b.must(err)
}

// Allocatable returns a node's allocatable nvidia.com resources, including any at 0.
func (b *Bed) Allocatable(node string) map[string]int {
	b.t.Helper()
	return gpuCounts(b.Node(node).Status.Allocatable)
}

func gpuCounts(list corev1.ResourceList) map[string]int {
	counts := map[string]int{}
	for name, quantity := range list {
		if strings.HasPrefix(string(name), "nvidia.com/") {
			counts[string(name)] = int(quantity.Value())
		}
	}
	return counts
}

// Advertised counts the devices in a node's ResourceSlices by MIG profile. Whole GPUs count as "whole".
func (b *Bed) Advertised(node string) map[string]int {
	b.t.Helper()
	selector := "spec.driver=" + nvidia.DRADriver + ",spec.nodeName=" + node
	list, err := b.Client.ResourceV1().ResourceSlices().List(b.t.Context(), metav1.ListOptions{FieldSelector: selector})
	b.must(err)
	counts := map[string]int{}
	for _, slice := range list.Items {
		for _, device := range slice.Spec.Devices {
			if profile := device.Attributes["profile"].StringValue; profile != nil {
				counts[*profile]++
			} else {
				counts["whole"]++
			}
		}
	}
	return counts
}
