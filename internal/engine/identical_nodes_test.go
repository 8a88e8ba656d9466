package engine_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/engine"
)

// Identical nodes are evaluated once, through the first of them. A node's findings must not depend on its neighbour.
func TestANodeIsEvaluatedAsIfItWereAlone(t *testing.T) {
	const (
		os24    = "feature.node.kubernetes.io/system-os_release.ID: ubuntu, feature.node.kubernetes.io/system-os_release.VERSION_ID: '24.04', "
		withGPU = os24 + "feature.node.kubernetes.io/pci-10de.present: 'true', nvidia.com/gpu.product: NVIDIA-L4, nvidia.com/gpu.count: '2', "
		taint   = "}, spec: {taints: [{key: team, effect: NoSchedule}]}, status: {allocatable: {nvidia.com/gpu: 2}"
	)
	nodes := []string{
		"labels: {" + os24 + "}",
		"labels: {" + os24 + "karpenter.k8s.aws/instance-gpu-manufacturer: nvidia}",
		"labels: {" + withGPU + "}",
		"labels: {" + withGPU + "}}, status: {allocatable: {cpu: 4}",
		"labels: {" + withGPU + "}}, status: {allocatable: {nvidia.com/gpu: 2}",
		"labels: {" + withGPU + "nvidia.com/gpu.deploy.device-plugin: 'true'}" + taint,
		"labels: {" + withGPU + "nvidia.com/gpu.deploy.device-plugin: 'false'}" + taint,
	}
	fleet := writeTree(t, map[string]string{
		"fleet/c.yaml": "valueFiles: []",
		"values.yaml":  "gpu: {components: {gpu-operator: {version: v26.7.0}}, pools: {p: {nodes: ['y', z], model: l4, gpus: 2}}}",
	})
	// foundOnZ returns the findings on the last of the nodes, which it names z.
	foundOnZ := func(given []string, nodes ...string) (found []string) {
		dump := "kind: List\nitems:\n- {apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: p, uid: u}, spec: {}}\n"
		for i, node := range nodes {
			dump += fmt.Sprintf("- {apiVersion: v1, kind: Node, metadata: {name: '%c', %s}}\n", 'z'+1+i-len(nodes), node)
		}
		path := filepath.Join(writeTree(t, map[string]string{"dump.yaml": dump}), "dump.yaml")
		result, err := engine.Load(t.Context(), engine.Request{Paths: append(given, path)})
		if err != nil {
			t.Fatal(err)
		}
		if c := result.Clusters[0]; len(nodes) > 1 && c.Proposed.Node("y") == c.Proposed.Node("z") && c.Observed.Node("y") != c.Observed.Node("z") {
			t.Errorf("these differ today, and one is taken for the other: %q", nodes)
		}
		for _, f := range result.Findings() {
			if slices.Contains(f.Nodes, "z") {
				message, _, _ := strings.Cut(f.Message, "; on ")
				found = append(found, fmt.Sprint(f.Severity, " ", f.Rule, ": ", message))
			}
		}
		return slices.Sorted(slices.Values(found))
	}
	for _, given := range [][]string{nil, {fleet}} {
		for _, node := range nodes {
			alone := foundOnZ(given, node)
			for _, neighbour := range nodes {
				if diff := cmp.Diff(alone, foundOnZ(given, neighbour, node)); diff != "" {
					t.Errorf("%v\n%s\nafter %s (-alone +got):\n%s", given, node, neighbour, diff)
				}
			}
		}
	}
}
