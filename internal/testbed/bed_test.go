package testbed_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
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
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, plane.Bed(t)) })
	}
}

type counts = map[string]int

const (
	gpu          = "nvidia.com/gpu"
	migConfig    = "nvidia.com/mig.config"
	deployPlugin = "nvidia.com/gpu.deploy.device-plugin"
	fence        = deployPlugin + "=false"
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
      sliced: "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 3}]}}"
      mps: "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
migManager:
  config:
    create: true
    name: layouts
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

func policyState(t *testing.T, b *testbed.Bed) string {
	t.Helper()
	policy, err := b.Dynamic.Resource(sim.ClusterPolicies).Get(t.Context(), "cluster-policy", metav1.GetOptions{})
	must(t, err)
	state, _, err := unstructured.NestedString(policy.Object, "status", "state")
	must(t, err)
	return state
}
