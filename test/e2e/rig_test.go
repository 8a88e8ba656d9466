package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed"
)

// A setup is a pool's settings for nodes with two GH200s, and the real state that they should produce.
type setup struct {
	name, pool string
	truth      string
}

var (
	whole      = setup{"whole", "", "whole | whole, plugin map[nvidia.com/gpu:2]"}
	timeSliced = setup{"time-sliced", "sharing: {strategy: time-slicing, replicas: 4}", "whole | whole, plugin map[nvidia.com/gpu.shared:8] time-slicing"}
	mps        = setup{"mps", "sharing: {strategy: mps, replicas: 4}", "whole | whole, plugin map[nvidia.com/gpu.shared:8] mps"}
	pluginMIG  = setup{"plugin-mig", "mig: [{devices: [0], slices: {1g.18gb: 7}}]", "7x1g.18gb | whole, plugin map[nvidia.com/gpu:1 nvidia.com/mig-1g.18gb:7]"}
	draWhole   = setup{"dra-whole", "advertiser: dra", "whole | whole, DRA map[whole:2]"}
	draSevens  = setup{"dra-sevens", "advertiser: dra, mig: [{devices: [0], slices: {1g.18gb: 7}}]", "7x1g.18gb | whole, DRA map[1g.18gb:7 whole:1]"}
	draHalves  = setup{"dra-halves", "advertiser: dra, mig: [{devices: [0], slices: {3g.72gb: 2}}]", "2x3g.72gb | whole, DRA map[3g.72gb:2 whole:1]"}
)

// A rig is one scenario's cluster, and the fleet that is applied to it.
type rig struct {
	*testbed.Bed
	t testing.TB
	// fleet and rendered are folders.
	fleet, rendered string
	nodes           []string
	audit           *audit
	// profile is the value of self-managed, and values are the operator's, without their braces.
	profile, values string
}

func bareRig(t testing.TB, plane *testbed.Plane) *rig {
	r := &rig{Bed: plane.Bed(t), t: t, fleet: t.TempDir(), rendered: t.TempDir(), profile: "host-driver"}
	r.audit = newAudit(r)
	roles, err := os.ReadFile("../../deploy/rbac.yaml")
	check(t, err)
	r.Apply(roles)
	return r
}

// newRig returns nodes whose whole GPUs the device plugin advertises. The fleet for
// the setup to is rendered and installed, but not applied.
func newRig(t testing.TB, plane *testbed.Plane, to setup, nodes ...string) *rig {
	r := bareRig(t, plane)
	r.InstallOperator("gpu-operator", []byte("{driver: {enabled: false}, toolkit: {enabled: false}, mig: {strategy: mixed}}"))
	for _, name := range nodes {
		r.join(name)
	}
	r.nodes = nodes
	r.Settle()
	r.want(to)
	return r
}

// scenarios returns a function that runs a scenario. Each gets an empty cluster on the same control plane.
func scenarios(t *testing.T) func(name string, to setup, nodes int, test func(*testing.T, *rig)) {
	t.Parallel()
	plane := testbed.Start(t)
	return func(name string, to setup, nodes int, test func(*testing.T, *rig)) {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, plane, to, []string{"a", "b", "c", "d", "e"}[:nodes]...)) })
	}
}

func (r *rig) join(name string) {
	r.AddNode(testbed.Node{
		Name: name, Model: "gh200-144gb", GPUs: 2, Labels: map[string]string{foreignLabel: "7"},
		Taints: []corev1.Taint{{Key: foreignLabel, Effect: corev1.TaintEffectPreferNoSchedule}},
	})
	r.patchNode(name, `{"metadata": {"annotations": {"`+karpenterAnnotation+`": "false"}}}`)
}

// want puts every node in one pool, and installs the render, which keeps the old config beside the new.
func (r *rig) want(s setup) {
	r.t.Helper()
	r.wantPools(fmt.Sprintf("{%s: {selector: {%s: '7'}, model: gh200-144gb, gpus: 2, %s}}", s.name, foreignLabel, s.pool))
}

func (r *rig) wantPools(pools string) {
	r.t.Helper()
	r.writeFleet(pools)
	r.install("lab")
}

