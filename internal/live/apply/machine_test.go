package apply_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// The names of a machine's daemons, which are also those of their pods.
const (
	pluginDaemon  = "nvidia-device-plugin-daemonset"
	draDaemon     = "dra-driver-nvidia-gpu-kubelet-plugin"
	managerDaemon = "nvidia-mig-manager"
)

// A machine is a node with its kubelet and NVIDIA's daemons.
type machine struct {
	*world
	faults
	node  *corev1.Node
	pods  map[string]*corev1.Pod
	slice *resourcev1.ResourceSlice
	// geometry is how the GPUs are really partitioned.
	geometry map[string]int
	manager  migManager
	driverState
	history
	gone bool
}

// faults are the ways in which a machine can be made to misbehave.
type faults struct {
	noManager, silentManager, wrongGeometry bool
	// unknownKeys is how many more MIG runs find a file that lacks the key.
	unknownKeys int
	// mute advertisers run and advertise nothing, and a sticky ResourceSlice is never deleted.
	mute, noMPS, stickySlice bool
	// blockedByPDB pods cannot be evicted, and finalized ones never finish terminating.
	blockedByPDB, finalized bool
}

// add makes a node that is at rest in s, with a label, a taint and an autoscaler annotation of someone else's.
func (w *world) add(name string, s state) *machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.boot(name, s)
}

func (w *world) boot(name string, s state) *machine {
	m := &machine{world: w, pods: map[string]*corev1.Pod{}, geometry: migConfigs[s.mig], manager: migManager{key: s.mig}}
	m.node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: w.uid(), Labels: s.labels(), Annotations: map[string]string{karpenterAnnotation: "false"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "example.org/theirs", Effect: corev1.TaintEffectPreferNoSchedule}}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	maps.Copy(m.node.Labels, map[string]string{
		site.LabelGPUPresent: "true", site.LabelMIGState: "success", labelDeployGFD: "true", "example.org/rack": "7",
	})
	w.machines[name] = m
	if w.driver != nil {
		m.bootDriver()
	}
	w.stored(m.node)
	for _, daemon := range []string{pluginDaemon, draDaemon, managerDaemon} {
		if m.wants(daemon) {
			m.putPod(m.daemonPod(daemon), ready)
		}
	}
	if s.dra {
		m.putSlice(m.geometry)
	} else {
		m.putAllocatable(pluginDevices(m.geometry, s.sharing))
	}
	m.react()
	return m
}

func (m *machine) editNode(edit func(*corev1.Node)) {
	if m.gone {
		return
	}
	m.node = m.node.DeepCopy()
	edit(m.node)
	m.stored(m.node)
	m.changed()
}

func (m *machine) label(key, value string) {
	m.editNode(func(n *corev1.Node) { n.Labels[key] = value })
}

func (m *machine) setReady(status corev1.ConditionStatus) {
	m.editNode(func(n *corev1.Node) { n.Status.Conditions[0].Status = status })
}

func (m *machine) remove() {
	m.gone = true
	delete(m.machines, m.node.Name)
	m.broadcast(m.node, true)
	for _, p := range m.pods {
		m.broadcast(p, true)
	}
	if m.slice != nil {
		m.broadcast(m.slice, true)
	}
}

// changed lets the daemons respond, a moment later.
func (m *machine) changed() {
	m.checkServing()
	m.after(0, m.react)
}

func (m *machine) wants(daemon string) bool {
	if m.driverDown {
		return false
	}
	switch daemon {
	case pluginDaemon:
		return m.node.Labels[site.LabelDeployPlugin] == "true"
	case draDaemon:
		return m.node.Labels[site.LabelDRA] == "true"
	}
	return !m.noManager
}

// react simulates the DaemonSet controller, and the MIG manager's watch on its label.
func (m *machine) react() {
	for _, daemon := range []string{pluginDaemon, draDaemon, managerDaemon} {
		switch p := m.pods[daemon]; {
		case m.gone:
		case p == nil && m.wants(daemon):
			m.startDaemon(daemon)
		case p != nil && !m.wants(daemon):
			m.terminate(p)
		}
	}
	m.noticeKey()
	m.reactForDriver()
}

func (m *machine) daemonPod(daemon string) *corev1.Pod {
	p := m.newPod("gpu-operator", daemon, "DaemonSet")
	p.Labels = map[string]string{"app": daemon}
	if daemon == draDaemon {
		p.Labels, p.Spec.Containers[0].Name = map[string]string{"dra-driver-nvidia-gpu-component": "kubelet-plugin"}, "gpus"
	}
	return p
}

func (m *machine) newPod(namespace, name, owner string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name + "." + m.node.Name, UID: m.uid(), Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: owner, Name: name, UID: "owner", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: m.node.Name, Containers: []corev1.Container{{Name: "main"}}},
	}
}

func shortName(p *corev1.Pod) string { return strings.TrimSuffix(p.Name, "."+p.Spec.NodeName) }

func (m *machine) putPod(p *corev1.Pod, edits ...func(*corev1.Pod)) *corev1.Pod {
	p = p.DeepCopy()
	for _, edit := range edits {
		edit(p)
	}
	if !m.gone {
		m.pods[shortName(p)] = p
		m.stored(p)
	}
	return p
}

