package capacity_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// cluster has a DRA node whose one GPU can be whole or two halves, as under dynamic MIG.
const cluster = `
- {apiVersion: v1, kind: Node, metadata: {name: gpu-1, labels: {nvidia.com/gpu.product: NVIDIA-A30, nvidia.com/gpu.count: "1"}}}
- {apiVersion: v1, kind: Pod, metadata: {name: dns, namespace: kube-system}, spec: {nodeName: gpu-1}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: gpu-1}
  spec:
    driver: gpu.nvidia.com
    nodeName: gpu-1
    pool: {name: gpu-1}
    sharedCounters: [{name: gpu, counters: {slices: {value: 4}}}]
    devices:
    - {name: all, attributes: {type: {string: gpu}}, consumesCounters: [{counterSet: gpu, counters: {slices: {value: 4}}}]}
    - {name: left, attributes: {type: {string: mig}, profile: {string: 2g.12gb}}, consumesCounters: [{counterSet: gpu, counters: {slices: {value: 2}}}]}
    - {name: right, attributes: {type: {string: mig}, profile: {string: 2g.12gb}}, consumesCounters: [{counterSet: gpu, counters: {slices: {value: 2}}}]}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: whole}
  spec: {extendedResourceName: example.org/whole, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'gpu'"}}]}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: half}
  spec: {extendedResourceName: example.org/half, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'mig'"}}]}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: any}
  spec: {selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: nic}
  spec: {selectors: [{cel: {expression: "device.driver == 'net.example.org'"}}]}
`

func pod(spec, status string) string {
	return fmt.Sprintf("- {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml}, spec: {%s}, status: {%s}}\n", spec, status)
}

func claim(request string, devices ...string) string {
	var results []string
	for _, d := range devices {
		results = append(results, "{request: r, driver: gpu.nvidia.com, pool: gpu-1, device: "+d+"}")
	}
	status := ""
	if len(devices) > 0 {
		status = "allocation: {devices: {results: [" + strings.Join(results, ", ") + "]}}"
	}
	const object = "- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c, namespace: ml}, spec: {devices: {requests: [{name: r, %s}]}}, status: {%s}}\n"
	return fmt.Sprintf(object, request, status)
}

func TestTotals(t *testing.T) {
	const (
		claims   = "resourceClaims: [{name: g, resourceClaimName: c}]"
		asksHalf = "containers: [{name: c, resources: {limits: {example.org/half: 1}}}]"
		ofHalf   = "exactly: {deviceClassName: half}"
	)
	for name, c := range map[string]struct{ objects, want string }{
		"a taken half blocks the whole GPU":            {claim(ofHalf, "left") + pod("nodeName: gpu-1, "+claims, ""), "half 1 1 0, whole 0 0 0"},
		"a claim without a pod holds its device":       {claim("exactly: {deviceClassName: whole}", "all"), "half 0 0 0, whole 1 0 0"},
		"a pending pod whose claim is allocated":       {claim(ofHalf, "left") + pod(claims, "phase: Pending"), "half 1 1 0, whole 0 0 0"},
		"a request by name, without its claim":         {pod("nodeName: gpu-1, "+asksHalf, ""), "half 1 1 0, whole 0 1 0"},
		"a claim for another driver's devices":         {claim("exactly: {deviceClassName: nic}") + pod(claims, ""), "half 0 2 0, whole 0 1 0"},
		"a claim that the input lacks":                 {pod("nodeName: gpu-1, "+claims, ""), "half 0 2 0, whole 0 1 0, uncounted ml/p"},
		"of alternatives, the first":                   {claim("firstAvailable: [{name: a, deviceClassName: half, count: 2}, {name: b, deviceClassName: whole}]") + pod(claims, ""), "half 0 2 2, whole 0 1 0"},
		"a class of several resources has its own row": {claim("exactly: {deviceClassName: any}") + pod(claims, ""), "any 0 3 1, half 0 2 0, whole 0 1 0"},
		"a selector picks the resource": {
			claim(`exactly: {deviceClassName: any, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'mig'"}}]}`) + pod(claims, ""),
			"half 0 2 1, whole 0 1 0",
		},
		"a request by name and its claim count once": {
			claim(ofHalf, "left") + pod("nodeName: gpu-1, "+asksHalf, "extendedResourceClaimStatus: {resourceClaimName: c}"), "half 1 1 0, whole 0 0 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := &manifest.Input{}
			if err := in.Add(values.MustParse(cluster + c.objects)); err != nil {
				t.Fatal(err)
			}
			observed, _ := in.Sites("")
			usage := capacity.Of(allocation.Predict(observed))
			summary := usage.Summarize(func(*capacity.Node) string { return "" }, func(*corev1.Pod) capacity.Prospect { return capacity.Prospect{} })
			var got []string
			for _, r := range summary.Resources {
				got = append(got, fmt.Sprint(r.Name[strings.Index(r.Name, "/")+1:], " ", r.Used, r.Free, r.Pending))
			}
			for _, p := range usage.Uncounted {
				got = append(got, "uncounted "+p.Namespace+"/"+p.Name)
			}
			if diff := cmp.Diff(c.want, strings.Join(got, ", ")); diff != "" {
				t.Error(diff)
			}
		})
	}
}
