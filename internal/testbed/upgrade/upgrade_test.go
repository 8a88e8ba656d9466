package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
	"gpufleet.dev/gpufleet/internal/testbed/upgrade"
)

const (
	hold = "nvidia.com/gpu-driver-upgrade.skip"

	// These are changes to the operator's values.
	firstDRAPool = "driver: {manager: {env: [{name: NODE_LABEL_FOR_GPU_POD_EVICTION, value: example.org/dra}]}}"
	newDriver    = "driver: {version: 600.1.2}"
	toleration   = "daemonsets: {tolerations: [{key: example.org/pool, operator: Exists}]}"
)

// A cluster has the operator's driver, and a GPU pod on each node with the node's name.
type cluster struct {
	*testbed.Bed
	*upgrade.Controller
	t *testing.T
}

func newCluster(t *testing.T, plane *testbed.Plane, nodes ...string) cluster {
	bed := plane.Bed(t)
	c := cluster{bed, upgrade.Start(t, bed), t}
	for _, name := range nodes {
		c.AddNode(testbed.Node{Name: name, Model: "l40", GPUs: 1})
	}
	c.install("")
	for _, name := range nodes {
		c.Apply(fmt.Appendf(nil, `{apiVersion: v1, kind: Pod,
  metadata: {name: %s, namespace: ml, ownerReferences: [{apiVersion: example.org/v1, kind: Trainer, name: t, uid: t, controller: true}]},
  spec: {nodeName: %[1]s, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}`, name))
		c.AwaitRunning("ml", name)
	}
	return c
}

func (c cluster) install(values string) {
	c.t.Helper()
	c.InstallOperator("gpu-operator", []byte("toolkit: {enabled: false}\ndcgmExporter: {enabled: false}\n"+values))
	c.Settle()
}

func (c cluster) expect(node, want string) {
	c.t.Helper()
	c.Settle()
	n := c.Node(node)
	truth := c.Sim.Truth(node)
	got := fmt.Sprintf("%s loads=%d", n.Labels["nvidia.com/gpu-driver-upgrade-state"], truth.DriverLoads)
	if !truth.DriverLoaded {
		got += " unloaded"
	}
	if n.Spec.Unschedulable {
		got += " cordoned"
	}
	if got = strings.TrimSpace(got); got != want {
		c.t.Errorf("%s: %s, want %s", node, got, want)
	}
}

func (c cluster) expectEvicted(pods ...string) {
	c.t.Helper()
	if diff := cmp.Diff(pods, c.Evicted()); diff != "" {
		c.t.Errorf("evicted: -want +got:\n%s", diff)
	}
}

func (c cluster) patch(node, patch string) {
	c.t.Helper()
	if _, err := c.Client.CoreV1().Nodes().Patch(c.t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) deleteDriverPods() {
	c.t.Helper()
	selector := metav1.ListOptions{LabelSelector: "app=nvidia-driver-daemonset"}
	if err := c.Client.CoreV1().Pods("gpu-operator").DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, selector); err != nil {
		c.t.Fatal(err)
	}
}

func TestNVIDIAsStateMachine(t *testing.T) {
	plane := testbed.Start(t)
	t.Run("without the hold label, an install evicts the GPU pods of every node", func(t *testing.T) {
		c := newCluster(t, plane, "a", "b", "held")
		c.Label("held", hold+"=true")
		c.install(firstDRAPool)
		c.expectEvicted("ml/a", "ml/b")
		c.expect("a", "upgrade-done loads=2")
		c.expect("b", "upgrade-done loads=2")
		c.expect("held", "upgrade-required loads=1")

		// The controller lifts a cordon that came after upgrade-required.
		c.patch("held", `{"spec": {"unschedulable": true}}`)
		c.Label("held", hold+"-")
		c.expect("held", "upgrade-done loads=2")
	})
	t.Run("a restart evicts nothing, except before v26.7.0", func(t *testing.T) {
		c := newCluster(t, plane, "a")
		c.install(toleration)
		c.expect("a", "upgrade-done loads=1")
		c.expectEvicted()

		c.OperatorVersion = "v26.3.3"
		c.install(toleration)
		c.expect("a", "upgrade-done loads=1")
		c.expectEvicted("ml/a")
	})
	t.Run("upgrade-failed outlasts a rollback, until the pod is deleted", func(t *testing.T) {
		c := newCluster(t, plane, "a")
		c.Sim.SetFaults("a", sim.Faults{DriverFails: "600.1.2"})
		c.install(newDriver)
		c.expect("a", "upgrade-failed loads=1 unloaded cordoned")
		c.install("")
		c.expect("a", "upgrade-failed loads=1 unloaded cordoned")
		c.deleteDriverPods()
		c.expect("a", "upgrade-done loads=2")
	})
	t.Run("a node without the device plugin ends its upgrade only through upgrade-failed", func(t *testing.T) {
		c := newCluster(t, plane, "a")
		c.Label("a", "nvidia.com/gpu.deploy.device-plugin=false")
		c.Settle()
		c.Sim.SetFaults("a", sim.Faults{ValidationHangs: true})
		c.install(newDriver)
		c.expect("a", "validation-required loads=2 cordoned")
		c.Sim.SetFaults("a", sim.Faults{})
		c.expect("a", "upgrade-done loads=2")
		if log := strings.Join(c.Sim.Log(), "\n"); !strings.Contains(log, "upgrade-failed") {
			t.Error("the node was never in upgrade-failed")
		}
	})
	t.Run("the modules are not unloaded under a GPU pod", func(t *testing.T) {
		c := newCluster(t, plane, "a")
		c.Label("a", hold+"=true")
		c.install(newDriver)
		c.deleteDriverPods()
		c.expect("a", "upgrade-required loads=1")
		if err := c.Client.CoreV1().Pods("ml").Delete(t.Context(), "a", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		c.expect("a", "upgrade-required loads=2")
	})
	t.Run("without autoUpgrade the driver manager evicts, and lifts anyone's cordon", func(t *testing.T) {
		c := newCluster(t, plane, "a")
		c.install("driver: {version: 600.1.2, upgradePolicy: {autoUpgrade: false}}")
		c.expect("a", "loads=1")
		c.deleteDriverPods()
		c.expect("a", "loads=2")
		c.patch("a", `{"spec": {"unschedulable": true}}`)
		c.Settle()
		c.Sim.Reboot("a")
		c.expect("a", "loads=3")
	})
}
