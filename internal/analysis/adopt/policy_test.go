package adopt

import (
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func parse(t *testing.T, text string) *values.Value {
	t.Helper()
	tree, err := values.ParseYAML(diag.Pos{}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestPolicyValuesKeepOnlyWhatTheChartWouldNotSet(t *testing.T) {
	const spec = `
cdi: {enabled: true}
daemonsets: {labels: {helm.sh/chart: x, team: ""}, rollingUpdate: {maxUnavailable: 1}}
devicePlugin: {version: v0.20.0, image: k8s-device-plugin, env: []}
driver: {useNvidiaDriverCRD: true, upgradePolicy: {podDeletion: {force: true, timeoutSeconds: 300}}}
validator: {version: VERSION}`
	const changed = `daemonsets: {labels: {team: ""}}, driver: {nvidiaDriverCRD: {enabled: true}, upgradePolicy: {gpuPodDeletion: {force: true}}}`
	for version, want := range map[string]string{
		nvidia.Newest(site.OperatorChart).Version: "{" + changed + "}",
		"v25.3.0": "{" + changed + ", cdi: {enabled: true}, devicePlugin: {version: v0.20.0}}",
		"v26.3.3": "{" + changed + ", devicePlugin: {version: v0.20.0}}",
		"v27.1.0": "{" + changed + ", cdi: {enabled: true}, devicePlugin: {version: v0.20.0}}",
	} {
		if got := policyValues(parse(t, strings.ReplaceAll(spec, "VERSION", version)), version); !values.Equal(got, parse(t, want)) {
			t.Errorf("%s: got\n%swant %s", version, got.YAML(), want)
		}
	}
}
