package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func (s *scene) save() []byte {
	s.Helper()
	data, err := s.plan().Save("")
	s.must(err)
	return data
}

func (s *scene) resume(data []byte) *plan.Plan {
	s.Helper()
	saved, err := plan.ReadSaved(data)
	s.must(err)
	p, err := saved.Plan(s.predict(s.installed), s.opts)
	s.must(err)
	return p
}

func TestSavedPlanGivesWhatTheFleetGives(t *testing.T) {
	var moves []string
	for from := range sceneSetups {
		moves = append(moves, from+":"+from)
		for to := range sceneSetups {
			moves = append(moves, from+"."+to+":"+from+">"+to)
		}
	}
	s := newScene(t, moves...)
	s.pool("dra").Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoExecute}}
	s.pod("pinned", "whole.dra", "nvidia.com/gpu").Spec.NodeSelector = map[string]string{corev1.LabelHostname: "whole.dra"}
	want, got := s.plan(), s.resume(s.save())
	s.expect("stranded", got.Stranded, "[ml/pinned]")
	if diff := cmp.Diff(want.Targets(), got.Targets()) + cmp.Diff(want.Capacity, got.Capacity) + cmp.Diff(want.Refusals, got.Refusals); diff != "" {
		t.Error(diff)
	}
}

func TestSavedPlanRunsEveryPreflight(t *testing.T) {
	for _, c := range preflightCases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "n:"+c.move)
			c.arrange(s)
			if diff := cmp.Diff(s.plan().Refusals, s.resume(s.save()).Refusals); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSavedPlanIsStaleOnlyForChangesThatMatter(t *testing.T) {
	for _, c := range []struct {
		name          string
		change        func(*scene)
		nodes, refuse string
	}{
		{"a heartbeat", func(s *scene) {
			s.nodes["a"].ResourceVersion, s.nodes["a"].Status.Conditions[0].LastHeartbeatTime = "9", metav1.Unix(9, 0)
			s.nodes["a"].Labels["nvidia.com/gfd.timestamp"] = "9"
		}, "[c a b]", ""},
		{"a node that joined", func(s *scene) { s.put("d", "mps") }, "[c a b]", ""},
		{"a paused plugin", func(s *scene) { s.nodes["a"].Labels[site.LabelDeployPlugin] = "paused-for-driver-upgrade" }, "[c b a]", ""},
		{"its own progress", func(s *scene) {
			s.put("a", "dra")
			s.put("c", "plain")
			s.begin("b")
			s.nodes["b"].Labels[site.LabelDeployPlugin] = "false"
			s.advertise("b", site.Advertised{})
		}, "[b]", ""},
		{"a node deleted midway", func(s *scene) { s.put("a", "dra"); delete(s.nodes, "b") }, "[c]", ""},
		{"a node deleted before", func(s *scene) { delete(s.nodes, "b") }, "[c a]", "a node was deleted (b)"},
		{"a new node of the same name", func(s *scene) { s.nodes["a"].UID = "new" }, "[c b]", "a new node has taken the name of an old one (a)"},
		{"another fleet's work", func(s *scene) { s.put("a", "mps") }, "[c b]", "labels or taints have changed (a)"},
		{"another pool", func(s *scene) { s.nodes["a"].Labels[site.LabelPool] = "other" }, "[c b]", "labels or taints have changed (a)"},
		{"another fleet's taint", func(s *scene) { site.SetPoolTaints(s.nodes["a"], []corev1.Taint{{Key: "team"}}) }, "[c b]", "labels or taints have changed (a)"},
		{"another fleet's work under way", func(s *scene) { s.begin("a"); s.nodes["a"].Labels[site.LabelMIGConfig] = "first" }, "[c b]", "another change is under way (a)"},
		{"a journal from another state", func(s *scene) {
			s.put("a", "mps")
			s.begin("a")
			delete(s.nodes["a"].Labels, site.LabelPluginConfig)
		}, "[c b]", "another change is under way (a)"},
		{"a cordon that the plan did not call for", func(s *scene) { s.advertise("c", site.Advertised{}); s.begin("c") }, "[a b]", "another change is under way (c)"},
		{"a drain that was not shown", func(s *scene) { s.advertise("c", site.Advertised{}) }, "[a b]", "a node that needed no drain now does (c)"},
		{"another cluster", func(s *scene) { s.uid = "other" }, "[]", "for another cluster"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, "a:whole>dra", "b:whole>dra", "c:whole>plain")
			data := s.save()
			c.change(s)
			p := s.resume(data)
			s.expect("nodes", plannedNames(p), c.nodes)
			if len(p.Refusals) != min(len(c.refuse), 1) || !strings.Contains(fmt.Sprint(p.Refusals), c.refuse) {
				t.Errorf("refusals are %q, want %q", p.Refusals, c.refuse)
			}
		})
	}
}

