package autoscaler

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// EKSNodes returns what the GPU nodes and templates of a cluster show about its images. The templates may be those of another Site than the nodes.
func EKSNodes(s *site.Site, scaling site.Scaling) cloud.EKSNodes {
	found := cloud.EKSNodes{Modes: map[string]string{}}
	operatorInstalls := site.Unknown
	if s.Operator != nil {
		operatorInstalls = site.On(s.Operator.Driver.Enabled)
	}
	for _, n := range s.Nodes {
		if n.HasGPU() {
			_, group := NodeGroup(n.Labels)
			found.AddNode(n, group, operatorInstalls)
		}
	}
	for _, t := range scaling.Templates {
		onAWS := t.Provider == site.AWS || t.Provider == site.EKSAutoMode
		switch {
		case onAWS && t.Autoscaler == site.Karpenter && IsForGPUs(t):
			found.AddImage(t.Name, t.Image)
		case onAWS:
			found.Ungrouped = true
		case t.Provider == site.AWSManaged && IsForGPUs(t):
			found.Grouped = true
		}
	}
	if _, runs := scaling.Evidence[site.Karpenter]; runs {
		found.Ungrouped = true
	}
	return found
}
