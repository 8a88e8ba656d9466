package testbed

import (
	"os"
	"sync/atomic"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/controlplane"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// A Plane is a control plane that serves one Bed after another.
type Plane struct {
	*controlplane.Plane
	kubeletGate proxy.Gate
	inUse       atomic.Bool
	dirty       bool
}

// Start runs the pinned Kubernetes release until t ends. It skips the test if the control plane programs are missing.
func Start(t testing.TB) *Plane {
	t.Helper()
	need.Time(t)
	assets, err := controlplane.Assets()
	if err != nil {
		t.Skipf("%v: run `make test`, or set KUBEBUILDER_ASSETS to what tools/controlplane/build.sh prints", err)
	}
	return start(t, controlplane.Options{Assets: assets}, proxy.GateLocked)
}

// Gate is the state of the DRAExtendedResource feature gate.
type Gate bool

// The states of the gate.
const (
	GateOn  Gate = true
	GateOff Gate = false
)

// Start134 runs Kubernetes 1.34, in which the gate can be off, from the folder
// that GPUFLEET_KUBERNETES_1_34 names. Where that is unset the test is skipped.
func Start134(t testing.TB, gate Gate) *Plane {
	t.Helper()
	assets := assets134(t)
	if gate == GateOff {
		return start(t, controlplane.Options{Assets: assets, GateOff: true}, proxy.GateOff)
	}
	return start(t, controlplane.Options{Assets: assets}, proxy.GateOn)
}

// StartBetaDRA runs the API server of Kubernetes 1.34 with DRA only in a beta version, as 1.32 and 1.33 have it.
// There is no scheduler, controller or simulated node, since those need v1.
func StartBetaDRA(t testing.TB, version string) *Bed {
	t.Helper()
	plane := start(t, controlplane.Options{Assets: assets134(t), GateOff: true, BetaDRA: version}, proxy.GateOff)
	b := &Bed{Admin: plane.Admin(), t: t, plane: plane}
	b.connect()
	return b
}

func assets134(t testing.TB) string {
	t.Helper()
	need.Time(t)
	assets := os.Getenv("GPUFLEET_KUBERNETES_1_34")
	if assets == "" {
		t.Skip("set GPUFLEET_KUBERNETES_1_34 to the bin folder of conda-forge's kubernetes-server=1.34 and etcd")
	}
	if err := controlplane.Complete(assets); err != nil {
		t.Fatalf("GPUFLEET_KUBERNETES_1_34: %v", err)
	}
	return assets
}

func start(t testing.TB, options controlplane.Options, kubeletGate proxy.Gate) *Plane {
	t.Helper()
	plane, err := controlplane.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			t.Error(err)
		}
	})
	return &Plane{Plane: plane, kubeletGate: kubeletGate}
}
