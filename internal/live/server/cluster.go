package server

import (
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
)

// NewEvaluator returns the evaluator of a live cluster's objects. kinds are those that were listed completely. With a
// fleet, which may be nil, a workload passes if it fits the cluster either as it is or as the fleet will make it.
// NewEvaluator does not change the objects.
func NewEvaluator(objects []runtime.Object, kinds []string, f *fleet.Cluster, cloud snapshot.Measurements) (*fit.Cluster, error) {
	in := analysis.Input{Fleet: f, Documents: &manifest.Input{}}
	in.Documents.AddMeasurements(cloud)
	if err := in.Documents.AddLive(objects, kinds); err != nil {
		return nil, err
	}
	r, err := analysis.Predict(in)
	if err != nil {
		return nil, err
	}
	return beforeOrAfter(r), nil
}

// beforeOrAfter returns an evaluator that passes a workload if it fits the observed cluster or the proposed one.
func beforeOrAfter(r *analysis.Result) *fit.Cluster {
	evaluator := fit.New(r.Proposed)
	if r.Observed == nil || r.Observed == r.Proposed {
		return evaluator
	}
	return evaluator.Or(fit.New(r.Observed))
}
