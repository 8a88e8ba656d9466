package fit

import (
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Hosts returns the nodes whose labels, taints and GPUs suit a pod, as lists of
// identical nodes that are not to be changed. Their other resources, quotas and
// rules are not considered. A node that is yet to be made has the name "".
func (c *Cluster) Hosts(namespace string, spec *corev1.PodSpec) [][]string {
	claims, _ := c.claimsFor(namespace, spec)
	t := c.trial(c.catalog.demandOf(namespace, spec, claims))
	var hosts [][]string
	for _, cell := range t.seen().candidates(t.placement) {
		if t.placement.Selects(cell.label) != site.No && !t.on(cell).refuses() {
			hosts = append(hosts, cell.names)
		}
	}
	return hosts
}
