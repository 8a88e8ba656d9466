//go:build charts

package e2e

import (
	"strings"
	"testing"
)

// TestChartsDerivedAreVerified installs NVIDIA's charts with Helm, first as they are and then derived, and fences them.
func TestChartsDerivedAreVerified(t *testing.T) {
	t.Parallel()
	f := newFenced(t, "helm")
	f.finishHooks()
	f.replace("{version: v26.3.3}", "{version: v26.7.0}")
	f.render()
	f.Run("sh rendered/prod/install.sh")

	f.Run("printf 'valueFiles: [operator.yaml, dra.yaml]\n' > fleet/prod.yaml")
	for layer, archive := range map[string]string{"operator": "gpu-operator-v26.7.0.tgz", "dra": "dra-driver-nvidia-gpu-0.4.1.tgz"} {
		f.Run("gpufleet chart derive charts/" + archive + " --out derived/" + archive + ` --repository "$CHART_MIRROR" > values/` + layer + ".yaml")
	}
	const verify = "gpufleet chart verify . --live --strict --pins derived/chart-pins.yaml"
	f.says(verify, "which the derived operator may not")

	// Helm does not take upstream's chart in place of a derived one that the repository lacks.
	f.render()
	f.says("sh rendered/prod/install.sh", "not found")
	f.Run(`for a in derived/*.tgz; do cp $a charts/derived-${a#*/}; done; helm repo index charts`)
	f.Run("sh rendered/prod/install.sh")
	f.Run("sh rendered/prod/install.sh") // Over a derived release too.

	f.Run("gpufleet chart fence . --target helm --pins derived/chart-pins.yaml --out fence")
	f.Run("kubectl apply --server-side -f fence/1-policies.yaml; kubectl apply --server-side -f fence/2-grants.yaml")
	if out := f.Run(verify + " --fence fence"); !strings.Contains(out, "the roles and bindings of dra-driver-nvidia-gpu 0.4.1-derived-") {
		t.Error(out)
	}
	f.Run("kubectl delete validatingadmissionpolicybindings -l gpufleet.dev/fence")
	f.says(verify, "error fence-differs")
}
