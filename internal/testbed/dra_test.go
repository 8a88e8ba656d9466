package testbed_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

const halfClass = `
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: half}
spec:
  extendedResourceName: nvidia.com/gh200-mig-3g.72gb
  selectors:
    - cel:
        expression: >-
          device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig' &&
          device.attributes['gpu.nvidia.com'].productName == 'NVIDIA GH200 144G HBM3e' &&
          device.attributes['gpu.nvidia.com'].profile == '3g.72gb'
`

func halvedDRANode(b *testbed.Bed) {
	b.InstallOperator("gpu-operator", []byte(operatorValues))
	b.InstallDRA("gpu-dra", []byte(draValues))
	b.Apply([]byte(halfClass))
	b.AddNode(testbed.Node{Name: node, Model: "gh200-144gb", GPUs: 2, Labels: map[string]string{deployPlugin: "false", migConfig: "halved"}})
	b.Settle()
	relabel(b, onDRA)
}

func bindsThroughAnExtendedResource(t *testing.T, b *testbed.Bed) {
	halvedDRANode(b)
	b.Apply(podAsking("both", "nvidia.com/gh200-mig-3g.72gb", 2))
	pod := b.AwaitRunning("work", "both")
	if pod.Status.ExtendedResourceClaimStatus == nil {
		t.Error("the pod runs without a claim")
	}
	equal(t, b.Allocatable(node), counts{})
	b.Apply(podAsking("third", "nvidia.com/gh200-mig-3g.72gb", 1))
	b.Settle()
	equal(t, b.Pod("work", "third").Spec.NodeName, "")

	// Without the DRA plugin, a pod that has a claim cannot terminate.
	relabel(b, "example.org/dra-")
	must(t, b.Client.CoreV1().Pods("work").Delete(t.Context(), "both", metav1.DeleteOptions{}))
	b.Settle()
	equal(t, b.Pod("work", "both").UID, pod.UID)
	relabel(b, onDRA)
	_, err := b.Client.CoreV1().Pods("work").Get(t.Context(), "both", metav1.GetOptions{})
	equal(t, apierrors.IsNotFound(err), true)
}

func draHabits(t *testing.T, b *testbed.Bed) {
	halvedDRANode(b)
	halved := counts{"3g.72gb": 2, "whole": 1}
	equal(t, b.Advertised(node), halved)
	equal(t, b.Sim.Truth(node).Devices, []string{"gpu-0-mig-3g72gb-9-0", "gpu-0-mig-3g72gb-9-4", "gpu-1"})

	relabel(b, migConfig+"=all-disabled")
	equal(t, b.Sim.Truth(node).Geometry, "whole | whole")
	equal(t, b.Advertised(node), halved)

	setFaults(b, sim.Faults{StaleSlices: true})
	restart(t, b, draPod)
	equal(t, b.Advertised(node), halved)
	setFaults(b, sim.Faults{})
	equal(t, b.Advertised(node), counts{"whole": 2})

	delays := sim.DefaultDelays()
	delays.SliceWipe = time.Hour
	b.Sim.SetDelays(delays)
	b.Label(node, "example.org/dra-")
	await(b, func() bool { return b.Sim.Truth(node).DRARuns }, false)
	await(b, func() bool { return strings.Contains(fmt.Sprint(b.Sim.Unsettled(t.Context())), "ResourceSlice to go") }, true)
	equal(t, b.Advertised(node), counts{"whole": 2})
	b.Sim.SetDelays(sim.DefaultDelays())
	b.Settle()
	equal(t, b.Advertised(node), counts{})

	b.InstallDRA("gpu-dra", []byte(draValues+"nvidiaDriverRoot: /run/nvidia/driver\n"))
	relabel(b, onDRA)
	equal(t, ready(t, b, draPod), false)
}

func TestKubernetes134(t *testing.T) {
	t.Run("binds through an extended resource with the gate on", func(t *testing.T) {
		bindsThroughAnExtendedResource(t, testbed.Start134(t, testbed.GateOn).Bed(t))
	})
	t.Run("drops the extended resource name with the gate off", func(t *testing.T) {
		b := testbed.Start134(t, testbed.GateOff).Bed(t)
		halvedDRANode(b)
		class, err := b.Client.ResourceV1().DeviceClasses().Get(t.Context(), "half", metav1.GetOptions{})
		must(t, err)
		equal(t, class.Spec.ExtendedResourceName, nil)
		for _, path := range []string{"/metrics", kubeletMetrics} {
			metrics, err := get(t, b.Proxy().Config(b.Admin), path)
			must(t, err)
			equal(t, strings.Contains(metrics, string(proxy.GateOff)), true)
		}
	})
}
