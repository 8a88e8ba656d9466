package testbed

import (
	"maps"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// Load recreates the cluster that a snapshot or a List describes, and returns once it has settled in that state.
// Objects get new UIDs. The operator's DaemonSets, their pods, ResourceSlices and allocatable GPUs are not copied: the
// simulator creates them again. An operator that is already installed is left as it is.
func (b *Bed) Load(path string) {
	b.t.Helper()
	data, err := os.ReadFile(path)
	b.must(err)
	objects, err := decode(data)
	if err != nil {
		b.t.Fatalf("%s: %v", path, err)
	}
	allocatable := map[string]map[string]int{}
	var pods []*corev1.Pod
	for _, object := range objects {
		switch kind := object.GetKind(); {
		case kind == "Node":
			node := convert[corev1.Node](b, object)
			allocatable[node.Name] = gpuCounts(node.Status.Allocatable)
			b.loadNode(node)
		case kind == "Pod":
			pods = append(pods, convert[corev1.Pod](b, object))
		case kind == "ClusterPolicy":
			b.loadPolicy(object, operatorNamespace(objects))
		case !recreated(object):
			b.apply(portable(object))
		}
	}
	b.Settle()
	for node, want := range allocatable {
		if got := b.Allocatable(node); !maps.Equal(nonzero(got), nonzero(want)) {
			b.t.Fatalf("%s: node %s has %v, but the simulated one settles at %v", path, node, want, got)
		}
	}
	b.loadPods(pods)
	b.Settle()
	b.Sim.TakeChanges()
}

func convert[T any](b *Bed, object *unstructured.Unstructured) *T {
	b.t.Helper()
	var typed T
	b.must(runtime.DefaultUnstructuredConverter.FromUnstructured(portable(object).Object, &typed))
	return &typed
}

// portable returns a copy of object without the metadata that its original API server assigned.
func portable(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if object.GetKind() != "Pod" {
		object.SetOwnerReferences(nil)
	}
	return object
}

// recreated reports whether Load leaves the object to be created in another way.
// Workload controllers are derived from their pods.
func recreated(object *unstructured.Unstructured) bool {
	switch object.GetKind() {
	case "ResourceSlice", "ResourceClaim", "StatefulSet", "Deployment", "ReplicaSet", "Job":
		return true
	}
	return isOperand(object)
}

func isOperand(object *unstructured.Unstructured) bool {
	return object.GetKind() == "DaemonSet" && object.GetLabels()["app.kubernetes.io/managed-by"] == "gpu-operator"
}

func operatorNamespace(objects []*unstructured.Unstructured) string {
	for _, object := range objects {
		if isOperand(object) {
			return object.GetNamespace()
		}
	}
	return "gpu-operator"
}

func (b *Bed) loadPolicy(object *unstructured.Unstructured, namespace string) {
	b.t.Helper()
	installed, err := b.Dynamic.Resource(sim.ClusterPolicies).List(b.t.Context(), metav1.ListOptions{})
	b.must(err)
	if len(installed.Items) > 0 {
		return
	}
	policy := portable(object)
	b.must(unstructured.SetNestedField(policy.Object, namespace, "metadata", "annotations", sim.NamespaceAnnotation))
	b.createNamespace(namespace)
	b.apply(policy)
}

func (b *Bed) loadNode(node *corev1.Node) {
	b.t.Helper()
	host, err := nvidia.HostFromLabels(node.Labels)
	if err != nil {
		b.t.Fatalf("node %s: %v", node.Name, err)
	}
	for name, count := range gpuCounts(node.Status.Allocatable) {
		if count > 0 {
			delete(node.Status.Allocatable, corev1.ResourceName(name))
			delete(node.Status.Capacity, corev1.ResourceName(name))
		}
	}
	b.join(host, node)
}

func nonzero(counts map[string]int) map[string]int {
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}
