// Package upgrade runs NVIDIA's own driver upgrade state machine, from k8s-operator-libs, on a test bed.
// It stands apart from testbed so that other tests do not link it. It opens no port.
package upgrade

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/NVIDIA/k8s-operator-libs/api/upgrade/v1alpha1"
	"github.com/NVIDIA/k8s-operator-libs/pkg/upgrade"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// A Controller is the upgrade controller of a bed's operator.
type Controller struct {
	// current is configured as in operator v26.7.0. earlier restarts no driver in place, and evicts no pod for its claims.
	current, earlier upgrade.ClusterUpgradeStateManager

	mu      sync.Mutex
	evicted []string
}

var setGlobals = sync.OnceFunc(func() {
	upgrade.SetDriverName("gpu")
	runtimelog.SetLogger(logr.Discard())
})

// Start runs the controller until t ends. It behaves as in the release that the ClusterPolicy's chart label names.
func Start(t testing.TB, bed *testbed.Bed) *Controller {
	t.Helper()
	setGlobals()
	c := &Controller{}
	config := rest.CopyConfig(bed.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return witness{c, next} })
	current, currentErr := newManager(config, true)
	earlier, earlierErr := newManager(config, false)
	if err := errors.Join(currentErr, earlierErr); err != nil {
		t.Fatal(err)
	}
	c.current = current.WithRestartOnlyPredicate(sameDigest)
	c.earlier = earlier
	bed.Sim.RunUpgrades(t.Context(), c.reconcile)
	return c
}

func newManager(config *rest.Config, claimsCount bool) (upgrade.ClusterUpgradeStateManager, error) {
	manager, err := upgrade.NewClusterUpgradeStateManager(logr.Discard(), config, nil, upgrade.StateOptions{})
	if err != nil {
		return nil, err
	}
	evicted := func(pod corev1.Pod) bool { return sim.EvictedForDriver(&pod, claimsCount) }
	return manager.WithPodDeletionEnabled(evicted).WithValidationEnabled("app=nvidia-operator-validator"), nil
}

func sameDigest(running, desired *corev1.PodSpec) (bool, error) {
	digest := sim.DriverDigest(running)
	return digest != "" && digest == sim.DriverDigest(desired), nil
}

func (c *Controller) reconcile(ctx context.Context, u sim.Upgrade) error {
	var policy v1alpha1.DriverUpgradePolicySpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Policy, &policy); err != nil {
		return err
	}
	if drain := policy.DrainSpec; drain != nil {
		drain.PodSelector = strings.TrimPrefix(drain.PodSelector+",nvidia.com/gpu-driver-upgrade-drain.skip!=true", ",")
	}
	manager := c.current
	if release, err := version.ParseGeneric(u.Version); err == nil && release.LessThan(version.MajorMinor(26, 7)) {
		manager = c.earlier
	}
	state, err := manager.BuildState(ctx, u.Namespace, map[string]string{"app": "nvidia-driver-daemonset"})
	if err != nil {
		return err
	}
	return manager.ApplyState(ctx, state, &policy)
}

// Evicted returns the pods that the controller has evicted, as namespace/name, in order of name.
func (c *Controller) Evicted() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(c.evicted))
}

// A witness notes each eviction that the API server accepts.
type witness struct {
	*Controller
	next http.RoundTripper
}

func (w witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	path, isEviction := strings.CutSuffix(request.URL.Path, "/eviction")
	if isEviction && err == nil && response.StatusCode < http.StatusMultipleChoices {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.evicted = append(w.evicted, strings.Replace(strings.TrimPrefix(path, "/api/v1/namespaces/"), "/pods/", "/", 1))
	}
	return response, err
}
