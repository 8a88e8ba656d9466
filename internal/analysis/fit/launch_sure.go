package fit

import (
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
func (c *Cluster) NewNodes(namespace string, spec *corev1.PodSpec) []NewNode {
	claims, _ := c.claimsFor(namespace, spec)
	t := c.trial(c.catalog.demandOf(namespace, spec, claims))
	var nodes []NewNode
	for _, template := range c.catalog.Scaling.Templates {
		for _, cell := range slices.Backward(t.podView().launches[template]) {
			if l := cell.launch; l.predicted != nil && t.attempt(cell).progress == surelyFits {
				nodes = append(nodes, NewNode{template, l.shape, l.predicted})
			}
		}
	}
	return nodes
}
