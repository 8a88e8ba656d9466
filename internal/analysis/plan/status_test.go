package plan_test

import "testing"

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
