package adopt_test

import (
	"path/filepath"
	"testing"
)

func TestImportPinsTheRunningDriverAndRestartsNothing(t *testing.T) {
	const node = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, status: {allocatable: {nvidia.com/gpu: "1"}}, metadata: {name: n1, labels: {
    feature.node.kubernetes.io/pci-10de.present: "true", nvidia.com/gpu.product: NVIDIA-L4, nvidia.com/gpu.count: "1",
    nvidia.com/gpu.deploy.driver: "true", nvidia.com/cuda.driver-version.full: 595.91.07}}}
`
	policy := func(driver string) string {
		return "- {apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: cluster-policy, labels: {helm.sh/chart: gpu-operator-v26.7.0}}, spec: {driver: " + driver + "}}\n"
	}
	const resource = `- {apiVersion: nvidia.com/v1alpha1, kind: NVIDIADriver, metadata: {name: default},
    spec: {default: true, version: 595.91.07, kernelModuleType: open, repoConfig: {name: mirror}}}
`
	for name, c := range map[string]struct{ objects, values, want string }{
		"the chart's default":         {policy("{version: 595.91.07}"), "", "595.91.07"},
		"values that leave it out":    {policy("{version: 595.91.07}"), "driver: {enabled: true}", "595.91.07"},
		"values and no ClusterPolicy": {"", "driver: {enabled: true}", "595.91.07"},
		"a precompiled branch":        {policy("{version: '595', usePrecompiled: true}"), "", "595"},
		"the chart's NVIDIADriver":    {policy("{useNvidiaDriverCRD: true}") + resource, "", "595.91.07"},
		"the image of a bundle":       {policy("{enabled: true}"), "", ""},
		"the host's driver":           {policy("{enabled: false, version: 595.91.07}"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			paths := []string{write(t, filepath.Join(dir, "dump.yaml"), []byte(node+c.objects))}
			if c.values != "" {
				paths = append(paths, write(t, filepath.Join(dir, "gpu-operator.values.yaml"), []byte(c.values)))
			}
			fleet := filepath.Join(dir, "imported")
			importTo(t, fleet, load(t, paths...))

			r := load(t, fleet, paths[0]).Clusters[0]
			if got := r.Proposed.Site.Operator.Release.Values.At("driver.version").Text(); got != c.want {
				t.Errorf("driver.version is %q, want %q", got, c.want)
			}
			if restarts := r.Restarts(); restarts.Any() {
				t.Errorf("adopting restarts %+v, and the driver for %+v", restarts.Components, restarts.Driver("n1"))
			}
		})
	}
}