func TestSavedPlanKeepsADrainThatItShowed(t *testing.T) {
	s := newScene(t, "a:first>first-again")
	s.nodes["a"].Labels[site.LabelMIGState] = "failed"
	data := s.save()
	s.nodes["a"].Labels[site.LabelMIGState] = "success"
	s.expect("drain", s.node(s.resume(data), "a").Drain, "true")
}

func TestSavedPlanEvictsNoMoreThanItShowed(t *testing.T) {
	s := newScene(t, "a:whole>dra")
	s.opts.Evict = rollout.EvictGPU
	saved, err := plan.ReadSaved(s.save())
	s.must(err)
	for mode, refused := range map[rollout.EvictMode]bool{rollout.EvictAll: true, rollout.EvictGPU: false, rollout.EvictNone: false} {
		s.opts.Evict = mode
		if _, err := saved.Plan(s.predict(s.installed), s.opts); (err != nil) != refused {
			t.Errorf("--evict %s: %v", mode, err)
		}
	}
}

func TestSavingRefusesAPlanThatCouldNotBeApplied(t *testing.T) {
	for want, arrange := range map[string]func(*scene){
		"has errors":      func(s *scene) { s.findings = diag.Findings{{Severity: diag.Error}} },
		"kube-system":     func(s *scene) { s.uid = "" },
		"node a has none": func(s *scene) { s.nodes["a"].UID = "" },
	} {
		s := newScene(t, "a:whole>dra")
		arrange(s)
		if _, err := s.plan().Save(""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadSavedNamesWhatIsWrong(t *testing.T) {
	good := string(newScene(t, "a:whole>dra", "b:whole>dra").save())
	for _, c := range []struct{ old, damaged, want string }{
		{`"format": 1`, `"format": 3, "more": 1`, "format 3, and this gpufleet reads format 2"},
		{`"kind": "Plan"`, `"kind": "List"`, "not a saved plan"},
		{"\n}\n", "", "not a saved plan"},
		{`"drain"`, `"drian"`, `unknown field "drian"`},
		{`"clusterUID": "cluster"`, `"clusterUID": ""`, "names no cluster"},
		{`"evict": "all"`, `"evict": "some"`, "evict"},
		{`"evict": "all"`, `"evict": "all", "untiedFile": "values.yaml"`, "is not the file of cluster"},
		{`"outcome": 0`, `"outcome": 1`, `node "a" has no outcome`},
		{`"cards": 2`, `"cards": -1`, "number of GPUs"},
		{`"node": "b"`, `"node": "a"`, "listed twice"},
		{`"uid": "a"`, `"uid": ""`, "lacks its name or UID"},
		{`"taints": []`, `"taints": null`, "lacks its labels or taints"},
		{`"advertiser": "dra"`, `"advertiser": "other"`, "unknown advertiser"},
		{site.LabelPool, "example.org/team", "not gpufleet's to write"},
	} {
		if _, err := plan.ReadSaved([]byte(strings.Replace(good, c.old, c.damaged, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.damaged, err, c.want)
		}
	}
}
