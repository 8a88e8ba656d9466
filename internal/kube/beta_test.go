package kube_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/testbed"
)

// betaObjects takes an API version, a device and a request.
const betaObjects = `
{apiVersion: v1, kind: Node, metadata: {name: gpu}}
---
{apiVersion: resource.k8s.io/%[1]s, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {}}
---
{apiVersion: resource.k8s.io/%[1]s, kind: ResourceSlice, metadata: {name: gpu},
 spec: {driver: gpu.nvidia.com, nodeName: gpu, pool: {name: gpu, generation: 1, resourceSliceCount: 1}, devices: [%[2]s]}}
---
{apiVersion: resource.k8s.io/%[1]s, kind: ResourceClaim, metadata: {name: one, namespace: ml}, spec: {devices: {requests: [%[3]s]}}}
---
{apiVersion: resource.k8s.io/%[1]s, kind: ResourceClaimTemplate, metadata: {name: one, namespace: ml}, spec: {spec: {devices: {requests: [%[3]s]}}}}
`

// A sliceSink has the last ResourceSlice that a watch reported.
type sliceSink struct {
	mu   sync.Mutex
	last []*resourcev1.ResourceSlice
}

func (s *sliceSink) Put(o runtime.Object) {
	if slice, isSlice := o.(*resourcev1.ResourceSlice); isSlice {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.last = []*resourcev1.ResourceSlice{slice}
	}
}

func (*sliceSink) Remove(runtime.Object) {}

func (s *sliceSink) has(devices string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := fmt.Sprint(site.DRADevices(s.last)); got != devices {
		return fmt.Errorf("the watch shows %s, want %s", got, devices)
	}
	return nil
}

func TestAClusterWithOnlyBetaDRAIsReadAsV1(t *testing.T) {
	const attributes = "attributes: {type: {string: mig}, profile: {string: %s}}"
	for version, form := range map[string]struct{ device, request string }{
		"v1beta1": {"{name: a, basic: {" + attributes + "}}", "{name: a, deviceClassName: gpu.nvidia.com}"},
		"v1beta2": {"{name: a, " + attributes + "}", "{name: a, exactly: {deviceClassName: gpu.nvidia.com}}"},
	} {
		t.Run(version, func(t *testing.T) {
			bed := testbed.StartBetaDRA(t, version)
			ctx := t.Context()
			if _, err := bed.Client.ResourceV1().DeviceClasses().List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
				t.Fatalf("the server has v1: %v", err)
			}
			publish := func(profile string) {
				bed.Apply(fmt.Appendf(nil, betaObjects, version, fmt.Sprintf(form.device, profile), form.request))
			}
			publish("1g.10gb")
			cluster := must(kube.Connect(kube.Options{Kubeconfig: bed.Kubeconfig(bed.Admin)}))

			inventory := must(cluster.Read(ctx))
			recorded := must(inventory.Snapshot())
			var read []string
			for _, o := range recorded.Objects {
				if gvk := o.GetObjectKind().GroupVersionKind(); gvk.GroupVersion() == resourcev1.SchemeGroupVersion {
					read = append(read, gvk.Kind)
				}
			}
			if want := []string{"DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"}; !slices.Equal(read, want) || len(inventory.Warnings) > 0 {
				t.Errorf("the snapshot has %v, with the warnings %q", read, inventory.Warnings)
			}
			if got := must(cluster.Observe(ctx, "gpu")).Advertised().DRA; got["1g.10gb"] != 1 {
				t.Errorf("the node advertises %v", got)
			}

			var sink sliceSink
			if err := cluster.Watch(ctx, func(string) bool { return true }, &sink); err != nil {
				t.Fatal(err)
			}
			bed.Eventually(func() error { return sink.has("map[1g.10gb:1]") })
			publish("2g.20gb")
			bed.Eventually(func() error { return sink.has("map[2g.20gb:1]") })

			cache := cluster.NewCache(ctx, func(string) {})
			bed.Eventually(cache.Err)
			for _, kind := range []string{site.KindResourceClaim, site.KindResourceClaimTemplate} {
				spec := cache.Claim(kind, "ml", "one")
				if spec == nil || spec.Devices.Requests[0].Exactly.DeviceClassName != site.DRADriverName {
					t.Errorf("the cached %s is %+v", kind, spec)
				}
			}
		})
	}
}
