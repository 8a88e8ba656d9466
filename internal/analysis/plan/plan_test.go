package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

func TestPlanDrainsExactlyTheNodesWhoseDevicesChange(t *testing.T) {
	var moves []string
	for from := range sceneSetups {
		for to := range sceneSetups {
			moves = append(moves, from+"."+to+":"+from+">"+to)
		}
	}
	s := newScene(t, moves...)
	p := s.plan()
	s.expect("refusals", p.Refusals, "[]")
	if want := len(moves) - len(sceneSetups); len(p.Nodes) != want {
		t.Errorf("%d nodes change, want %d", len(p.Nodes), want)
	}
	for _, n := range p.Nodes {
		from, to, _ := strings.Cut(n.Name, ".")
		drain, steps := sceneSetups[from].family != sceneSetups[to].family, []rollout.Step{rollout.Relabel}
		if drain {
			steps = rollout.DrainSteps()
		}
		if from == to || n.Drain != drain || n.Target.Drain != drain || !slices.Equal(n.Steps, steps) {
			t.Errorf("%s: drain %v for %v, by %v", n.Name, n.Drain, n.Causes, n.Steps)
		}
	}
}

func TestPlanCauses(t *testing.T) {
	taint := func(effect corev1.TaintEffect) func(*scene) {
		return func(s *scene) { s.pool("whole").Taints = []corev1.Taint{{Key: "team", Effect: effect}} }
	}
	for _, c := range []struct {
		name, move string
		arrange    func(*scene)
		want       string
	}{
		{"another owner", "whole>dra", func(*scene) {}, "[advertiser]"},
		{"the same MIG devices from the other GPU", "first>second", func(*scene) {}, "[geometry]"},
		{"the same replicas by another strategy", "mps>timed", func(*scene) {}, "[sharing]"},
		{"a new MPS key under its clients", "mps>mps-again", func(s *scene) { s.pod("p", "n", "nvidia.com/gpu.shared") }, "[sharing]"},
		{"a new MPS key beside other pods", "mps>mps-again", func(s *scene) { s.pod("p", "n", "") }, "[]"},
		{"a NoSchedule taint", "whole>whole", taint(corev1.TaintEffectNoSchedule), "[]"},
		{"a NoExecute taint", "whole>whole", taint(corev1.TaintEffectNoExecute), "[taint]"},
		{"adopting a node", "whole>whole", func(s *scene) {
			delete(s.nodes["n"].Labels, site.LabelPool)
			delete(s.nodes["n"].Labels, site.LabelMIGConfig)
		}, "[]"},
		{"the plugin is down", "whole>whole", func(s *scene) { s.advertise("n", site.Advertised{}) }, "[devices]"},
		{"a stale ResourceSlice", "whole>whole", func(s *scene) {
			s.advertise("n", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 2}, DRA: map[string]int{"": 2}})
		}, "[devices]"},
		{"a new key after a failed run", "first>first-again", func(s *scene) { s.nodes["n"].Labels[site.LabelMIGState] = "failed" }, "[unknown-geometry]"},
		{"a new key during a run", "first>first-again", func(s *scene) { s.nodes["n"].Labels[site.LabelMIGState] = "pending" }, "[unknown-geometry]"},
		{"two advertisers", "whole>whole", func(s *scene) { s.nodes["n"].Labels[site.LabelDRA] = "true" }, "[advertiser]"},
		{"a new key for a geometry that is not shown", "first>first-again", func(s *scene) { s.nodes["n"].Labels[site.LabelMIGConfig] = "lost" }, "[unknown-geometry]"},
		{"a new key for sharing that is not shown", "mps>mps-again", func(s *scene) { s.nodes["n"].Labels[site.LabelPluginConfig] = "lost" }, "[sharing]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "n:"+c.move)
			c.arrange(s)
			n := s.node(s.plan(), "n")
			s.expect("causes", n.Causes, c.want)
			if n.Drain != (c.want != "[]") {
				t.Errorf("drain is %v", n.Drain)
			}
		})
	}
}

