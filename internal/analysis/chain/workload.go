package chain

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Refusal is a container outside the GPU stack that NVIDIA's runtime does not start. It is the chain's last link.
type Refusal struct {
	nvidia.Symptom
	Node string
	// Evidence names the pod, and Command shows the runtime's whole message.
	Evidence diag.Note
	Command  string
}

// Refusals returns one Refusal for each such pod that has not ended.
func Refusals(s *site.Site) []Refusal {
	var found []Refusal
	for _, p := range s.Cluster.Pods {
		if site.Finished(p) {
			continue
		}
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			symptom := nvidia.StartFailure(c)
			if symptom.Phrase != "" && nvidia.LinkOf(p.Labels, &p.Spec) == "" {
				evidence := diag.Note{Message: fmt.Sprintf("pod %s, container %s: %s", podName(p), c.Name, symptom.Phrase)}
				found = append(found, Refusal{Symptom: symptom, Node: p.Spec.NodeName, Evidence: evidence, Command: describe(p)})
				break
			}
		}
	}
	return found
}
