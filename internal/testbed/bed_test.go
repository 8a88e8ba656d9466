package testbed_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

func TestBed(t *testing.T) {
	plane := testbed.Start(t)
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *testbed.Bed)
	}{
		{"loads the campus and installs a rendered folder", loadsTheCampusAndInstallsARenderedFolder},
		{"loads a list with a MIG node", loadsAList},
		{"starts empty after another bed", startsEmpty},
		{"the scheduler binds a pod through a class's extended resource", bindsThroughAnExtendedResource},
		{"the DRA plugin finds devices only at start and its ResourceSlice lingers", draHabits},
		{"a stopped plugin leaves its keys and later fails validation", stoppedPlugin},
		{"the sidecar switches sharing without a restart", sidecarHabits},
		{"MPS needs another strategy and the host's binary", mpsHabits},
		{"the operator labels a node only after a change that it tracks", operatorHabits},
		{"a MIG run shows a stale success and overwrites a deploy label", migRunHabits},
		{"a lagging mount fails a MIG run for good", migFailsForGood},
		{"MIG faults leave wrong geometries and paused labels", migFaults},
		{"nodes go NotReady, reboot and are replaced under the same name", nodeFaults},
		{"the proxy injects faults", proxyInjectsFaults},
		{"the proxy keeps the caller's rights", proxyKeepsIdentity},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, plane.Bed(t)) })
	}
}

type counts = map[string]int

const (
	gpu          = "nvidia.com/gpu"
	migConfig    = "nvidia.com/mig.config"
	deployPlugin = "nvidia.com/gpu.deploy.device-plugin"
	stopPlugin   = deployPlugin + "=false"
	migState     = "nvidia.com/mig.config.state"
	pluginConfig = "nvidia.com/device-plugin.config"
	onDRA        = "example.org/dra=true"
)

const operatorValues = `
driver: {enabled: false}
toolkit: {enabled: false}
dcgmExporter: {enabled: false}
mig: {strategy: mixed}
devicePlugin:
  config:
    create: true
    name: plugin
    data:
      time-sliced: "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 3}]}}"
      mps: "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
migManager:
  config:
    create: true
    name: mig-configs
    default: ""
    data:
      config.yaml: |
        version: v1
        mig-configs:
          all-disabled: [{devices: all, mig-enabled: false}]
          halved:
            - {devices: [0], mig-enabled: true, mig-devices: {3g.72gb: 2}}
            - {devices: [1], mig-enabled: false}
          second-only: [{devices: [1], mig-enabled: true, mig-devices: {1g.18gb: 7}}]
`

const draValues = `
gpuResourcesEnabledOverride: true
kubeletPlugin: {nodeSelector: {example.org/dra: "true"}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func cordon(t *testing.T, b *testbed.Bed, node string) {
	t.Helper()
	_, err := b.Client.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	must(t, err)
	b.Settle()
}

func awaitPolicy(t *testing.T, b *testbed.Bed, want string) {
	t.Helper()
	await(b, func() string {
		policy, err := b.Dynamic.Resource(sim.ClusterPolicies).Get(t.Context(), "cluster-policy", metav1.GetOptions{})
		must(t, err)
		state, _, err := unstructured.NestedString(policy.Object, "status", "state")
		must(t, err)
		return state
	}, want)
}

// node is the name of most scenarios' only node.
const node = "n1"

func oneNode(b *testbed.Bed, model, values string) {
	b.InstallOperator("gpu-operator", []byte(values))
	b.AddNode(testbed.Node{Name: node, Model: model, GPUs: 2})
	b.Settle()
}

func label(b *testbed.Bed, key string) string { return b.Node(node).Labels[key] }

func relabel(b *testbed.Bed, changes ...string) {
	b.Label(node, changes...)
	b.Settle()
}

func setFaults(b *testbed.Bed, faults sim.Faults) {
	b.Sim.SetFaults(node, faults)
	b.Settle()
}

const (
	pluginPod    = "app=nvidia-device-plugin-daemonset"
	mpsPod       = "app=nvidia-device-plugin-mps-control-daemon"
	managerPod   = "app=nvidia-mig-manager"
	validatorPod = "app=nvidia-operator-validator"
	draPod       = "dra-driver-nvidia-gpu-component=kubelet-plugin"
)

func onlyPod(t *testing.T, b *testbed.Bed, selector string) corev1.Pod {
	t.Helper()
	pods, err := b.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	must(t, err)
	equal(t, len(pods.Items), 1)
	return pods.Items[0]
}

func ready(t *testing.T, b *testbed.Bed, selector string) bool {
	t.Helper()
	return onlyPod(t, b, selector).Status.ContainerStatuses[0].Ready
}

func restart(t *testing.T, b *testbed.Bed, selector string) {
	t.Helper()
	pod := onlyPod(t, b, selector)
	must(t, b.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	b.Settle()
}

func await[T any](b *testbed.Bed, get func() T, want T) {
	b.Eventually(func() error {
		if diff := cmp.Diff(want, get()); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}

func podAsking(name, resource string, count int) []byte {
	return fmt.Appendf(nil, `
apiVersion: v1
kind: Pod
metadata: {name: %s, namespace: work}
spec:
  containers: [{name: main, image: example.org/work, resources: {limits: {%s: %d}}}]
`, name, resource, count)
}

func startsEmpty(t *testing.T, b *testbed.Bed) {
	nodes, err := b.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	pods, err := b.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	must(t, err)
	policies, err := b.Dynamic.Resource(sim.ClusterPolicies).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	equal(t, len(nodes.Items)+len(pods.Items)+len(policies.Items), 0)
}
