package repartition_test

import (
	"context"
	"reflect"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/analysis/repartition/instances"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

func allInstances(t *testing.T) []instances.Instance {
	t.Helper()
	all, err := instances.All()
	if err != nil || len(all) != 20 {
		t.Fatalf("%d instances: %v", len(all), err)
	}
	return all
}

func TestEachInstanceIsSolvedToItsOptimum(t *testing.T) {
	for _, in := range allInstances(t) {
		t.Run(in.Name, func(t *testing.T) {
			if len(in.Nodes) > 500 {
				need.Time(t)
			}
			p := in.Problem()
			answer := p.Solve(t.Context())
			if answer.Score != in.Optimum || !answer.Optimal() || answer.Bound.Evicted > in.Optimum.Evicted {
				t.Errorf("got %+v with the bounds %+v, want %+v", answer.Score, answer.Bound, in.Optimum)
			}
			for _, d := range answer.Drains {
				if len(d.Layouts) != p.Nodes[d.Node].Slots {
					t.Errorf("node %d has %d slots and gets the layouts %v", d.Node, p.Nodes[d.Node].Slots, d.Layouts)
				}
			}
		})
	}
}

func TestTheSameProblemGetsTheSameAnswer(t *testing.T) {
	for _, in := range allInstances(t)[8:16] {
		first := in.Problem().Solve(t.Context())
		if again := in.Problem().Solve(t.Context()); !reflect.DeepEqual(first, again) {
			t.Errorf("%s: got %+v and then %+v", in.Name, first, again)
		}
	}
}

// A fuse is a context that ends once it has been asked a number of times.
type fuse struct {
	context.Context
	left int
}

func (f *fuse) Err() error {
	f.left--
	if f.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestAnUnfinishedSearchGivesAValidAnswerAndTrueBounds(t *testing.T) {
	for _, in := range allInstances(t)[8:10] {
		p := in.Problem()
		unproven := map[repartition.Score]bool{}
		for patience := 0; patience < 30_000; patience += 50 + patience/2 {
			answer := p.Solve(&fuse{t.Context(), patience})
			if score, _, ok := p.Evaluate(answer.Drains); !ok || score != answer.Score {
				t.Fatalf("%s after %d: the drains score %+v (%t), and the answer says %+v", in.Name, patience, score, ok, answer.Score)
			}
			isBest := answer.Unserved == in.Optimum.Unserved && answer.Drained == in.Optimum.Drained
			if answer.Bound.Unserved > in.Optimum.Unserved || answer.Bound.Drained > in.Optimum.Drained || answer.Optimal() && !isBest {
				t.Errorf("%s after %d: got %+v with the bounds %+v, and the optimum is %+v", in.Name, patience, answer.Score, answer.Bound, in.Optimum)
			}
			if !answer.Optimal() {
				unproven[answer.Score] = true
			}
		}
		if len(unproven) < 2 {
			t.Errorf("%s: the search never ended midway: %v", in.Name, unproven)
		}
	}
}
