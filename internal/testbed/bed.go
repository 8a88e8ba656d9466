package testbed

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"gpufleet.dev/gpufleet/internal/testbed/chart"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// waitLimit is the timeout of every wait. It is long, so that no test fails because the machine is slow.
const waitLimit = 2 * time.Minute

// A Bed is one test's cluster. Its methods fail the test on an error, so call them only on
// the test's goroutine. Hooks should use Client and Sim instead.
type Bed struct {
	// Admin, Client and Dynamic reach the API server directly, as an administrator.
	Admin   *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Sim reports the nodes' real state, and injects faults.
	Sim *sim.Sim
	// OperatorVersion is the release that InstallOperator installs.
	OperatorVersion string

	t        testing.TB
	plane    *Plane
	version  string
	mapper   *restmapper.DeferredDiscoveryRESTMapper
	releases map[string][]*unstructured.Unstructured
}

// New returns an empty cluster on a control plane of its own.
func New(t testing.TB) *Bed {
	t.Helper()
	return Start(t).Bed(t)
}

// Bed returns an empty cluster that lasts until t ends. Only namespaces and CRDs remain from the plane's earlier beds.
func (p *Plane) Bed(t testing.TB) *Bed {
	t.Helper()
	if p.inUse.Swap(true) {
		t.Fatal("a control plane serves one bed at a time")
	}
	t.Cleanup(func() { p.inUse.Store(false) })
	b := &Bed{Admin: p.Admin(), OperatorVersion: chart.OperatorVersion, t: t, plane: p, releases: map[string][]*unstructured.Unstructured{}}
	if p.dirty {
		ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
		defer cancel()
		b.must(p.Reset(ctx))
	}
	p.dirty = true
	b.connect()
	b.simulate()
	return b
}

func (b *Bed) connect() {
	b.t.Helper()
	b.Client, b.Dynamic = kubernetes.NewForConfigOrDie(b.Admin), dynamic.NewForConfigOrDie(b.Admin)
	b.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(b.Client.Discovery()))
	version, err := b.Client.Discovery().ServerVersion()
	b.must(err)
	b.version = version.GitVersion
}

func (b *Bed) simulate() {
	b.t.Helper()
	b.Apply(sim.PolicyCRD)
	b.Eventually(func() error {
		b.mapper.Reset()
		_, mapErr := b.mapper.KindFor(sim.ClusterPolicies)
		_, listErr := b.Dynamic.Resource(sim.ClusterPolicies).List(b.t.Context(), metav1.ListOptions{})
		return errors.Join(mapErr, listErr)
	})
	var err error
	b.Sim, err = sim.Start(b.t.Context(), b.Admin)
	b.must(err)
	b.t.Cleanup(func() {
		b.Sim.Stop()
		if b.t.Failed() {
			b.t.Logf("the simulated nodes:\n%s", strings.Join(b.Sim.Log(), "\n"))
		}
	})
}

// Settle waits until the simulated nodes, the DaemonSets and the scheduler have
// nothing left to do by themselves. It does not wait for other controllers.
func (b *Bed) Settle() {
	b.t.Helper()
	b.Eventually(func() error { return b.Sim.Unsettled(b.t.Context()) })
}

// Eventually waits until check returns nil, or fails the test with its last error.
func (b *Bed) Eventually(check func() error) {
	b.t.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(25 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		b.must(b.plane.Err())
		if time.Now().After(deadline) {
			b.t.Fatalf("after %v: %v", waitLimit, err)
		}
	}
}

func (b *Bed) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
