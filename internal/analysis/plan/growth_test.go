package plan_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

func limited(nodePool, limits string) string {
	return strings.Replace(nodePool, "spec: {template:", "spec: {limits: {"+limits+"}, template:", 1)
}

// newNodePoolScene has two pods whose resource only the NodePool can give them afterwards.
func newNodePoolScene(t *testing.T, nodePool string) *scene {
	s := newScene(t, "a:whole>dra")
	s.pod("p", "a", "nvidia.com/gpu")
	s.pod("q", "a", "nvidia.com/gpu")
	s.proposed += nodePool
	return s
}

func TestPlanCountsOnlyOnNewNodesThatAreSureToCome(t *testing.T) {
	one := nodePoolOf("g6.xlarge", "")
	four := nodePoolOf("g6.12xlarge", "")
	ownPool := func(s *scene) {
		s.pool("whole").Selector = map[string]string{autoscaler.LabelNodePool: "gpu"}
		s.pool("whole").Rollout = site.Replace
	}
	fullNode := func(s *scene) {
		s.put("b", "whole")
		s.nodes["b"].Labels[autoscaler.LabelNodePool] = "gpu"
		s.pod("r", "b", "nvidia.com/gpu")
		s.pod("s", "b", "nvidia.com/gpu")
		ownPool(s)
	}
	for _, c := range []struct {
		name, nodePool string
		arrange        func(*scene)
		want           string
	}{
		{"no limits", one, nil, "[]"},
		{"GPUs for both", limited(one, "nvidia.com/gpu: 2"), nil, "[]"},
		{"GPUs for one", limited(one, "nvidia.com/gpu: 1"), nil, "[ml/q]"},
		{"CPUs for one", limited(one, "cpu: 7"), nil, "[ml/q]"},
		{"one node for both", limited(four, "nodes: 1"), nil, "[]"},
		{"one node, and the first pod gets a small one", limited(nodePoolOf("g6.xlarge, g6.12xlarge", ""), "nodes: 1"), nil, "[ml/q]"},
		{"its pool has no node, and every machine is over the limits", limited(four, "nvidia.com/gpu: 2"), ownPool, "[ml/p ml/q]"},
		{"its full node has used the limit up", limited(one, "nvidia.com/gpu: 2"), fullNode, "[ml/p ml/q]"},
		{"its full node leaves enough", limited(one, "nvidia.com/gpu: 4"), fullNode, "[]"},
		{"its template is yet to change", nodePoolOf("g6.xlarge", ""), func(s *scene) {
			ownPool(s)
			s.pool("whole").Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectPreferNoSchedule}}
		}, "[ml/p ml/q]"},
		{"no controller removes its startup taint", nodePoolOf("g6.xlarge", "startupTaints: [{key: "+autoscaler.StartupTaint.Key+", effect: NoSchedule}]"), nil, "[ml/p ml/q]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newNodePoolScene(t, c.nodePool)
			if c.arrange != nil {
				c.arrange(s)
			}
			s.expect("stranded", s.plan().Stranded, c.want)
		})
	}
}

func TestADrainCountsTheNodesThatJoinedSinceThePlan(t *testing.T) {
	for taken, strands := range map[int]bool{2: false, 3: true} {
		s := newNodePoolScene(t, limited(nodePoolOf("g6.12xlarge", ""), "nvidia.com/gpu: 4"))
		p := s.plan()
		nodes := maps.Clone(s.nodes)
		nodes["new"] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: "new", Labels: map[string]string{autoscaler.LabelNodePool: "gpu", corev1.LabelInstanceTypeStable: "g6.12xlarge"},
		}}
		for i := range taken {
			s.pod(fmt.Sprint("other-", i), "new", "nvidia.com/gpu")
		}
		observe := func(name string) rollout.Observed {
			seen := rollout.Observed{Node: nodes[name]}
			for _, object := range s.others {
				if pod, isPod := object.(*corev1.Pod); isPod && pod.Spec.NodeName == name {
					seen.Pods = append(seen.Pods, pod)
				}
			}
			return seen
		}
		why := p.Forecast().Stranding(observe("a"), p.Targets()[0], plan.ClusterState{Observe: observe, Nodes: nodes})
		if (why != "") != strands {
			t.Errorf("with %d of the new node's 4 GPUs taken: %q", taken, why)
		}
	}
}
