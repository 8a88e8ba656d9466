package engine

import (
	"gpufleet.dev/gpufleet/internal/explain"
	"gpufleet.dev/gpufleet/internal/values"
)

// Explain says why a key has its value in each of a fleet's clusters.
func (r *Result) Explain(key string) (*explain.Report, error) {
	clusters := make([]explain.Cluster, len(r.Clusters))
	for i, c := range r.Clusters {
		clusters[i] = explain.Cluster{Fleet: c.Fleet, Output: c.subject.Output, Elements: values.Merge(c.Fleet.Layers...)}
	}
	return explain.Key(key, clusters)
}
