package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	envEvict        = "ENABLE_GPU_POD_EVICTION"
	pausedForDriver = "paused-for-driver-upgrade"
)

// A driverManager is the init container of the driver's pod. It follows NVIDIA/k8s-driver-manager v0.12.0.
type driverManager struct {
	env map[string]string
	// labels are the deploy labels as they were at the start, and todo is what is left of the run.
	labels map[string]string
	todo   []managerStep
	// evicts is set where the manager, and not the upgrade controller, cordons and evicts.
	evicts  bool
	failure error
}

// A managerStep reports whether it has ended. After an error from the API server it is taken again.
type managerStep func(context.Context, *machine) (done bool, err error)

func newDriverManager(p *corev1.Pod) driverManager {
	if container := findContainer(p.Spec.InitContainers, containerDriverManager); container != nil {
		return driverManager{env: environment(*container)}
	}
	return driverManager{}
}

// step reports whether the manager has ended with success. The real one starts again after
// each failure, and this one only when no workload is in its way any more.
func (g *driverManager) step(ctx context.Context, m *machine) (done bool, err error) {
	if g.labels == nil || g.failure != nil && len(g.todo) == 0 && len(m.gpuHolders(false)) == 0 {
		g.begin(m)
	}
	for len(g.todo) > 0 {
		if done, err := g.todo[0](ctx, m); !done || err != nil {
			return false, err
		}
		g.todo = g.todo[1:]
	}
	return g.failure == nil, nil
}

func (g *driverManager) begin(m *machine) {
	node := m.node()
	g.failure = nil
	g.evicts = node.Annotations[annotationAutoUpgrade] != "true" && g.env[envEvict] == "true"
	g.labels = map[string]string{}
	// An absent one of these is written too, with an empty value.
	for _, suffix := range []string{"operator-validator", "container-toolkit", "device-plugin", "gpu-feature-discovery", "dcgm-exporter", "dcgm", "nvsm"} {
		g.labels[labelDeploy+suffix] = node.Labels[labelDeploy+suffix]
	}
	for _, key := range []string{labelDeploy + "mig-manager", labelDeploy + "client", g.env["NODE_LABEL_FOR_GPU_POD_EVICTION"]} {
		if value := node.Labels[key]; value != "" {
			g.labels[key] = value
		}
	}
	switch m.modules.digest {
	case "":
		g.todo = []managerStep{g.cordon(false), g.restore}
	case g.env[envDigest]:
		g.todo = []managerStep{g.pause, operandsGone, g.restore}
	default:
		g.todo = []managerStep{g.pause, operandsGone, g.cordon(true), g.evict, g.unload, g.cordon(false), g.restore}
	}
}

func (g *driverManager) pause(ctx context.Context, m *machine) (bool, error) {
	m.sim.logf("%s: the driver manager pauses the operands", m.name)
	return true, g.write(ctx, m, func(value string) string {
		switch {
		case value == "true":
			return pausedForDriver
		case value == "" || value == "false" || strings.Contains(value, pausedForDriver):
			return value
		}
		return value + "_" + pausedForDriver
	})
}

func (g *driverManager) restore(ctx context.Context, m *machine) (bool, error) {
	return true, g.write(ctx, m, func(value string) string {
		if value == pausedForDriver {
			return "true"
		}
		return strings.TrimSuffix(value, "_"+pausedForDriver)
	})
}

// write overwrites any change to the labels since the start of the run.
func (g *driverManager) write(ctx context.Context, m *machine, from func(string) string) error {
	labels := map[string]*string{}
	for key, value := range g.labels {
		labels[key] = new(from(value))
	}
	return m.setLabels(ctx, labels)
}

// operandsGone waits for the pod of every DaemonSet that no longer selects the node. The real manager does not
// wait for the DRA plugin or the MPS daemon, but fails and starts again if they are slow.
func operandsGone(_ context.Context, m *machine) (bool, error) {
	return !slices.ContainsFunc(m.sim.caches.pods.on(m.name), func(p *corev1.Pod) bool {
		if !ofDaemonSet(p) {
			return false
		}
		ds, ok := m.sim.caches.daemonSets.get(p.Namespace, metav1.GetControllerOf(p).Name)
		if !ok {
			return false
		}
		_, may := belongs(ds, m.node())
		return !may
	}), nil
}

// cordon does not look at who cordoned the node.
func (g *driverManager) cordon(on bool) managerStep {
	return func(ctx context.Context, m *machine) (bool, error) {
		if !g.evicts || m.node().Spec.Unschedulable == on {
			return true, nil
		}
		m.sim.logf("%s: the driver manager sets unschedulable=%t", m.name, on)
		return true, m.patch(ctx, map[string]any{"spec": map[string]bool{"unschedulable": on}})
	}
}

func (g *driverManager) evict(ctx context.Context, m *machine) (bool, error) {
	pods := slices.DeleteFunc(m.sim.caches.pods.on(m.name), func(p *corev1.Pod) bool { return !g.evicts || !EvictedForDriver(p, true) })
	var errs []error
	for _, p := range pods {
		if p.DeletionTimestamp == nil {
			eviction := &policyv1.Eviction{
				ObjectMeta:    metav1.ObjectMeta{Name: p.Name, Namespace: p.Namespace},
				DeleteOptions: metav1.NewPreconditionDeleteOptions(string(p.UID)),
			}
			errs = append(errs, ignoreStale(m.sim.client.CoreV1().Pods(p.Namespace).EvictV1(ctx, eviction)))
		}
	}
	return len(pods) == 0, errors.Join(errs...)
}

// unload destroys the MIG devices with the modules. The run goes on after a failure, to undo its writes.
func (g *driverManager) unload(ctx context.Context, m *machine) (bool, error) {
	if holders := m.gpuHolders(true); len(holders) > 0 {
		g.failure = fmt.Errorf("the kernel modules are in use by %s", strings.Join(holders, ", "))
		return true, nil
	}
	m.modules.digest = ""
	m.host = m.host.Rebooted()
	// Tests must see the node as it is before the manager uncordons it.
	return true, m.record(ctx)
}

// gpuHolders names the pods that keep the kernel modules in use, with or without those that a run would pause.
func (m *machine) gpuHolders(operandsToo bool) []string {
	var names []string
	for _, p := range m.pods {
		if p.holdsGPU() && (operandsToo || !ofDaemonSet(p.object)) {
			names = append(names, p.object.Namespace+"/"+p.object.Name)
		}
	}
	slices.Sort(names)
	return names
}
