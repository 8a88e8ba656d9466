package fit

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A NewNode is a kind of GPU node that a template creates.
type NewNode struct {
	Template  *site.NodeTemplate
	Shape     *site.Shape
	Predicted *allocation.Node
}

// Allocatable returns the CPU and memory that pods are sure to get on the node. It lacks what is unknown.
func (n NewNode) Allocatable() corev1.ResourceList {
	list := corev1.ResourceList{}
	if n.Shape.CPUs > 0 {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(leftToPods(capacityOf(n.Shape, string(corev1.ResourceCPU))), resource.DecimalSI)
	}
	if n.Shape.MemoryMiB > 0 {
		list[corev1.ResourceMemory] = *resource.NewQuantity(leftToPods(capacityOf(n.Shape, string(corev1.ResourceMemory))), resource.BinarySI)
	}
	return list
}

// NewNodes returns the GPU nodes that an autoscaler would create for a pod, and that would take it, where the input
// leaves neither open. Those of one template are together, the smallest first. What its nodes use of its limits is not counted.
// The caller must not modify the result.
func (c *Cluster) NewNodes(namespace string, spec *corev1.PodSpec) []NewNode {
	claims, _ := c.claimsFor(namespace, spec)
	d := c.catalog.demandOf(namespace, spec, claims)
	text, _ := json.Marshal(d) // A demand always encodes.
	key := newNodesKey(sha256.Sum256(text))
	if remembered, known := c.verdicts.Get(key); known {
		return remembered.([]NewNode)
	}
	t := c.trial(d)
	var nodes []NewNode
	for _, template := range c.catalog.Scaling.Templates {
		for _, cell := range slices.Backward(t.worthTrying(t.podView(), template)) {
			if l := cell.launch; l.predicted != nil && t.attempt(cell).progress == surelyFits {
				nodes = append(nodes, NewNode{template, l.shape, l.predicted})
			}
		}
	}
	c.verdicts.Add(key, nodes)
	return nodes
}

// newNodesKey keeps the results of NewNodes apart from the verdicts in their cache.
type newNodesKey [sha256.Size]byte
