package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

func TestTheGateOfAKubelet(t *testing.T) {
	scenarios(t)("off, unreadable, and no longer listed", draSevens, 2, func(t *testing.T, r *rig) {
		with := func(gate proxy.Gate, flags ...string) *process {
			p := r.apply(flags...)
			p.proxy.SetGate("b", gate)
			return p.start()
		}
		with(proxy.GateOff, "--assume-dra-gate").expect(1, "DRAExtendedResource is off in the kubelet").expectNoWrites()
		with(proxy.GateUnreported, "--nodes=b").expect(0)

		check(t, r.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), "gpufleet-gate", metav1.DeleteOptions{}))
		r.apply().start().expect(1, "API server's feature gate DRAExtendedResource cannot be read", "kubelet's feature gate").expectNoWrites()
		r.finish(draSevens, "--assume-dra-gate")
	})
}

func TestKubernetes134WithTheGateOffKeepsItsPlugin(t *testing.T) {
	t.Parallel()
	r := newRig(t, testbed.Start134(t, testbed.GateOff), draSevens, "a")
	r.apply("--assume-dra-gate").start().expect(1, "DRAExtendedResource is off in the API server").expectNoWrites()
	r.want(pluginMIG)
	r.finish(pluginMIG)
}

func TestKubernetes134WithTheGateOn(t *testing.T) {
	t.Parallel()
	newRig(t, testbed.Start134(t, testbed.GateOn), draSevens, "a").finish(draSevens)
}
