package engine

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/explain"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Explain says why a key has its value in each of a fleet's clusters.
func (r *Result) Explain(key string) (*explain.Report, error) {
	clusters := make([]explain.Cluster, len(r.Clusters))
	for i, c := range r.Clusters {
		clusters[i] = explain.Cluster{Fleet: c.Fleet, Output: c.Output, Layers: c.Fleet.Layers, Merged: values.Merge(c.Fleet.Layers...)}
		below, ofElement := strings.CutPrefix(key, "stack.")
		element, _, _ := strings.Cut(below, ".")
		if !ofElement {
			element = ""
		}
		target := c.elements.view(c.Fleet)
		if ofElement || !strings.HasPrefix(key, "gpu.") && c.elements.stack.UsedBy(target) {
			target.Builtin = gpuElement(c.Fleet, c.Output)
			clusters[i].Layers, clusters[i].Merged = c.elements.stack.Values(target, element)
		}
	}
	report, err := explain.Key(key, clusters)
	if err != nil {
		return nil, err
	}
	report.HideCredentials()
	return report, nil
}
