package plan_test

import (
	"fmt"
	"testing"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestTheOperatorsPartIsTotalled(t *testing.T) {
	node := func(name string, gpus int, held bool) string {
		return fmt.Sprintf(`- {apiVersion: v1, kind: Node, status: {allocatable: {nvidia.com/gpu: "%d"}}, metadata: {name: %s, labels: {
    feature.node.kubernetes.io/pci-10de.present: "true", nvidia.com/gpu.product: NVIDIA-L4, nvidia.com/gpu.count: "%[1]d", %[3]s: "%[4]t"}}}
- {apiVersion: v1, kind: Pod, metadata: {name: %[2]s, namespace: w}, spec: {nodeName: %[2]s, containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}
`, gpus, name, site.LabelUpgradeSkip, held)
	}
	dump := "apiVersion: v1\nkind: List\nitems:\n" + node("a", 2, false) + node("b", 4, false) + node("c", 8, true) +
		"- {apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: p, labels: {helm.sh/chart: gpu-operator-v26.7.0}}, spec: {}}"
	for driver, want := range map[string]string{
		"{}":                         "[] [] [] map[]",
		"{version: 1.2.3}":           "[a b] [w/a w/b] [a] map[nvidia.com/gpu:10]",
		"{imagePullSecrets: [pull]}": "[a b] [] [] map[nvidia.com/gpu:10]",
		"{enabled: false}":           "[] [] [] map[nvidia.com/gpu:0]",
		"{version: 1.2.3, upgradePolicy: {maxParallelUpgrades: 0, maxUnavailable: 100%}}": "[a b] [w/a w/b] [a] map[nvidia.com/gpu:8]",
	} {
		in := &manifest.Input{}
		if err := in.Add(values.MustParse(dump)); err != nil {
			t.Fatal(err)
		}
		in.AddValues(site.OperatorChart, site.Install{}, values.MustParse("driver: "+driver))
		before, after := in.Sites("")
		observed := allocation.Predict(before)
		proposed := allocation.Predict(after)
		proposed.Node("a").Pool = &site.Pool{Name: "pooled"}

		r := plan.NewRestarts(change.Restarted(observed, proposed), observed, proposed)
		if got := fmt.Sprint(r.Cordons, r.Evicts, r.Hold, r.Lowest); got != want {
			t.Errorf("driver: %s: got %s, want %s", driver, got, want)
		}
	}
}
