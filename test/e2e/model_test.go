package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
)

func TestApplyMovesAGPUThatTheCatalogueLacks(t *testing.T) {
	t.Parallel()
	r := newRig(t, testbed.Start(t), whole)
	r.AddNode(testbed.Node{
		Name: "a", Model: "rtx-3070", GPUs: 2, Labels: map[string]string{foreignLabel: "7"},
		Taints: []corev1.Taint{{Key: foreignLabel, Effect: corev1.TaintEffectPreferNoSchedule}},
	})
	r.patchNode("a", `{"metadata": {"annotations": {"`+karpenterAnnotation+`": "false"}}}`)
	r.nodes = []string{"a"}
	r.Settle()
	for _, s := range []setup{timeSliced, draWhole} {
		r.wantPools("{" + s.name + ": {nodes: [a], model: rtx-3070, gpus: 2, " + s.pool + "}}\n" +
			"  models: {rtx-3070: {product: NVIDIA GeForce RTX 3070, memoryGB: 8}}")
		r.finish(s)
	}
}