func TestPlanReturnsANodeThatLeavesEveryPool(t *testing.T) {
	s := newScene(t, "leaver:first", "stranger:whole")
	delete(s.nodes["stranger"].Labels, site.LabelPool)
	s.advertise("stranger", site.Advertised{})
	p := s.plan()
	s.expect("nodes", plannedNames(p), "[leaver]")
	target := p.Nodes[0].Target
	s.expect("labels", target.Labels, "map[nvidia.com/gpu.deploy.device-plugin:true nvidia.com/mig.config:all-disabled]")
	s.expect("target", []any{target.Pool, target.Advertiser, target.Devices.Plugin, target.Drain}, "[ device-plugin map[nvidia.com/gpu:2] true]")
}

func TestPlanFindsANodeThatJoinedASelectorLater(t *testing.T) {
	s := newScene(t, "old:dra", "new:whole")
	delete(s.nodes["new"].Labels, site.LabelPool)
	s.pool("dra").Selector = map[string]string{site.LabelMIGCapable: "true"}
	s.expect("nodes", plannedNames(s.plan()), "[new]")
}

func TestPlanSaysWhatBlocksANode(t *testing.T) {
	s := newScene(t, "a-cordoned:whole>dra", "b-upgrading:whole>whole", "c-begun:whole>dra")
	s.pod("job", "c-begun", "nvidia.com/gpu").Annotations["gpufleet.dev/do-not-evict"] = "true"
	s.pod("other", "a-cordoned", "nvidia.com/gpu")
	s.begin("c-begun")
	s.nodes["a-cordoned"].Spec.Unschedulable = true
	s.nodes["b-upgrading"].Labels[site.LabelDriverUpgrade] = "drain-required"
	s.advertise("b-upgrading", site.Advertised{})
	p := s.plan()
	s.expect("findings", plannedRules(p), "[]")
	s.expect("order", plannedNames(p), "[c-begun b-upgrading a-cordoned]")
	s.expect("under way", []any{p.Nodes[0].UnderWay, p.Nodes[0].Steps[0], p.Nodes[0].Why, p.Nodes[0].Awaits}, "[true drain waits for ml/job to finish [ml/job]]")
	if !strings.Contains(p.Nodes[1].Why, "driver upgrade") || !p.Nodes[2].Skipped || !strings.Contains(p.Nodes[2].Why, "--include-cordoned") {
		t.Errorf("%q, and %q", p.Nodes[1].Why, p.Nodes[2].Why)
	}
	s.expect("evicted from a skipped node", p.Nodes[2].Evicts, "[]")
	s.opts.IncludeCordoned = true
	s.expect("evicted once it is included", s.node(s.plan(), "a-cordoned").Evicts, "[ml/other]")
}

func TestPlanFilters(t *testing.T) {
	for _, c := range []struct{ nodes, pools, want string }{
		{"b", "", "[b]"},
		{"", "dra", "[a b]"},
		{"", "mps", "[c]"},
		{"a c", "dra", "[a]"},
		{"d", "", "[]"},
		{"e", "", `--nodes: there is no node "e"; there are a, b, c, d`},
		{"", "drat", `--pool: there is no pool "drat"; did you mean dra?`},
	} {
		s := newScene(t, "a:whole>dra", "b:whole>dra", "c:mps", "d:whole>whole")
		s.opts.Nodes, s.opts.Pools = strings.Fields(c.nodes), strings.Fields(c.pools)
		p, err := s.tryPlan()
		if err != nil {
			s.expect("error", err, c.want)
			continue
		}
		s.expect("nodes", plannedNames(p), c.want)
		s.expect("changed nodes", p.LeftOut+len(p.Nodes), "3")
	}
}

func TestPlanNeverRelabelsAPoolThatIsReplaced(t *testing.T) {
	s := newScene(t, "old:whole>dra", "new:dra>dra", "untainted:dra>dra")
	taints := []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
	s.pool("dra").Rollout, s.pool("dra").Taints, s.nodes["new"].Spec.Taints = site.Replace, taints, taints
	p := s.plan()
	r := p.Replacements[0]
	s.expect("nodes", plannedNames(p), "[]")
	s.expect("replacement", []any{r.Old, r.Current, r.Labels[site.LabelDRA], r.Taints[0].Key, p.HasChanges()}, "[[old untainted] 1 true team true]")

	s.pool("dra").Rollout = site.InPlace
	s.begin("old")
	s.pool("dra").Rollout = site.Replace
	s.expect("a node that was begun in place", plannedNames(s.plan()), "[old]")
}

