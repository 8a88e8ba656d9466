package testbed_test

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
)

func loadsTheCampusAndInstallsARenderedFolder(t *testing.T, b *testbed.Bed) {
	b.Load("../../examples/campus/snapshots/campus.yaml")
	equal(t, b.Allocatable("gh-21"), counts{gpu: 2})
	equal(t, b.Sim.Truth("l40-05").Geometry, "whole | whole")
	awaitPolicy(t, b, "ready")
	first := b.AwaitRunning("viz", "render-0")
	equal(t, first.Spec.NodeName, "l40-06")
	equal(t, metav1.GetControllerOf(first).Kind, "StatefulSet")

	cordon(t, b, "l40-06")
	must(t, b.Client.CoreV1().Pods("viz").Delete(t.Context(), "render-0", metav1.DeleteOptions{}))
	if moved := b.AwaitRunning("viz", "render-0"); moved.Spec.NodeName == "l40-06" {
		t.Error("the replacement is still tied to l40-06")
	}

	dir := t.TempDir()
	for name, text := range map[string]string{
		"gpu-operator.values.yaml":          operatorValues,
		"nvidia-dra-driver-gpu.values.yaml": draValues,
		"manifests.yaml":                    "# Nothing yet.\n---\n# Nor here.\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	b.InstallRendered(dir, "gpu-operator", "gpu-dra")
	b.Settle()
	class, err := b.Client.ResourceV1().DeviceClasses().Get(t.Context(), "gpu.nvidia.com", metav1.GetOptions{})
	must(t, err)
	equal(t, class.Spec.ExtendedResourceName, nil)
	equal(t, b.Allocatable("gh-21"), counts{gpu: 2})
	equal(t, b.Pod("ml", "finetune-0").Spec.NodeName, "gh-22")

	b.Label("gh-21", stopPlugin, onDRA, migConfig+"=halved")
	b.Settle()
	equal(t, b.Sim.Truth("gh-21").Geometry, "2x3g.72gb | whole")
	equal(t, b.Allocatable("gh-21"), counts{gpu: 0})
}

// The recorded node uses the single MIG strategy, and has a bare pod and a Deployment's pod.
const migCluster = `
apiVersion: v1
kind: List
items:
  - apiVersion: nvidia.com/v1
    kind: ClusterPolicy
    metadata: {name: cluster-policy}
    spec: {mig: {strategy: single}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: n1
      labels:
        feature.node.kubernetes.io/pci-10de.present: "true"
        nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
        nvidia.com/gpu.count: "14"
        nvidia.com/mig.config: all-1g.10gb
    status: {allocatable: {pods: "110", nvidia.com/gpu: "14"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: bare, namespace: work}
    spec: {nodeName: n1, containers: [{name: main, image: example.org/work}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-5d-abcde
      namespace: work
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d, uid: "1", controller: true}]
    spec: {nodeName: n1, containers: [{name: main, image: example.org/work}]}
`

func loadsAList(t *testing.T, b *testbed.Bed) {
	path := filepath.Join(t.TempDir(), "dump.yaml")
	must(t, os.WriteFile(path, []byte(migCluster), 0o600))
	b.Load(path)
	equal(t, b.Sim.Truth(node).Geometry, "7x1g.10gb | 7x1g.10gb")
	equal(t, metav1.GetControllerOf(b.AwaitRunning("work", "bare")), nil)
	equal(t, metav1.GetControllerOf(b.AwaitRunning("work", "web-5d-abcde")).Name, "web-5d")
}
