package analysis_test

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
)

func campus(t *testing.T) analysis.Input {
	t.Helper()
	in := analysis.Input{Name: "campus", Documents: &manifest.Input{}}
	for _, path := range []string{"../../examples/campus/snapshots/campus.yaml", "../../examples/workloads/course.yaml"} {
		if err := loader.ReadFile(in.Documents, path, ""); err != nil {
			t.Fatal(err)
		}
	}
	repo, err := fleet.Open("../../examples/campus")
	if err != nil {
		t.Fatal(err)
	}
	in.Fleet, err = repo.Cluster(in.Name)
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func TestEvaluateChangesNoInputAndSoCanBeRepeated(t *testing.T) {
	in := campus(t)
	first, err := analysis.Evaluate(in)
	if err != nil || len(first.Findings) == 0 {
		t.Fatalf("the example's workloads give no finding (error: %v)", err)
	}
	if !reflect.DeepEqual(in.Documents, campus(t).Documents) {
		t.Error("the documents were changed")
	}
	second, err := analysis.Evaluate(in)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(first.Findings, second.Findings); diff != "" {
		t.Errorf("(-first +second):\n%s", diff)
	}
}

func TestPredictRunsNoRule(t *testing.T) {
	r, err := analysis.Predict(campus(t))
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Findings) > 0 || r.Observed.Capacity()["nvidia.com/gpu"] != 12 || r.Proposed.Capacity()["nvidia.com/gpu"] != 2 {
		t.Errorf("got %v, from %v to %v", r.Findings, r.Observed.Capacity(), r.Proposed.Capacity())
	}
}
