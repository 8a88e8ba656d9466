package fit_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// rulesOf makes a pool of rules written as "left OPERATOR right".
func rulesOf(t testing.TB, rules ...string) *osmo.Pool {
	t.Helper()
	text := "all:"
	for _, rule := range rules {
		words := strings.Fields(rule)
		text += fmt.Sprintf("\n- {left_operand: %q, operator: %s, right_operand: %q, assert_message: %q}", words[0], words[1], words[2], "not "+rule)
	}
	doc, err := values.ParseYAML(diag.Pos{File: "rules.yaml"}, []byte(text))
	must(t, err)
	config, err := osmo.New(doc)
	must(t, err)
	pool, err := config.Pool("")
	must(t, err)
	return pool
}

// BenchmarkFitsNowhere decides, against 5,000 nodes of 20 shapes under 8 rules,
// a request that no node takes, and finds the nearest that one would. Only in
// "remembered" has the request been seen before.
func BenchmarkFitsNowhere(b *testing.B) {
	nodes := make([]string, 5000)
	for i := range nodes {
		shape := i % 20
		nodes[i] = fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: n%d, labels: {nvidia.com/gpu.product: %s, nvidia.com/gpu.count: "%d"}},
  status: {allocatable: {cpu: %d, memory: %dGi, ephemeral-storage: 1Ti, nvidia.com/gpu: %[3]d}}}`,
			i, []string{"NVIDIA-L4", "NVIDIA-L40", "NVIDIA-L40S", "NVIDIA-A10", "Tesla-T4"}[shape/4], 1<<(shape%4), 32+4*shape, 128+32*shape)
	}
	cluster := fit.New(predict(b, list(nodes...))).WithRules(rulesOf(b,
		"{{USER_CPU}} GT 0", "{{USER_MEMORY}} GT 0", "{{USER_STORAGE}} GT 0", "{{USER_GPU}} GE 0",
		"{{USER_CPU}} LE {{K8_CPU}}", "{{USER_MEMORY}} LE {{K8_MEMORY}}", "{{USER_GPU}} LE {{K8_GPU}}", "{{USER_STORAGE}} LT {{K8_STORAGE}}"))
	for _, c := range []struct {
		name, limits string
		step         int64
	}{
		{"too many GPUs", "nvidia.com/gpu: 9, ephemeral-storage: 1Gi", 1},
		{"refused by the last rule", "nvidia.com/gpu: 1, ephemeral-storage: 1Ti", 1},
		{"refused by the last rule with any number of GPUs", "nvidia.com/gpu: 8, ephemeral-storage: 1Ti", 1},
		{"remembered", "nvidia.com/gpu: 9, ephemeral-storage: 1Gi", 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			spec, memory := podSpec(b, asks("cpu: 4, "+c.limits)), int64(1<<30)
			cluster.Evaluate("ml", spec)
			b.ReportAllocs()
			for b.Loop() {
				memory += c.step
				spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
				if v := cluster.Evaluate("ml", spec); v.Fits {
					b.Fatalf("it fits on %d nodes", v.Nodes)
				}
			}
		})
	}
}
