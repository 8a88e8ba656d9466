package server_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/live/server"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
)

func TestAnEvaluatorPassesWhatFitsBeforeOrAfterTheRollout(t *testing.T) {
	repo, err := fleet.Open("../../../examples/campus")
	if err != nil {
		t.Fatal(err)
	}
	campus, err := repo.Cluster("campus")
	if err != nil {
		t.Fatal(err)
	}
	node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}}}
	node.Name, node.Status.Allocatable = "gh-22", corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("2")}
	evaluator, err := server.NewEvaluator([]runtime.Object{node}, []string{site.KindNode}, campus, nil)
	if err != nil {
		t.Fatal(err)
	}
	const onIt = "nodeName: gh-22, "
	for _, c := range []struct {
		name, placement, limits string
		fits                    bool
	}{
		{"today's resource, on a cordoned node", onIt, "nvidia.com/gpu: 2", true},
		{"the fleet's", onIt, "nvidia.com/gh200-mig-1g.18gb: 7", true},
		{"that of a pool without nodes", "", "nvidia.com/gpu.shared: 1", true},
		{"more than either has", "", "nvidia.com/gh200-mig-1g.18gb: 8", false},
	} {
		pod := "{apiVersion: v1, kind: Pod, spec: {" + c.placement + "containers: [{resources: {limits: {" + c.limits + "}}}]}}"
		workloads, err := loader.ReadWorkloads("pod", strings.NewReader(pod))
		if err != nil {
			t.Fatal(err)
		}
		if v := evaluator.EvaluateAll(workloads)[0]; v.Fits != c.fits {
			t.Errorf("%s: fits: %v (%s), want %v", c.name, v.Fits, v.Why(), c.fits)
		}
	}
	if len(node.Labels) > 0 || len(node.Spec.Taints) != 1 {
		t.Errorf("the node was changed: %+v", node)
	}
}
