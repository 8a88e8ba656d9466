package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// modules is the state of the kernel modules that the operator's driver loads.
type modules struct {
	// digest is empty while they are not loaded.
	digest string
	// driver describes those that were loaded last.
	driver string
	loads  int
}

// A driver is the operator's driver pod: the driver manager runs to its end, and then the modules are loaded.
type driver struct {
	manager driverManager
	managed time.Time // when the manager ended
	failing time.Time
	ready   bool
}

func (d *driver) step(ctx context.Context, m *machine, p *pod) (health, error) {
	if d.managed.IsZero() {
		done, err := d.manager.step(ctx, m)
		if d.manager.failure != nil {
			return d.crashLoop(m, waiting("CrashLoopBackOff", "%v", d.manager.failure)), err
		}
		if !done {
			return health{reason: "PodInitializing"}, err
		}
		d.managed = time.Now()
		d.failing = time.Time{}
	}
	spec := &p.object.Spec
	if m.modules.digest == "" {
		if broken := m.faults.DriverFails; broken != "" && strings.Contains(spec.Containers[0].Image, broken) {
			return d.crashLoop(m, crashing(errors.New("the driver does not build"))), nil
		}
		if m.faults.DriverHangs || !m.loop.elapsed("the driver to load", d.managed, m.delays.DriverLoad) {
			return health{started: true, reason: "Starting"}, nil
		}
		m.modules = modules{digest: DriverDigest(spec), driver: describe(spec.Containers), loads: m.modules.loads + 1}
	}
	d.ready = true
	return health{}, nil
}

// crashLoop adds, after a delay, the number of restarts at which the upgrade controller gives up.
func (d *driver) crashLoop(m *machine, h health) health {
	if d.failing.IsZero() {
		d.failing = time.Now()
	}
	if m.loop.elapsed("the driver's pod to restart", d.failing, m.delays.CrashLoop) {
		h.restarts = 11
	}
	return h
}

// operatorDriver reports whether the node's driver is the operator's, with its root at /run/nvidia/driver.
func (m *machine) operatorDriver() bool {
	return slices.ContainsFunc(m.sim.caches.daemonSets.all(), func(ds *appsv1.DaemonSet) bool {
		if ds.Name != appDriver {
			return false
		}
		_, may := belongs(ds, m.node())
		return may
	})
}

// awaitsDriver reports whether a program's init container still waits for the operator's driver.
func (m *machine) awaitsDriver(p program) bool {
	switch p.(type) {
	case *devicePlugin, *featureDiscovery, *mpsDaemon, *migManager, *validator, *draPlugin:
		d, ok := running[*driver](m)
		ready := ok && d.ready
		return !ready && m.operatorDriver()
	}
	return false
}

// holdsGPU reports whether a pod keeps the kernel modules in use.
func (p *pod) holdsGPU() bool {
	switch p.program.(type) {
	case nil:
		return false
	case *devicePlugin, *featureDiscovery, *mpsDaemon, *draPlugin:
		return true
	}
	return p.exit == nil && usesGPU(p.object)
}

func usesGPU(p *corev1.Pod) bool { return hasClaims(p) || asksFor(p, "nvidia.com/") }

// EvictedForDriver reports whether NVIDIA's programs evict a pod before they unload the driver. They miss a pod that
// asks for a DeviceClass by a resource name of its own. Every ResourceClaim counts as a claim for a GPU.
func EvictedForDriver(p *corev1.Pod, claimsCount bool) bool {
	claims := claimsCount && len(p.Spec.ResourceClaims) > 0
	return !finished(p) && (claims || asksFor(p, "nvidia.com/gpu") || asksFor(p, "nvidia.com/mig-"))
}

func asksFor(p *corev1.Pod, prefix string) bool {
	for _, container := range p.Spec.Containers {
		for name := range container.Resources.Limits {
			if strings.HasPrefix(string(name), prefix) {
				return true
			}
		}
	}
	return false
}