// live reports whether that very pod is still there and not terminating.
func (m *machine) live(p *corev1.Pod) bool {
	now := m.pods[shortName(p)]
	return !m.gone && now != nil && now.UID == p.UID && now.DeletionTimestamp == nil
}

// startDaemon starts a pod. An advertiser finds the GPUs once, as it starts.
func (m *machine) startDaemon(daemon string) {
	p := m.putPod(m.daemonPod(daemon))
	m.after(m.pace.podStart, func() {
		if !m.live(p) {
			return
		}
		m.putPod(m.pods[daemon], ready)
		if daemon == managerDaemon {
			m.manager = migManager{}
		}
		m.changed()
		geometry, sharing := m.geometry, m.node.Labels[site.LabelPluginConfig]
		m.after(m.pace.advertise, func() {
			switch {
			case !m.live(p) || m.mute || m.noMPS && sharing == mps.sharing:
			case daemon == pluginDaemon:
				m.putAllocatable(pluginDevices(geometry, sharing))
			case daemon == draDaemon:
				m.putSlice(geometry)
			}
		})
	})
}

func (m *machine) terminate(p *corev1.Pod) {
	if !m.live(p) {
		return
	}
	p = m.putPod(m.pods[shortName(p)], func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) })
	if m.finalized && p.Namespace == "ml" {
		return
	}
	m.after(m.pace.podStop, func() { m.dropPod(p) })
}

// dropPod removes a pod. An advertiser's devices outlive it for a while.
func (m *machine) dropPod(p *corev1.Pod) {
	if now := m.pods[shortName(p)]; m.gone || now == nil || now.UID != p.UID {
		return
	}
	delete(m.pods, shortName(p))
	m.broadcast(p, true)
	m.changed()
	switch slice := m.slice; shortName(p) {
	case pluginDaemon:
		m.after(m.pace.advertise, func() { m.putAllocatable(nil) })
	case draDaemon:
		m.after(m.pace.wipe, func() {
			if slice != nil && m.slice == slice && m.pods[draDaemon] == nil && !m.stickySlice && !m.gone {
				m.slice = nil
				m.broadcast(slice, true)
			}
		})
	}
}

func pluginDevices(geometry map[string]int, sharing string) map[string]int {
	devices := map[string]int{}
	for profile, count := range geometry {
		switch {
		case profile != "":
			devices["nvidia.com/mig-"+profile] = count
		case sharing != "":
			devices["nvidia.com/gpu.shared"] = 4 * count
		default:
			devices["nvidia.com/gpu"] = count
		}
	}
	return devices
}

// putAllocatable leaves the names of earlier devices at 0, as a kubelet does.
func (m *machine) putAllocatable(devices map[string]int) {
	m.editNode(func(n *corev1.Node) {
		allocatable := corev1.ResourceList{}
		for name := range n.Status.Allocatable {
			allocatable[name] = resource.Quantity{}
		}
		for name, count := range devices {
			allocatable[corev1.ResourceName(name)] = *resource.NewQuantity(int64(count), resource.DecimalSI)
		}
		n.Status.Allocatable = allocatable
	})
}

func (m *machine) putSlice(geometry map[string]int) {
	m.slice = &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: m.node.Name},
		Spec:       resourcev1.ResourceSliceSpec{Driver: "gpu.nvidia.com", NodeName: new(m.node.Name)},
	}
	for _, profile := range slices.Sorted(maps.Keys(geometry)) {
		attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("gpu")}}
		if profile != "" {
			attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("mig")}, "profile": {StringValue: new(profile)}}
		}
		for i := range geometry[profile] {
			m.slice.Spec.Devices = append(m.slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint(profile, i), Attributes: attributes})
		}
	}
	m.stored(m.slice)
	m.checkServing()
}

// advertised returns the devices that DRA, or else the plugin, shows the scheduler.
func (m *machine) advertised(dra bool) map[string]int {
	devices := map[string]int{}
	for name, quantity := range m.node.Status.Allocatable {
		if !dra && !quantity.IsZero() {
			devices[string(name)] = int(quantity.Value())
		}
	}
	if dra && m.slice != nil {
		for _, d := range m.slice.Spec.Devices {
			devices[site.Attribute(d, "profile")]++
		}
	}
	return devices
}

// schedule puts a workload on the node. Without edits it has a controller and uses a GPU.
func (m *machine) schedule(name string, edits ...func(*corev1.Pod)) {
	p := m.newPod("ml", name, "StatefulSet")
	p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	m.putPod(p, append(edits, ready)...)
}

// with is schedule for a test that has not locked the world.
func (m *machine) with(name string, edits ...func(*corev1.Pod)) *machine {
	m.do(func() { m.schedule(name, edits...) })
	return m
}

func ready(p *corev1.Pod) {
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
}

func isReady(p *corev1.Pod) bool { return p != nil && p.Status.Phase == corev1.PodRunning }

func noGPU(p *corev1.Pod)     { p.Spec.Containers[0].Resources.Limits = nil }
func bare(p *corev1.Pod)      { p.OwnerReferences = nil }
func protected(p *corev1.Pod) { p.Annotations["gpufleet.dev/do-not-evict"] = "true" }
func scratch(p *corev1.Pod) {
	p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}
