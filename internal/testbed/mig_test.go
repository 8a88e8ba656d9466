package testbed_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

const paused = "paused-for-mig-change"

func reshapes(b *testbed.Bed) []sim.Change {
	return slices.DeleteFunc(b.Sim.TakeChanges(), func(c sim.Change) bool { return !c.Repartitioned() })
}

func migRunHabits(t *testing.T, b *testbed.Bed) {
	oneNode(b, "gh200-144gb", operatorValues)
	equal(t, label(b, migConfig), "")
	relabel(b, migConfig+"=all-disabled")
	b.Apply(podAsking("victim", gpu, 1))
	b.AwaitRunning("work", "victim")

	setFaults(b, sim.Faults{MIGHold: sim.MIGAssert})
	relabel(b, migConfig+"=halved")
	equal(t, label(b, migState), "success")
	setFaults(b, sim.Faults{MIGHold: sim.MIGApply})
	equal(t, []string{label(b, migState), label(b, deployPlugin)}, []string{"pending", paused})
	equal(t, b.Sim.Truth(node).Geometry, "whole | whole")

	relabel(b, stopPlugin)
	setFaults(b, sim.Faults{})
	equal(t, []string{label(b, migState), label(b, deployPlugin)}, []string{"success", "true"})
	equal(t, b.Allocatable(node), counts{gpu: 1, "nvidia.com/mig-3g.72gb": 2})
	equal(t, label(b, "nvidia.com/mig-3g.72gb.count"), "2")
	changes := reshapes(b)
	equal(t, len(changes), 1)
	equal(t, changes[0].Pods, []string{"work/victim"})
	equal(t, changes[0].Drained(), false)

	// A GPU that the MIG config does not list keeps its MIG devices.
	must(t, b.Client.CoreV1().Pods("work").Delete(t.Context(), "victim", metav1.DeleteOptions{}))
	cordon(t, b, node)
	heard := make(chan bool, 1)
	b.Sim.OnChange(func(c sim.Change) {
		if c.Repartitioned() {
			heard <- c.Drained()
		}
	})
	relabel(b, migConfig+"=second-only")
	equal(t, b.Sim.Truth(node).Geometry, "2x3g.72gb | 7x1g.18gb")
	equal(t, <-heard, true)
}

func migFailsForGood(t *testing.T, b *testbed.Bed) {
	oneNode(b, "gh200-144gb", operatorValues)
	// A custom file replaces the built-in MIG configs.
	relabel(b, migConfig+"=all-1g.18gb")
	equal(t, label(b, migState), "failed")

	setFaults(b, sim.Faults{MountsLag: true})
	b.InstallOperator("gpu-operator", []byte(strings.Replace(operatorValues, "halved:", "renamed:", 1)))
	relabel(b, migConfig+"=renamed", migState+"-")
	setFaults(b, sim.Faults{})
	equal(t, label(b, migState), "failed")

	relabel(b, migState+"-")
	equal(t, label(b, migState), "")
	equal(t, b.Sim.Truth(node).MIGRuns, 2)
	restart(t, b, managerPod)
	equal(t, label(b, migState), "success")
	equal(t, b.Sim.Truth(node).Geometry, "2x3g.72gb | whole")
}

func migFaults(t *testing.T, b *testbed.Bed) {
	b.Sim.SetFaults(node, sim.Faults{MIGAbsent: true})
	oneNode(b, "gh200-144gb", operatorValues)
	relabel(b, migConfig+"=halved")
	equal(t, label(b, migState), "")

	setFaults(b, sim.Faults{MIGWrongDevices: true})
	equal(t, label(b, migState), "success")
	equal(t, b.Sim.Truth(node).Geometry, "1x3g.72gb | whole")

	// This manager has already applied a config, so a failure leaves the labels paused.
	setFaults(b, sim.Faults{MIGFails: true})
	relabel(b, migConfig+"=second-only")
	equal(t, []string{label(b, migState), label(b, deployPlugin)}, []string{"failed", paused})
	equal(t, b.Sim.Truth(node).Geometry, "1x3g.72gb | empty")
	restart(t, b, managerPod)
	equal(t, []string{label(b, migState), label(b, deployPlugin)}, []string{"failed", "true"})

	// Removing the label during a run starts another run, with an empty config name.
	setFaults(b, sim.Faults{MIGHold: sim.MIGApply})
	relabel(b, migConfig+"=all-disabled")
	relabel(b, migConfig+"-")
	setFaults(b, sim.Faults{})
	equal(t, b.Sim.Truth(node).Geometry, "whole | whole")
	equal(t, label(b, migState), "failed")
}

func nodeFaults(t *testing.T, b *testbed.Bed) {
	b.Sim.SetFaults(node, sim.Faults{MIGNeedsReboot: true})
	oneNode(b, "gh200-144gb", strings.Replace(operatorValues, "migManager:\n", "migManager:\n  env: [{name: WITH_REBOOT, value: 'true'}]\n", 1))
	boot := b.Node(node).Status.NodeInfo.BootID
	relabel(b, migConfig+"=halved")
	equal(t, label(b, migState), "success")
	equal(t, b.Node(node).Status.NodeInfo.BootID == boot, false)

	setFaults(b, sim.Faults{PodsLinger: true})
	b.Sim.TakeChanges()
	equal(t, b.Sim.Reboot(node), true)
	b.Settle()
	changes := reshapes(b)
	equal(t, len(changes), 2)
	equal(t, []string{changes[0].After.Geometry, changes[1].After.Geometry}, []string{"whole | whole", "2x3g.72gb | whole"})

	b.Apply(podAsking("slow", gpu, 1))
	b.AwaitRunning("work", "slow")
	must(t, b.Client.CoreV1().Pods("work").Delete(t.Context(), "slow", metav1.DeleteOptions{}))
	b.Settle()
	setFaults(b, sim.Faults{NotReady: true})
	equal(t, b.Pod("work", "slow").DeletionTimestamp != nil, true)
	equal(t, b.Node(node).Spec.Taints[0].Key, corev1.TaintNodeNotReady)

	b.Sim.SetFaults(node, sim.Faults{})
	must(t, b.Client.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
	b.AddNode(testbed.Node{Name: node, Model: "l4", GPUs: 1})
	b.Settle()
	equal(t, b.Sim.Truth(node).Geometry, "whole")
	equal(t, b.Allocatable(node), counts{gpu: 1})
}
