package sim

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Truth is a node's real state, whatever the API server shows.
type Truth struct {
	// Geometry lists the GPUs, as in "7x1g.18gb | whole".
	Geometry string
	// PluginRuns and DRARuns say which advertisers' programs run.
	PluginRuns, DRARuns bool
	// Resources are the devices that the plugin has registered with the kubelet.
	Resources map[string]int
	// Sharing is "time-slicing" or "mps" while those devices are shared.
	Sharing string
	// Devices names the devices that the running DRA plugin found when it started.
	Devices []string
	// MIGStep is the next step of the MIG run under way, if any.
	MIGStep MIGStep
	// MIGRuns counts the runs that have ended.
	MIGRuns int
	// Driver describes the operator's driver that was loaded last: its images, arguments and variables, without those of its manager.
	Driver string
	// DriverLoaded says whether its kernel modules are loaded now, and DriverLoads how often they have been.
	DriverLoaded bool
	DriverLoads  int
}

// A Change is a change in a node's geometry, in its loaded driver or in what its advertisers serve.
type Change struct {
	Node          string
	Before, After Truth
	// Cordoned, Taints and Pods were read from the API server at the moment of the
	// change. Pods leaves out finished ones and those of DaemonSets.
	Cordoned bool
	Taints   []corev1.Taint
	Pods     []string
	// GPUPods are those of Pods that use a GPU.
	GPUPods []string
}

// Repartitioned reports whether a GPU's geometry changed.
func (c Change) Repartitioned() bool { return c.Before.Geometry != c.After.Geometry }

// Reloaded reports whether the operator's driver was unloaded, or was loaded after that.
func (c Change) Reloaded() bool {
	return c.Before.Driver != "" && c.Before.DriverLoaded != c.After.DriverLoaded
}

// Upgraded reports whether another driver was loaded than before.
func (c Change) Upgraded() bool { return c.Before.Driver != "" && c.Before.Driver != c.After.Driver }

// Drained reports whether the node was cordoned and free of workloads.
func (c Change) Drained() bool { return c.Cordoned && len(c.Pods) == 0 }

// Truth returns a node's real state, or the zero value if the node does not exist.
func (s *Sim) Truth(node string) Truth {
	if m := s.machine(node); m != nil {
		return *m.truth.Load()
	}
	return Truth{}
}

// TakeChanges returns the changes since the last call, oldest first.
func (s *Sim) TakeChanges() []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.changes
	s.changes = nil
	return changes
}

// OnChange sets a hook that is called for each change, before the cluster can see it. The node is
// paused until f returns, so f must not wait for that node or call Settle.
func (s *Sim) OnChange(f func(Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onChange = f
}

func (s *Sim) announce(change Change) {
	s.logf("%s: now %+v", change.Node, change.After)
	s.mu.Lock()
	s.changes = append(s.changes, change)
	f := s.onChange
	s.mu.Unlock()
	if f != nil {
		f(change)
	}
}

func (t Truth) servesAs(u Truth) bool {
	return t.Geometry == u.Geometry && t.PluginRuns == u.PluginRuns && t.DRARuns == u.DRARuns &&
		t.DriverLoaded == u.DriverLoaded && t.DriverLoads == u.DriverLoads &&
		t.Sharing == u.Sharing && maps.Equal(t.Resources, u.Resources) && slices.Equal(t.Devices, u.Devices)
}

func (m *machine) currentTruth() Truth {
	offer := m.offer()
	t := Truth{Geometry: m.host.Geometry(), Resources: offer.Resources, Sharing: offer.Sharing, MIGRuns: m.migRuns}
	t.Driver = m.modules.driver
	t.DriverLoaded = m.modules.digest != ""
	t.DriverLoads = m.modules.loads
	if plugin, ok := running[*devicePlugin](m); ok {
		t.PluginRuns = plugin.loaded
	}
	if dra, ok := running[*draPlugin](m); ok {
		t.DRARuns = !dra.since.IsZero()
		for _, device := range dra.devices {
			t.Devices = append(t.Devices, device.Name)
		}
		slices.Sort(t.Devices)
	}
	if manager, ok := running[*migManager](m); ok {
		t.MIGStep = manager.next
	}
	return t
}

// record updates the node's truth and announces a change in it.
func (m *machine) record(ctx context.Context) error {
	change := Change{Node: m.name, Before: *m.truth.Load(), After: m.currentTruth()}
	if change.Before.servesAs(change.After) {
		m.truth.Store(&change.After)
		return nil
	}
	node, err := m.sim.client.CoreV1().Nodes().Get(ctx, m.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods, err := m.sim.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.name})
	if err != nil {
		return err
	}
	change.Cordoned = node.Spec.Unschedulable
	change.Taints = node.Spec.Taints
	for _, pod := range pods.Items {
		if finished(&pod) || ofDaemonSet(&pod) {
			continue
		}
		name := pod.Namespace + "/" + pod.Name
		change.Pods = append(change.Pods, name)
		if usesGPU(&pod) {
			change.GPUPods = append(change.GPUPods, name)
		}
	}
	m.truth.Store(&change.After)
	m.sim.announce(change)
	return nil
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}
