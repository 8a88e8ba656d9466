package fit_test

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

func helmRelease(chart, version, values string) string {
	return fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %[1]s, namespace: gpu},
  spec: {chart: {spec: {chart: %[1]s, version: %q}}, values: %s}}`, chart, version, values)
}

// verdictOnPod returns the verdict on a Pod in the namespace ml, read as a manifest is.
func verdictOnPod(t *testing.T, annotations, spec string, cluster ...string) fit.Verdict {
	t.Helper()
	pod := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml, annotations: {%s}}, spec: {%s}}", annotations, spec)
	a := predict(t, append(cluster, pod)...)
	return fit.New(a).EvaluateAll(a.Site.Submitted)[0].Verdict
}

const (
	oneGPU     = "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]"
	allVisible = "containers: [{name: c, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]"
)

func TestTheRuntimeModeDecidesWhatAPodMustName(t *testing.T) {
	operator := func(version, values string) string { return helmRelease("gpu-operator", version, values) }
	nri := operator("v26.7.0", "{cdi: {nriPluginEnabled: true}}")
	cdi := operator("v25.10.1", "{}")
	const management = "nvidia.cdi.k8s.io/container.c: management.nvidia.com/gpu=all"
	for _, c := range []struct{ name, stack, kubelet, annotations, spec, refusal, warning string }{
		{name: "NRI deletes the class", stack: nri, spec: oneGPU + ", runtimeClassName: nvidia", refusal: "deletes the RuntimeClass nvidia under cdi.nriPluginEnabled"},
		{name: "K3s may put it back", stack: nri, kubelet: "v1.35.1+k3s1", spec: oneGPU + ", runtimeClassName: nvidia", warning: "K3s may put it back"},
		{name: "a renamed class leaves nvidia alone", stack: operator("v26.7.0", "{cdi: {nriPluginEnabled: true}, operator: {runtimeClass: gpu}}"), spec: oneGPU + ", runtimeClassName: nvidia"},
		{name: "a release without NRI", stack: operator("v25.10.1", "{cdi: {nriPluginEnabled: true}}"), spec: oneGPU + ", runtimeClassName: nvidia"},
		{name: "CDI is off by default", stack: operator("v25.3.4", "{}"), spec: oneGPU + ", runtimeClassName: nvidia-cdi", refusal: "cdi.enabled: false"},
		{name: "CDI has all three", stack: cdi, spec: oneGPU + ", runtimeClassName: nvidia-cdi"},
		{name: "a request needs no class", stack: cdi, kubelet: "v1.35.1+k3s1", spec: oneGPU},
		{name: "a user namespace", stack: cdi, spec: oneGPU + ", hostUsers: false", warning: "hostUsers: false"},
		{name: "the variable needs the class", stack: cdi, spec: allVisible, warning: "NVIDIA_VISIBLE_DEVICES without runtimeClassName: nvidia"},
		{name: "the variable with the class", stack: cdi, spec: allVisible + ", runtimeClassName: nvidia"},
		{name: "the variable under NVIDIA's default", stack: operator("v25.3.4", "{}"), spec: allVisible},
		{name: "the variable under a host's toolkit", stack: operator("v25.10.1", "{toolkit: {enabled: false}}"), spec: allVisible},
		{name: "the variable under NRI", stack: nri, spec: allVisible, warning: "asks by the annotation"},
		{name: "the annotation in another namespace", stack: nri, annotations: management, spec: allVisible, warning: "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES"},
		{
			name: "the annotation where it is allowed", annotations: management, spec: allVisible,
			stack: operator("v26.7.0", "{cdi: {nriPluginEnabled: true}, toolkit: {env: [{name: NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES, value: 'ops,ml'}]}}"),
		},
		{
			name: "a standalone plugin on K3s", stack: helmRelease("nvidia-device-plugin", "0.20.0", "{runtimeClassName: nvidia}"),
			kubelet: "v1.35.1+k3s1", spec: oneGPU, warning: "K3s keeps runc",
		},
		{name: "one that works there without the class", stack: helmRelease("nvidia-device-plugin", "0.20.0", "{}"), kubelet: "v1.35.1+k3s1", spec: oneGPU},
	} {
		t.Run(c.name, func(t *testing.T) {
			gpuNode := strings.Replace(node("n1", "NVIDIA-L40", "64Gi", ""), "status: {", fmt.Sprintf("status: {nodeInfo: {kubeletVersion: %q}, ", c.kubelet), 1)
			v := verdictOnPod(t, c.annotations, c.spec, list(gpuNode), c.stack)
			if v.Fits != (c.refusal == "") || !strings.Contains(v.Why(), c.refusal) {
				t.Errorf("fits: %t (%s), want the refusal %q", v.Fits, v.Why(), c.refusal)
			}
			if got := strings.Join(v.Warnings, "; "); (got == "") != (c.warning == "") || !strings.Contains(got, c.warning) {
				t.Errorf("got the warnings %q, want %q", got, c.warning)
			}
		})
	}
}

func TestAClusterBeforeItsFirstInstallProvesNothingOfGPUs(t *testing.T) {
	operator := helmRelease("gpu-operator", "v26.7.0", "{}")
	bare := node("n1", "", "64Gi", "")
	labelled := func(label string) string { return strings.Replace(bare, "labels: {", "labels: {"+label+", ", 1) }
	byProduct := oneGPU + ", nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}"
	for _, c := range []struct {
		name, spec string
		cluster    []string
		fits       bool
	}{
		{"any node may have a GPU", byProduct, []string{list(bare), operator}, true},
		{"a cloud's GPU node gets its labels", byProduct, []string{list(labelled("k8s.amazonaws.com/accelerator: nvidia-l4")), operator}, true},
		{"nothing is being installed", oneGPU, []string{list(bare)}, false},
		{"discovery found no GPU", oneGPU, []string{list(labelled("feature.node.kubernetes.io/system-os_release.ID: ubuntu")), operator}, false},
		{"GKE would have labelled it", oneGPU, []string{list(labelled("cloud.google.com/gke-nodepool: cpu")), operator}, false},
		{"an install adds no other label", oneGPU + ", nodeSelector: {team: ml}", []string{list(bare), operator}, false},
	} {
		if v := verdictOnPod(t, "", c.spec, c.cluster...); v.Fits != c.fits || v.Fits && len(v.Unknown) == 0 {
			t.Errorf("%s: fits: %t (%s), with unknown %q", c.name, v.Fits, v.Why(), v.Unknown)
		}
	}
}
