package plan_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

func TestPlanDrainsAPodWithAShareOfAGPU(t *testing.T) {
	for other, want := range map[string]string{"b:whole>dra": "[ml/p]", "b:whole>whole": "[]"} {
		s := newScene(t, "a:whole>dra", other)
		p := s.pod("p", "a", "nvidia.com/gpu")
		p.Spec.Containers[0].Resources.Limits = nil
		p.Spec.Containers[0].Resources.Requests = nil
		p.Spec.SchedulerName = queue.KAIScheduler
		p.Annotations = map[string]string{site.AnnotationGPUFraction: "0.5"}
		s.expect("stranded beside "+other, s.plan().Stranded, want)
	}
}