func (r *rig) writeFleet(pools string) {
	check(r.t, os.MkdirAll(filepath.Join(r.fleet, "fleet"), 0o700))
	check(r.t, os.WriteFile(filepath.Join(r.fleet, "fleet", "lab.yaml"), []byte("valueFiles: []\n"), 0o600))
	check(r.t, os.WriteFile(filepath.Join(r.fleet, "values.yaml"), []byte(`
gpu:
  profile: self-managed=`+r.profile+`
  components:
    gpu-operator: {version: `+r.OperatorVersion+`, namespace: gpu-operator, values: {`+r.values+`}}
    nvidia-dra-driver-gpu: {version: 0.4.1, namespace: gpu-dra}
  pools: `+pools+"\n"), 0o600))
}

func (r *rig) install(cluster string) {
	r.t.Helper()
	r.command(readers, "render", r.fleet, "--cluster", cluster, "--live", "--out", r.rendered).start().expect(0)
	r.InstallRendered(filepath.Join(r.rendered, cluster), "gpu-operator", "gpu-dra")
	r.Settle()
}

// truthOf describes the geometry of a node's GPUs, and what each advertiser offers.
func (r *rig) truthOf(node string) string {
	truth := r.Sim.Truth(node)
	text := truth.Geometry
	if truth.PluginRuns {
		text += fmt.Sprintf(", plugin %v %s", truth.Resources, truth.Sharing)
	}
	if devices := r.Advertised(node); truth.DRARuns || len(devices) > 0 {
		text += fmt.Sprintf(", DRA %v", devices)
	}
	return strings.TrimSpace(text)
}

// expectAt checks that the nodes serve l, with no trace of a rollout.
func (r *rig) expectAt(s setup, nodes ...string) {
	r.t.Helper()
	r.Settle()
	for _, name := range nodes {
		if got := r.truthOf(name); got != s.truth {
			r.t.Errorf("%s is %q, want %q", name, got, s.truth)
		}
		n := r.Node(name)
		if n.Spec.Unschedulable != r.audit.has(theirCordon, name) || n.Annotations[journal] != "" ||
			n.Annotations[autoscalerAnnotation] != "" || n.Annotations[keepCordon] != "" || n.Annotations[karpenterAnnotation] != "false" {
			r.t.Errorf("%s has unschedulable=%t and the annotations %v", name, n.Spec.Unschedulable, n.Annotations)
		}
	}
}

// finish runs apply to its end, and checks promises 12 and 13.
func (r *rig) finish(s setup, flags ...string) {
	r.t.Helper()
	r.apply(flags...).start().expect(0)
	r.expectAt(s, r.nodes...)
	r.expectIdle(r.apply(flags...))
}

func (r *rig) expectIdle(again *process) {
	r.t.Helper()
	if holder := r.leaseHolder(); holder != "" {
		r.t.Errorf("%s still holds the Lease", holder)
	}
	again.start().expect(0).expectNoWrites()
}

// expectCordoned checks that the node is cordoned, and that its journal contains text.
func (r *rig) expectCordoned(node, text string) {
	r.t.Helper()
	if n := r.Node(node); !n.Spec.Unschedulable || n.Annotations[journal] == "" || !strings.Contains(n.Annotations[journal], text) {
		r.t.Errorf("%s has unschedulable=%t and the journal %q, want it cordoned with %q", node, n.Spec.Unschedulable, n.Annotations[journal], text)
	}
}

func (r *rig) patchNode(name, patch string) {
	r.t.Helper()
	_, err := r.Client.CoreV1().Nodes().Patch(r.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	check(r.t, err)
}

func (r *rig) deleteNode(name string) {
	r.t.Helper()
	check(r.t, r.Client.CoreV1().Nodes().Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

func (r *rig) leaseHolder() string {
	lease, err := r.Client.CoordinationV1().Leases("kube-system").Get(r.t.Context(), "gpufleet", metav1.GetOptions{})
	if err != nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// expireLease frees the Lease, to skip the 15 s that it takes to expire after a run has died.
func (r *rig) expireLease() {
	r.t.Helper()
	_, err := r.Client.CoordinationV1().Leases("kube-system").Patch(r.t.Context(), "gpufleet", types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": null}}`), metav1.PatchOptions{})
	if !apierrors.IsNotFound(err) {
		check(r.t, err)
	}
}
