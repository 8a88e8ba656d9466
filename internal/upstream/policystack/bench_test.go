package policystack_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// BenchmarkRelease checks and renders ten copies of the example's element, for one cluster after
// another, on each of which a converter writes something else.
func BenchmarkRelease(b *testing.B) {
	const elements = 10
	archive, layer := "", "policyNamespace: policy\nstack:\n"
	for i := range elements {
		rename := strings.NewReplacer("address-pools", fmt.Sprint("e", i), "addressPools", fmt.Sprint("e", i),
			"install", fmt.Sprint("install", i), "addressing", fmt.Sprint("addressing", i), "quota", fmt.Sprint("quota", i))
		for _, name := range []string{"Chart.yaml", "values.yaml", "converters/pools.yaml", "converters/ceiling.yaml"} {
			text, err := os.ReadFile("../../../examples/campus/stack/address-pools/" + name)
			ok(b, err)
			archive += rename.Replace("-- stack/address-pools/" + name + " --\n" + string(text))
		}
		layer += rename.Replace("  addressPools: {enabled: true, toggles: {addressing: true, quota: true}, config: {pools: {lab: {addresses: [192.0.2.0/24]}}}}\n")
	}
	stack, err := policystack.Open(write(b, archive), nil)
	ok(b, err)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		own := strings.ReplaceAll(layer, "192.0.2.0/24", fmt.Sprintf("2001:db8:%x::/48", i))
		cluster := &policystack.Cluster{Name: fmt.Sprint("c", i), Layers: []*values.Value{tree(b, own)}}
		if problems, files := stack.CheckAndRender(cluster); len(problems) > 0 || len(files) != elements {
			b.Fatalf("%d problems and %d files", len(problems), len(files))
		}
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*elements), "µs/release")
}
