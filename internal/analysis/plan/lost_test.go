package plan_test

import (
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func wholeGPUs(count int) site.Advertised {
	return site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": count}}
}

// failures each take one of the two GPUs from node b, which is in the setup from.
var failures = map[string]struct {
	from string
	fail func(*scene)
}{
	"uncounted": {"whole", func(s *scene) {
		s.nodes["b"].Labels[site.LabelGPUCount] = "1"
		s.advertise("b", wholeGPUs(1))
	}},
	"unhealthy": {"whole", func(s *scene) { s.advertise("b", wholeGPUs(1)) }},
	"MIG":       {"sevenths", func(s *scene) { s.advertise("b", wholeGPUs(7)) }},
	"shared": {"mps", func(s *scene) {
		s.advertise("b", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu.shared": 4}})
	}},
	"DRA":         {"dra", func(s *scene) { s.advertise("b", site.Advertised{DRA: map[string]int{"": 1}}) }},
	"DRA and MIG": {"first", func(s *scene) { s.advertise("b", site.Advertised{DRA: map[string]int{"": 1}}) }},
}

func TestANodeThatLostAGPUIsSkipped(t *testing.T) {
	for name, f := range failures {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "a:"+f.from+">timed", "b:"+f.from+">timed")
			s.pod("p", "b", "")
			f.fail(s)
			for _, named := range []bool{false, true} {
				s.opts.Named = named
				p := s.plan()
				a := s.node(p, "a")
				b := s.node(p, "b")
				s.expect("a", []any{a.Drain, a.Skipped}, "[true false]")
				s.expect("b", []any{b.Drain, b.Skipped, b.Evicts, strings.Contains(b.Why, "lost a GPU")}, "[false true [] true]")
				s.expect("refusals", p.Refusals, "[]")
				for _, c := range p.Capacity {
					if want := a.After.Resources[c.Resource] + b.Before.Resources[c.Resource]; c.After != want {
						t.Errorf("%d of %s remain, want %d", c.After, c.Resource, want)
					}
				}
			}
		})
	}
}

func TestAGPUThatIsLostAfterThePlanSkipsItsNode(t *testing.T) {
	s := newScene(t, "a:whole>timed", "b:whole>timed")
	want := s.node(s.plan(), "b").Target
	s.advertise("b", wholeGPUs(1))
	if a := rollout.Next(rollout.Observed{Node: s.nodes["b"]}, want, rollout.Options{}); a.Verb != rollout.Skip {
		t.Errorf("the node is not skipped: %v", a)
	}
	want = s.node(s.plan(), "b").Target
	s.advertise("b", wholeGPUs(2))
	if a := rollout.Next(rollout.Observed{Node: s.nodes["b"]}, want, rollout.Options{}); a.Verb != rollout.Replan {
		t.Errorf("the repaired node is not planned again: %v", a)
	}
}

func TestASavedPlanSkipsANodeThatLostAGPU(t *testing.T) {
	for name, f := range failures {
		for _, to := range []string{"timed", "plain"} {
			t.Run(name+" to "+to, func(t *testing.T) {
				s := newScene(t, "a:"+f.from+">"+to, "b:"+f.from+">"+to)
				healthy := s.plan()
				f.fail(s)
				for _, made := range []*plan.Plan{healthy, s.plan()} {
					data, err := made.Save("")
					s.must(err)
					saved, err := plan.ReadSaved(data)
					s.must(err)
					p, err := saved.Plan(s.predict(s.installed), s.opts)
					s.must(err)
					s.expect("refusals", p.Refusals, "[]")
					s.expect("skipped", []any{s.node(p, "a").Skipped, s.node(p, "b").Skipped}, "[false true]")
				}
			})
		}
	}
}

func TestANodeUnderWayResumesThoughItLostAGPU(t *testing.T) {
	s := newScene(t, "a:whole>timed", "b:whole>timed")
	s.begin("b")
	failures["uncounted"].fail(s)
	p := s.plan()
	s.expect("b", []any{s.node(p, "b").Skipped, s.node(p, "b").After.Resources, len(p.Resumable())}, "[false map[nvidia.com/gpu.shared:4] 1]")
}
