package engine

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/explain"
	"gpufleet.dev/gpufleet/internal/values"
)

// Explain says why a key has its value in each of a fleet's clusters.
func (r *Result) Explain(key string) (*explain.Report, error) {
	clusters := make([]explain.Cluster, len(r.Clusters))
	for i, c := range r.Clusters {
		clusters[i] = explain.Cluster{Fleet: c.Fleet, Output: c.subject.Output, Layers: c.Fleet.Layers, Merged: values.Merge(c.Fleet.Layers...)}
		if below, found := strings.CutPrefix(key, "stack."); found {
			element, _, _ := strings.Cut(below, ".")
			if layers, merged := c.elementValues(element); merged != nil {
				clusters[i].Layers, clusters[i].Merged = layers, merged
			}
		}
	}
	return explain.Key(key, clusters)
}
