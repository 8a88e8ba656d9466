package testbed_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func stoppedPlugin(t *testing.T, b *testbed.Bed) {
	oneNode(b, "l40", operatorValues)
	capacity := func() int64 { return b.Node(node).Status.Capacity.Name(gpu, "").Value() }
	delays := sim.DefaultDelays()
	delays.CapacityWipe = time.Hour
	b.Sim.SetDelays(delays)
	b.Label(node, stopPlugin)
	await(b, func() counts { return b.Allocatable(node) }, counts{gpu: 0})
	equal(t, capacity(), 2)

	b.Sim.SetDelays(sim.DefaultDelays())
	b.Settle()
	equal(t, capacity(), 0)
	equal(t, b.Allocatable(node), counts{gpu: 0})
	awaitPolicy(t, b, "ready")
	restart(t, b, validatorPod)
	awaitPolicy(t, b, "notReady")

	setFaults(b, sim.Faults{NeverAdvertises: true})
	relabel(b, deployPlugin+"=true")
	equal(t, ready(t, b, pluginPod), true)
	equal(t, b.Allocatable(node), counts{gpu: 0})
	setFaults(b, sim.Faults{})
	equal(t, b.Allocatable(node), counts{gpu: 2})
	awaitPolicy(t, b, "ready")
}

func sidecarHabits(t *testing.T, b *testbed.Bed) {
	oneNode(b, "l40", operatorValues)
	first := onlyPod(t, b, pluginPod).UID
	relabel(b, pluginConfig+"=time-sliced")
	equal(t, b.Allocatable(node), counts{gpu: 6})
	equal(t, label(b, "nvidia.com/gpu.product"), "NVIDIA-L40-SHARED")
	equal(t, b.Sim.Truth(node).Sharing, "time-slicing")
	equal(t, onlyPod(t, b, pluginPod).UID, first)

	// New content under the same key goes unnoticed until something restarts the plugin.
	b.InstallOperator("gpu-operator", []byte(strings.Replace(operatorValues, "replicas: 3", "replicas: 5", 1)))
	b.Settle()
	equal(t, b.Allocatable(node), counts{gpu: 6})
	restart(t, b, pluginPod)
	equal(t, b.Allocatable(node), counts{gpu: 10})

	// An unknown key ends the sidecar but not the plugin, and keeps a new pod from starting.
	relabel(b, pluginConfig+"=unknown")
	equal(t, ready(t, b, pluginPod), false)
	equal(t, b.Allocatable(node), counts{gpu: 10})
	restart(t, b, pluginPod)
	equal(t, onlyPod(t, b, pluginPod).Status.Phase, corev1.PodPending)
	equal(t, b.Allocatable(node), counts{gpu: 0})
}

func mpsHabits(t *testing.T, b *testbed.Bed) {
	oneNode(b, "l40", operatorValues)
	b.Sim.SetFaults(node, sim.Faults{NoMPSBinary: true})
	relabel(b, pluginConfig+"=mps")
	equal(t, ready(t, b, pluginPod), false)

	overridden := strings.Replace(operatorValues, "devicePlugin:\n", "devicePlugin:\n  env: [{name: MIG_STRATEGY, value: none}]\n", 1)
	b.InstallOperator("gpu-operator", []byte(overridden))
	b.Settle()
	equal(t, ready(t, b, pluginPod) && ready(t, b, mpsPod), true)
	equal(t, b.Allocatable(node), counts{gpu: 0})
	equal(t, label(b, "nvidia.com/mig.strategy"), "mixed")

	setFaults(b, sim.Faults{})
	equal(t, b.Allocatable(node), counts{gpu: 0, gpu + ".shared": 8})
	b.Apply(podAsking("greedy", gpu+".shared", 2))
	await(b, func() string { return b.Pod("work", "greedy").Status.Reason }, "UnexpectedAdmissionError")
}

func operatorHabits(t *testing.T, b *testbed.Bed) {
	oneNode(b, "h100-80gb", "")
	equal(t, label(b, migConfig), "all-disabled")
	equal(t, label(b, migState), "success")

	// A built-in MIG config, under the chart's default strategy.
	relabel(b, migConfig+"=all-3g.40gb")
	equal(t, b.Allocatable(node), counts{gpu: 4})
	equal(t, label(b, "nvidia.com/gpu.product"), "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb")

	relabel(b, migConfig+"-", "nvidia.com/gpu.deploy.dcgm-", stopPlugin)
	equal(t, label(b, migConfig)+label(b, "nvidia.com/gpu.deploy.dcgm"), "")
	equal(t, b.Sim.Truth(node).Geometry, "2x3g.40gb | 2x3g.40gb")

	// Any new GPU node makes the operator label all nodes, and the default MIG config then destroys the MIG devices.
	b.AddNode(testbed.Node{Name: "n2", Model: "l4", GPUs: 1})
	b.Settle()
	equal(t, b.Sim.Truth(node).Geometry, "whole | whole")
	equal(t, label(b, "nvidia.com/gpu.deploy.dcgm"), "true")
	equal(t, label(b, deployPlugin), "false")
}
