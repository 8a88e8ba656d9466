package fit_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/source/loader"
)

func TestUnhealthyDevicesCount(t *testing.T) {
	ailing := func(name string, healthy, all int) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {capacity: {nvidia.com/gpu: %d, example.org/nic: %[2]d, cpu: 9},
  allocatable: {nvidia.com/gpu: %d, example.org/nic: %[3]d, cpu: 8}}}`, name, all, healthy)
	}
	cluster := fit.New(predict(t, list(ailing("sound", 2, 2), ailing("half", 2, 4), ailing("restarting", 0, 8))))
	for limits, want := range map[string]int{
		"nvidia.com/gpu: 2": 3, "nvidia.com/gpu: 4": 2, "nvidia.com/gpu: 8": 1, "nvidia.com/gpu: 9": 0, "example.org/nic: 8": 1, "cpu: 9": 0,
	} {
		if v := cluster.Evaluate("ml", podSpec(t, asks(limits))); v.Nodes != want || v.Fits != (want > 0) {
			t.Errorf("%s fits on %d nodes (%s), want %d", limits, v.Nodes, v.Why(), want)
		}
	}
}

func TestWhatComesAfterSubmissionNeverRefuses(t *testing.T) {
	cluster := fit.New(predict(t, list(smallCluster()...), setUp))
	tainted := asks("nvidia.com/gpu: 6")
	for _, c := range []struct{ name, spec, unknown string }{
		{"a RuntimeClass may add a toleration", tainted + "\nruntimeClassName: kata", "whether RuntimeClass kata tolerates"},
		{"NVIDIA's add none", tainted + "\nruntimeClassName: nvidia", ""},
		{"an admitted pod has got its own", tainted + "\nruntimeClassName: kata\npriority: 0", ""},
		{"a RuntimeClass adds no GPUs", asks("nvidia.com/gpu: 7") + "\nruntimeClassName: kata", ""},
		{"another scheduler may count a resource", asks("example.org/vgpu: 1") + "\nschedulerName: other", "what its scheduler makes of example.org/vgpu"},
		{"the default one does not", asks("example.org/vgpu: 1") + "\nschedulerName: default-scheduler", ""},
		{"the kubelet counts GPUs under any", asks("nvidia.com/gpu: 7") + anywhere + "\nschedulerName: other", ""},
	} {
		v := cluster.Evaluate("ml", podSpec(t, c.spec))
		if v.Fits != (c.unknown != "") || !strings.Contains(strings.Join(v.Unknown, "; "), c.unknown) {
			t.Errorf("%s: fits: %v (%s), with unknown %q", c.name, v.Fits, v.Why(), v.Unknown)
		}
	}
}

func TestAPoolOfAManagedPlatformIsToleratedBeforeItHasNodes(t *testing.T) {
	for label, want := range map[string]bool{"cloud.google.com/gke-nodepool": true, "example.org/pool": false} {
		pools := `{apiVersion: gpufleet.dev/v1alpha1, kind: Pools, pools: [{name: p, selector: {` + label + `: p}, model: l40, gpus: 2,
  advertiser: device-plugin, taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}]}`
		if v := fit.New(predict(t, pools, "mig: {strategy: single}")).Evaluate("ml", podSpec(t, asks("nvidia.com/gpu: 1"))); v.Fits != want {
			t.Errorf("selected by %s: fits: %v (%s), want %v", label, v.Fits, v.Why(), want)
		}
	}
}

func evaluateText(t *testing.T, text string) ([]fit.Result, error) {
	t.Helper()
	workloads, err := loader.ReadWorkloads("test.yaml", strings.NewReader(text))
	return fit.New(predict(t, list(smallCluster()...), setUp)).EvaluateAll(workloads), err
}

func podWith(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml}, spec: {" + spec + "}}"
}

func TestAPlaceholderNeverRefuses(t *testing.T) {
	const template = "ResourceClaimTemplate"
	user := "\n---\n" + podWith("containers: [{}], resourceClaims: [{name: c, resourceClaimTemplateName: c}]")
	for name, text := range map[string]string{
		"a limit beside a request": podWith(`containers: [{resources: {requests: {nvidia.com/small: 1}, limits: {nvidia.com/small: "${N}"}}}]`),
		"all the limits":           podWith(`containers: [{resources: {requests: {nvidia.com/small: 1}, limits: "${LIMITS}"}}]`),
		"the pod's claims":         podWith(`resourceClaims: "${CLAIMS}", containers: [{resources: {claims: [{name: gpu}]}}]`),
		"a class":                  claim(template, `{name: r, exactly: {deviceClassName: "${CLASS}"}}`) + user,
		"a request":                claim(template, `{name: r, exactly: "${REQUEST}"}`) + user,
		"one of the choices":       claim(template, `{name: r, firstAvailable: [{name: a, deviceClassName: quarter}, "${ELSE}"]}`) + user,
	} {
		results, err := evaluateText(t, text)
		if err != nil || len(results) == 0 {
			t.Errorf("%s: %d verdicts, and the error %v", name, len(results), err)
		}
		for _, r := range results {
			if !r.Fits {
				t.Errorf("%s: %s", name, r.Why())
			}
		}
	}
}

func TestNoKeyOfKubernetesIsTakenForATypo(t *testing.T) {
	for field := range reflect.TypeFor[corev1.PodSpec]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "containers" {
			continue
		}
		if results, err := evaluateText(t, podWith(key+": null, containers: [{}]")); err != nil || !results[0].Fits {
			t.Errorf("%s: %v, %+v", key, err, results)
		}
	}
}

func TestAQuantityOfEndlessDigitsIsAnError(t *testing.T) {
	_, err := evaluateText(t, podWith(`containers: [{resources: {limits: {memory: "`+strings.Repeat("9", 101)+`Gi"}}}]`))
	if err == nil || !strings.Contains(err.Error(), "limited to 100 digits") {
		t.Errorf("got %v", err)
	}
}