func TestPlanWarnsOfAnAutoscaledPoolChangedInPlace(t *testing.T) {
	s := newScene(t, "a:whole>dra", "b:whole>mps", "c:whole>whole")
	s.nodes["a"].Labels["karpenter.sh/nodepool"], s.nodes["c"].Labels["karpenter.sh/nodepool"] = "gpu", "gpu"
	p := s.plan()
	s.expect("findings", plannedRules(p), "[autoscaled-in-place]")
	s.expect("nodes", p.Findings[0].Nodes, "[a]")
	s.pool("dra").Rollout = site.Replace
	s.expect("findings once it is replaced", plannedRules(s.plan()), "[]")
}

func TestPlanWarnsOfANodePoolThatHasMadeNoNodeYet(t *testing.T) {
	s := newScene(t, "a:whole>whole")
	s.pool("dra").Selector = map[string]string{"karpenter.sh/nodepool": "gpu"}
	const nodePool = "\n---\n{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {template: {metadata: {labels: {team: ml}}}}}"
	s.installed += nodePool
	s.proposed += nodePool
	s.expect("findings", plannedRules(s.plan()), "[autoscaled-in-place]")
}

func TestPlanAdoptsThePlatformsPluginAndPredictsNoMoreOfIt(t *testing.T) {
	s := newScene(t, "adopted:mps>whole", "handed-over:mps>whole")
	pool := s.pool("whole")
	pool.Advertiser, pool.Labels = site.External, map[string]string{site.LabelPool: "whole", site.LabelDeployPlugin: "false"}
	adopted := s.nodes["adopted"].Labels
	adopted["eks.amazonaws.com/compute-type"], adopted[site.LabelDeployPlugin] = "auto", "false"
	delete(adopted, site.LabelPluginConfig)
	p := s.plan()
	s.expect("drain", s.node(p, "adopted").Drain, "false")
	if len(p.Refusals) != 1 || p.Refusals[0].Check != plan.CheckTarget || !slices.Equal(p.Refusals[0].Nodes, []string{"handed-over"}) {
		t.Errorf("refusals are %q", p.Refusals)
	}
}

func TestPlanSaysWhatTheInputLacks(t *testing.T) {
	s := newScene(t, "a:dra>dra")
	s.kinds = slices.DeleteFunc(s.kinds, func(kind string) bool { return kind == site.KindPod || kind == site.KindResourceSlice })
	s.advertise("a", site.Advertised{})
	s.expect("findings", plannedRules(s.plan()), "[drained-to-repair plan-incomplete plan-incomplete]")
}

func TestPlanJSONHasNoNull(t *testing.T) {
	busy := newScene(t, "a:whole>dra", "b:whole>plain", "c:first", "d:whole>mps", "e:sevenths>sevenths")
	busy.pod("p", "a", "nvidia.com/none").OwnerReferences = nil
	busy.pool("mps").Rollout = site.Replace
	for _, s := range []*scene{busy, newScene(t, "a:dra>dra")} {
		data, err := json.Marshal(s.plan())
		s.must(err)
		if strings.Contains(string(data), "null") {
			t.Errorf("%s", data)
		}
	}
}

func TestAdoptingANodeThatHasItsPoolsTaintChangesNoTaint(t *testing.T) {
	s := newScene(t, "a:whole>whole")
	taints := []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
	delete(s.nodes["a"].Labels, site.LabelPool)
	s.nodes["a"].Spec.Taints = taints
	s.pool("whole").Taints = taints
	n := s.node(s.plan(), "a")
	s.expect("taints before", n.Before.Taints, fmt.Sprint(n.After.Taints))
	s.expect("taints after", len(n.After.Taints), "1")
}
