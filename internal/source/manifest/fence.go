package manifest

import (
	"encoding/json"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// addPolicyBinding records the fence whose actor the binding restricts. A scope that cannot be read counts as absent.
func (o *objects) addPolicyBinding(doc *values.Value) {
	fence := site.Fence{Name: doc.Get("metadata", "labels", site.LabelFence).Text()}
	if fence.Name == "" || nameOf(doc) != fence.Name+"-actor" {
		return
	}
	var scope site.FenceScope
	if err := json.Unmarshal([]byte(doc.Get("metadata", "annotations", site.AnnotationFenceScope).Text()), &scope); err == nil {
		fence.Scope = &scope
	}
	o.cluster.Fences = append(o.cluster.Fences, fence)
}
