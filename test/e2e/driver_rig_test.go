package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/upgrade"
)

const (
	oldDriver = "595.91.07"
	newDriver = "595.99.02"
)

// A driverRig is a rig whose driver the operator installs, and upgrades with NVIDIA's own state machine.
type driverRig struct {
	*rig
	controller *upgrade.Controller
}

// newDriverRig returns nodes with the old driver, to which no fleet has been applied.
func newDriverRig(t *testing.T, plane *testbed.Plane, release string, nodes ...string) *driverRig {
	r := &driverRig{rig: bareRig(t, plane)}
	r.controller = upgrade.Start(t, r.Bed)
	r.OperatorVersion = release
	r.profile = "operator-driver"
	r.nodes = nodes
	r.setValues(oldDriver, "")
	r.InstallOperator("gpu-operator", []byte("{mig: {strategy: mixed}, "+r.values+"}"))
	for _, name := range nodes {
		r.join(name)
	}
	r.Settle()
	return r
}

// setValues sets the driver's version, and more of the operator's values, for the next fleet that is written.
// The manager is pinned, as the test bed's chart has the same defaults in every release.
func (r *driverRig) setValues(version, more string) {
	r.values = fmt.Sprintf("dcgmExporter: {enabled: false}, driver: {version: %s, manager: {version: v0.12.0}}, %s", version, more)
}

// adopt installs and applies a fleet that changes no node. From then on the nodes must stay held.
func (r *driverRig) adopt(pools string) {
	r.t.Helper()
	r.wantPools(pools)
	r.apply().start().expect(0)
	watchHolds(r.t, r.Bed)
}

func pool(name, nodes string, s setup) string {
	return fmt.Sprintf("%s: {nodes: [%s], model: gh200-144gb, gpus: 2, %s},", name, nodes, s.pool)
}

// watchHolds checks each later version of each pooled node, whoever wrote it: it is cordoned
// just while its journal says so, and only then is it without its hold.
func watchHolds(t testing.TB, bed *testbed.Bed) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	watch, err := bed.Client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{LabelSelector: "gpufleet.dev/pool"})
	check(t, err)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		watching.Wait()
	})
	watching.Go(func() {
		for event := range watch.ResultChan() {
			n, ok := event.Object.(*corev1.Node)
			if !ok {
				continue
			}
			cordoned := n.Spec.Unschedulable
			recorded := n.Annotations[journal] != "" && !strings.Contains(n.Annotations[journal], `"cordon":"none"`)
			if cordoned != recorded || !cordoned && n.Labels[holdLabel] != "true" {
				t.Errorf("%s has unschedulable=%t, the hold %q, the upgrade state %q and the journal %q",
					n.Name, cordoned, n.Labels[holdLabel], n.Labels[upgradeState], n.Annotations[journal])
				return
			}
		}
		if ctx.Err() == nil {
			t.Error("the watch of the nodes ended early")
		}
	})
}

// expectDriver checks the driver that is really loaded, and how often one has been.
func (r *driverRig) expectDriver(version string, loads int, nodes ...string) {
	r.t.Helper()
	r.Settle()
	for _, name := range nodes {
		truth := r.Sim.Truth(name)
		if !truth.DriverLoaded || truth.DriverLoads != loads || !strings.Contains(truth.Driver, version) {
			r.t.Errorf("%s has %s, loaded=%t after %d loads, want %s after %d", name, truth.Driver, truth.DriverLoaded, truth.DriverLoads, version, loads)
		}
	}
}

func (r *driverRig) expectState(state string, nodes ...string) {
	r.t.Helper()
	r.Settle()
	for _, name := range nodes {
		if got := r.Node(name).Labels[upgradeState]; got != state {
			r.t.Errorf("%s is in the upgrade state %q, want %q", name, got, state)
		}
	}
}

// finish also checks that the operator has nothing left to do, and has evicted no pod.
func (r *driverRig) finish(s setup, flags ...string) {
	r.t.Helper()
	r.rig.finish(s, flags...)
	r.expectState("upgrade-done", r.nodes...)
	r.expectNoOperatorEvictions()
}

func (r *driverRig) expectNoOperatorEvictions() {
	r.t.Helper()
	if pods := r.controller.Evicted(); len(pods) > 0 {
		r.t.Errorf("the operator evicted %v", pods)
	}
}

// runDRAPod starts a pod that asks for a DeviceClass by its resource name.
func (r *driverRig) runDRAPod(name string) {
	r.t.Helper()
	r.Apply([]byte(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: small},
  spec: {extendedResourceName: nvidia.com/small, selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}}`))
	r.runPod(name, "", "", "containers: [{name: c, image: i, resources: {limits: {nvidia.com/small: 1}}}]")
}
