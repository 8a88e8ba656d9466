package chain

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// An AuxiliaryFailure is a failing pod of NVIDIA's that no link waits for, such as the DCGM exporter's.
type AuxiliaryFailure struct {
	*Break
	// Node is empty for a pod that has none.
	Node string
}

// AuxiliaryFailures returns one for each such pod, but for those that Refusals has.
func AuxiliaryFailures(s *site.Site) []AuxiliaryFailure {
	var found []AuxiliaryFailure
	for _, p := range s.Cluster.AilingPods {
		link := nvidia.Link(nvidia.AuxiliaryOf(&p.Spec))
		if link == "" || gone(p.Pod) || nvidia.RefusedContainer(p.Pod) != nil {
			continue
		}
		current := stateOf(p.Pod, link)
		starved := slices.IndexFunc(p.Status.ContainerStatuses, nvidia.OutgrowsMemory)
		if starved >= 0 {
			status := p.Status.ContainerStatuses[starved]
			current = crashState(p.Pod, status, status.LastTerminationState.Terminated)
		}
		if current.phase != failing {
			continue
		}
		b := breakAt(link, p, current)
		if starved >= 0 {
			b.Fix = "raise the container's memory limit; for the time of the last kill, run " + describe(p.Pod)
		}
		found = append(found, AuxiliaryFailure{Break: b, Node: site.NodeOf(p.Pod)})
	}
	return found
}
