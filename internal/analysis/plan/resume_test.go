package plan_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func TestRollingBackAFirstMoveRestoresTheNodesOwnLabels(t *testing.T) {
	for _, setup := range []string{"sevenths", "mps", "whole"} {
		s := newScene(t, "n:"+setup+">dra", "m:whole>whole")
		delete(s.nodes["n"].Labels, site.LabelPool)
		s.pod("p", "n", "nvidia.com/gpu")
		s.expect("first step", s.advance(s.node(s.plan(), "n").Target).Step, "cordon")
		delete(s.pools, "dra")
		n, want := s.node(s.plan(), "n"), sceneLabels(setup)
		delete(want, site.LabelPool)
		s.expect(setup, []any{n.Target.Labels, n.Evicts}, fmt.Sprint([]any{want, []string{}}))
	}
}

func TestACordonedNodeIsNotDrainedForATargetThatIsNotInstalled(t *testing.T) {
	s := newScene(t, "n:whole>dra")
	s.begin("n")
	delete(s.pools, "dra")
	s.pool("first").Nodes = []string{"n"}
	installedWith("first:", "other:")(s)
	s.expect("resumable when empty", len(s.plan().Resumable()), "1")
	s.pod("p", "n", "nvidia.com/gpu")
	p := s.plan()
	s.expect("resumable when busy", len(p.Resumable()), "0")
	if len(p.Refusals) != 1 || p.Refusals[0].Check != plan.CheckInstalled {
		t.Errorf("refusals are %q", p.Refusals)
	}
}

func TestARenamedNodeThatNeedsADrainPassesThePreflights(t *testing.T) {
	s := newScene(t, "n:first>first-again")
	s.advance(s.plan().Nodes[0].Target)
	s.nodes["n"].Labels[site.LabelMIGState] = "success"
	s.findings = diag.Findings{{Severity: diag.Error}}
	s.expect("resumable as a rename", len(s.plan().Resumable()), "1")
	delete(s.pools, "first-again")
	s.pool("mps").Nodes = []string{"n"}
	s.expect("resumable as a drain", len(s.plan().Resumable()), "0")
}

func TestABusyNodeThatLacksDevicesIsDrainedOnlyByName(t *testing.T) {
	s := newScene(t, "n:whole>whole")
	s.advertise("n", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 1}})
	s.pod("p", "n", "nvidia.com/gpu")
	p := s.plan()
	s.expect("unnamed", []any{p.Nodes[0].Evicts, plannedRules(p)}, "[[] []]")
	if !strings.Contains(p.Nodes[0].Why, "--nodes") {
		t.Errorf("the node %s", p.Nodes[0].Why)
	}
	s.opts.Named = true
	p = s.plan()
	s.expect("named", []any{p.Nodes[0].Evicts, plannedRules(p)}, "[[ml/p] [drained-to-repair]]")
	s.opts.Named = false
	s.advertise("n", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 1}, DRA: map[string]int{"": 2}})
	s.expect("with another owner's devices", s.plan().Nodes[0].Evicts, "[ml/p]")
}

// advance takes the next action on a node that has a MIG manager, and writes what that writes.
func (s *scene) advance(want rollout.Target) rollout.Action {
	name := want.Node
	manager := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
	manager.UID, manager.Labels = "manager", map[string]string{"app": "nvidia-mig-manager"}
	manager.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	seen := rollout.Observed{Node: s.nodes[name], Pods: []*corev1.Pod{manager}}
	if slice := s.slices[name]; slice != nil {
		seen.Slices = append(seen.Slices, slice)
	}
	a := rollout.Next(seen, want, rollout.Options{})
	if a.Verb == rollout.Write {
		s.nodes[name] = a.Node
	}
	return a
}

func TestARenamedKeyThatRepartitionsTheGPUsAfterAllIsNoSuccess(t *testing.T) {
	for _, busy := range []string{"pending", "rebooting"} {
		s := newScene(t, "n:first>first-again")
		want := s.plan().Nodes[0].Target
		s.advance(want)
		s.nodes["n"].Labels[site.LabelMIGState] = busy
		s.advance(want)
		// The kubelet plugin goes on publishing the MIG devices that it found when it started.
		s.nodes["n"].Labels[site.LabelMIGState] = "success"
		if a := s.advance(want); a.Verb != rollout.Fail {
			t.Errorf("after %s: %v", busy, a)
		}
		next := s.plan().Nodes[0]
		s.expect("the next plan", []any{next.Causes, next.Steps}, fmt.Sprint([]any{"[geometry]", rollout.DrainSteps()}))
		s.advance(next.Target)
		if a := s.advance(next.Target); a.Step != rollout.Withdraw || !s.nodes["n"].Spec.Unschedulable {
			t.Errorf("the next run goes on with %v", a)
		}
	}
}

func TestARenamedKeyIsNotReleasedWithoutItsDevices(t *testing.T) {
	s := newScene(t, "n:first>first-again")
	want := s.plan().Nodes[0].Target
	s.advance(want)
	s.nodes["n"].Labels[site.LabelMIGState] = "success"
	s.advertise("n", site.Advertised{DRA: map[string]int{"": 2}})
	s.expect("action", s.advance(want), "waits for the node to advertise 1 whole by DRA, 2 3g.72gb by DRA (it advertises 2 whole by DRA)")
}
