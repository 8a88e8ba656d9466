package chain

import (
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
	for _, p := range s.Cluster.AilingPods {
		c := nvidia.RefusedContainer(p.Pod)
		if c == nil || site.Finished(p.Pod) {
			continue
		}
		evidence := diag.Notef(p.Pos, "pod %s, container %s: %s", podName(p.Pod), c.Name, Excerpt(nvidia.StartMessage(*c)))
		found = append(found, Refusal{Symptom: nvidia.StartFailure(*c), Node: p.Spec.NodeName, Evidence: evidence, Command: describe(p.Pod)})
	}
	return found
}
