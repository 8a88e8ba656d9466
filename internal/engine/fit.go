package engine

import (
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// NewJudge returns the judge of a live cluster, of which kinds were listed whole.
// With a fleet, which may be nil, it passes what fits the cluster either as it
// is or as the fleet will make it. It does not change the objects.
func NewJudge(objects []runtime.Object, kinds []string, f *fleet.Cluster, cloud snapshot.Measurements) (*fit.Cluster, error) {
	c := &Cluster{Fleet: f, given: &manifest.Input{}}
	c.given.AddMeasurements(cloud)
	if err := c.given.AddLive(objects, kinds); err != nil {
		return nil, err
	}
	_, found := c.given.Sites("")
	observed := allocation.Predict(found)
	if f == nil {
		return fit.New(observed), nil
	}
	var lasting fleet.Keep
	lasting.AddLasting(f, observed)
	in, err := c.with(f.Compile(lasting))
	if err != nil {
		return nil, err
	}
	_, proposed := in.Sites(f.Name)
	return fit.New(allocation.Predict(proposed)).Or(fit.New(observed)), nil
}

// ReadWorkloads returns the workloads and claims in a stream of YAML or JSON.
func ReadWorkloads(name string, r io.Reader) ([]site.Workload, error) {
	in := &manifest.Input{}
	if err := readDocuments(in, name, r); err != nil && !errors.Is(err, input.ErrEmpty) {
		return nil, err
	}
	if len(in.Submitted()) == 0 {
		in.Resubmit()
	}
	return in.Submitted(), nil
}
