package autoscaler

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// NodePool is Karpenter's.
var NodePool = &site.CustomKind{
	Group: "karpenter.sh", Kind: "NodePool", Resource: "nodepools", Versions: []string{"v1"}, ListedAs: "NodePool",
	Record: func(object *values.Value) *values.Value {
		return object.Pick("spec.template.metadata.labels", "spec.template.spec.taints", "spec.template.spec.startupTaints",
			"spec.template.spec.requirements", "spec.limits")
	},
}

// Kinds are the kinds that Read takes.
var Kinds = []*site.CustomKind{NodePool}

// Read returns what objects of Kinds, the clouds' pool files and the cluster itself show of its autoscalers.
func Read([]site.CustomObject, snapshot.Measurements, *site.Site) site.Scaling { return site.Scaling{} }
