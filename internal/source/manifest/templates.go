package manifest

import (
	"regexp"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

var gpuWord = regexp.MustCompile(`(?i)nvidia|gpu`)

// HasNodeTemplates reports whether the input has a NodePool or a node group. One that was found in a directory counts
// only if it is meant for GPUs, which a NodePool that allows every instance type is not.
func (in *Input) HasNodeTemplates() bool {
	objects := customObjects(autoscaler.Kinds, &in.dump, &in.proposed)
	if len(objects) == 0 {
		return false
	}
	mentionsGPUs := slices.ContainsFunc(objects, func(o site.CustomObject) bool { return gpuWord.Match(o.Tree.YAML()) })
	return slices.ContainsFunc(autoscaler.Read(objects, nil, &site.Site{}).Templates, func(t *site.NodeTemplate) bool {
		withGPUs := len(t.GPUShapes())
		return !t.FromDirectory || withGPUs > 0 && (mentionsGPUs || withGPUs == len(t.Shapes))
	})
}

// autoscalerStatus returns where the cluster autoscaler's status ConfigMap is, or nil.
func (o *objects) autoscalerStatus() *diag.Pos {
	for _, c := range o.configMaps {
		if c.name == autoscaler.StatusConfigMap {
			return &c.pos
		}
	}
	return nil
}
