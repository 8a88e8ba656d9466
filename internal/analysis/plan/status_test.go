package plan_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
)

func TestStatusSaysHowEachNodeDiffers(t *testing.T) {
	s := newScene(t, "a:whole>dra", "b:whole>whole")
	status := s.plan().Status()
	s.expect("before", []any{status.State, status.Matches, status.Differences[0].Message}, "[differs false 1 node not yet in pool dra: a]")
	s.begin("a")
	status = s.plan().Status()
	s.expect("under way", []any{status.State, status.Matches, status.Differences[0].Message}, "[rolling-out false 1 node under way to pool dra: a]")

	s = newScene(t, "b:whole>whole")
	status = s.plan().Status()
	s.expect("settled", []any{status.State, status.Matches, len(status.Differences)}, "[matches true 0]")
}

func TestAClusterDoesNotMatchWhileItsDriverIsOutdated(t *testing.T) {
	for name, arrange := range map[string]func(*driverScene){
		"held by someone else": func(s *driverScene) {
			s.upgrade()
			delete(s.nodes["n"].Annotations, site.AnnotationHold)
		},
		"without autoUpgrade": func(s *driverScene) {
			s.upgrade()
			delete(s.nodes["n"].Labels, site.LabelDriverUpgrade)
		},
		"while the operator lags": func(s *driverScene) {
			s.installed = driverSettings("v26.7.0", "version: "+newerDriver)
			s.proposed = s.installed
		},
	} {
		s := newDriverScene(t, "n:whole>whole")
		arrange(s)
		s.expect(name, s.plan().Status().State, "differs")
	}
}

// Its template could get the hold only by replacing every node, and the plan of a driver change holds the nodes first.
func TestANodeFromATemplateMatchesWithoutTheHold(t *testing.T) {
	s := newDriverScene(t, "n:whole>whole")
	s.unhold("n")
	s.pool("whole").Rollout = site.Replace
	s.expect("differences", s.plan().Status().Differences, "[]")
}

func TestAPlanHasChangesWhileADriverStaysOutdated(t *testing.T) {
	s := newDriverScene(t, "n:whole>whole")
	s.expect("current", s.plan().HasChanges(), "false")
	s.upgrade()
	delete(s.nodes["n"].Annotations, site.AnnotationHold)
	p := s.plan()
	s.expect("held by someone else", []any{p.MovesNodes(), p.HasChanges()}, "[false true]")
}
