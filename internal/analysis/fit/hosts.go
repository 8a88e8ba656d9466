package fit

import (
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Hosts returns the nodes whose labels, taints and GPUs suit a pod, as lists of identical
// nodes that the caller must not modify. It ignores other resources, quotas and
// admission rules. A pool's node that has not been created yet has the name "". NewNodes has those of the templates.
func (c *Cluster) Hosts(namespace string, spec *corev1.PodSpec) [][]string {
	claims, _ := c.claimsFor(namespace, spec)
	t := c.trial(c.catalog.demandOf(namespace, spec, claims))
	var hosts [][]string
	for _, cell := range t.podView().candidates(t.placement) {
		if cell.launch == nil && t.placement.Selects(cell.label) != site.No && !t.evaluateCell(cell).refuses() {
			hosts = append(hosts, cell.names)
		}
	}
	return hosts
}
