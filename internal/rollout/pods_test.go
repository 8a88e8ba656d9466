package rollout

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	var v T
	if err := yaml.UnmarshalStrict([]byte(text), &v); err != nil {
		t.Fatal(err)
	}
	return &v
}

func TestWhatADrainDoesWithAPod(t *testing.T) {
	const (
		job     = "ownerReferences: [{kind: Job, controller: true}]"
		owned   = "metadata: {" + job + "}\n"
		usesGPU = "spec: {containers: [{resources: {limits: {nvidia.com/mig-1g.18gb: 1}}}]}\n"
	)
	claims := []*resourcev1.ResourceClaim{
		parsed[resourcev1.ResourceClaim](t, "{metadata: {name: gpu}, status: {allocation: {devices: {results: [{driver: gpu.nvidia.com}]}}}}"),
		parsed[resourcev1.ResourceClaim](t, "{metadata: {name: nic}, status: {allocation: {devices: {results: [{driver: dra.net}]}}}}"),
	}
	const started = "status: {startTime: '2026-01-01T00:00:00Z'}"
	now := time.Date(2026, 1, 1, 1, 0, 0, 0, time.UTC)
	keptFor := func(duration string) string {
		return "metadata: {" + job + ", annotations: {karpenter.sh/do-not-disrupt: " + duration + "}}\n"
	}
	gpuPod := [3]string{"evict", "evict", "await"}
	otherPod := [3]string{"evict", "stay", "stay"}
	always := func(outcome string) [3]string { return [3]string{outcome, outcome, outcome} }
	for name, c := range map[string]struct {
		pod string
		// outcomes are under --evict all, gpu and none.
		outcomes [3]string
	}{
		"without a GPU":          {owned, otherPod},
		"with a GPU":             {owned + usesGPU, gpuPod},
		"with 0 GPUs":            {owned + "spec: {containers: [{resources: {limits: {nvidia.com/gpu: 0}}}]}", otherPod},
		"with a GPU at init":     {owned + "spec: {initContainers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}", gpuPod},
		"with a GPU claim":       {owned + "spec: {resourceClaims: [{resourceClaimName: gpu}]}", gpuPod},
		"with another's claim":   {owned + "spec: {resourceClaims: [{name: a}]}\nstatus: {resourceClaimStatuses: [{name: a, resourceClaimName: nic}]}", otherPod},
		"with an unknown claim":  {owned + "spec: {resourceClaims: [{name: a}]}", gpuPod},
		"with a class's name":    {owned + "status: {extendedResourceClaimStatus: {resourceClaimName: gpu}}", gpuPod},
		"of a DaemonSet":         {"metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}\n" + usesGPU, always("stay")},
		"that is a mirror pod":   {"metadata: {annotations: {kubernetes.io/config.mirror: x}}", always("stay")},
		"finished":               {usesGPU + "status: {phase: Succeeded}", always("stay")},
		"terminating":            {"metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}\n" + usesGPU, always("leave")},
		"bare":                   {usesGPU, [3]string{"--force", "--force", "await"}},
		"with an emptyDir":       {owned + "spec: {volumes: [{emptyDir: {}}]}", [3]string{"--delete-emptydir-data", "stay", "stay"}},
		"protected by gpufleet":  {"metadata: {annotations: {gpufleet.dev/do-not-evict: 'true'}}", always("await")},
		"protected by Karpenter": {"metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}", always("await")},
		"not safe to evict":      {"metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}}", always("await")},
		"within its duration":    {keptFor("61m") + started, always("await")},
		"past its duration":      {keptFor("1h") + started, otherPod},
		"yet to start it":        {keptFor("1s"), always("await")},
		"with a negative one":    {keptFor("-1h"), otherPod},
		"with a malformed one":   {keptFor("1d") + started, otherPod},
		"safe to evict":          {"metadata: {" + job + ", annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}}", otherPod},
	} {
		o := Observed{Node: &corev1.Node{}, Pods: []*corev1.Pod{parsed[corev1.Pod](t, c.pod)}, Claims: claims, Now: now}
		for mode, want := range c.outcomes {
			if got := outcomeOf(o.DrainList(Target{}, Options{Evict: EvictMode(mode)})); got != want {
				t.Errorf("a pod %s under --evict %s: %s, want %s", name, EvictMode(mode), got, want)
			}
		}
	}
}

func outcomeOf(list DrainList) string {
	switch {
	case len(list.FlagsNeeded) > 0:
		return list.FlagsNeeded[0].Flag
	case len(list.Evict) > 0:
		return "evict"
	case len(list.Await) > 0:
		return "await"
	case len(list.Leaving) > 0:
		return "leave"
	}
	return "stay"
}

func TestANewNoExecuteTaintMovesThePodsThatItWouldDelete(t *testing.T) {
	want := Target{Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoExecute}}}
	for tolerations, outcome := range map[string]string{
		"[]":                           "await",
		"[{key: k, operator: Exists}]": "stay",
		"[{key: k, operator: Exists, tolerationSeconds: 60}]": "await",
	} {
		o := Observed{Node: &corev1.Node{}, Pods: []*corev1.Pod{parsed[corev1.Pod](t, "spec: {tolerations: "+tolerations+"}")}}
		if got := outcomeOf(o.DrainList(want, Options{Evict: EvictNone})); got != outcome {
			t.Errorf("with the tolerations %s: %s, want %s", tolerations, got, outcome)
		}
	}
}

func TestComponentOf(t *testing.T) {
	for pod, want := range map[string]nvidia.Component{
		"metadata: {labels: {app: nvidia-device-plugin-daemonset}}":                                                              nvidia.PluginComponent,
		"metadata: {labels: {name: nvidia-device-plugin-ds}}":                                                                    "",
		"{metadata: {labels: {renamed-component: kubelet-plugin}}, spec: {containers: [{name: gpus}]}}":                          nvidia.DRAComponent,
		"{metadata: {labels: {dra-driver-nvidia-gpu-component: kubelet-plugin}}, spec: {containers: [{name: compute-domains}]}}": "",
	} {
		if p := parsed[corev1.Pod](t, pod); nvidia.ComponentOf(p.Labels, &p.Spec) != want {
			t.Errorf("%s is %q, want %q", pod, nvidia.ComponentOf(p.Labels, &p.Spec), want)
		}
	}
}

func TestEvictModesReadBack(t *testing.T) {
	for _, name := range []string{"all", "gpu", "none", "some"} {
		var mode EvictMode
		if err := mode.Set(name); (err == nil) != slices.Contains(evictModes[:], name) || err == nil && mode.String() != name {
			t.Errorf("%q reads as %s, with %v", name, mode, err)
		}
	}
}
