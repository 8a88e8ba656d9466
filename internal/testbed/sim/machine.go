package sim

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/uuid"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// A machine is one node: its GPUs, its kubelet and the programs in its pods.
type machine struct {
	sim         *Sim
	name        string
	uid         types.UID
	loop        *loop
	powerOff    context.CancelFunc
	truth       atomic.Pointer[Truth]
	rebootAsked atomic.Bool
	// upgradeState is the last state in the log. The Sim's lock guards it.
	upgradeState string

	mu       sync.Mutex
	latest   *corev1.Node
	relabels int // changes of the MIG label, which the manager must not miss

	// Only the loop's goroutine uses the remaining fields.
	delays      Delays
	faults      Faults
	host        nvidia.Host
	modules     modules
	pods        map[types.UID]*pod
	migRuns     int
	bootID      string
	rebooting   time.Time
	modePending bool // a change of MIG mode waits for the next boot
	modeAllowed bool // that boot has happened
	allocatable lagged[map[string]int]
	endpoints   map[string]*endpoint
	published   lagged[[]resourcev1.Device]
}

func newMachine(s *Sim, node *corev1.Node, host nvidia.Host) *machine {
	m := &machine{
		sim: s, name: node.Name, uid: node.UID, loop: newLoop(), latest: node, host: host,
		pods: map[types.UID]*pod{}, endpoints: map[string]*endpoint{}, bootID: string(uuid.NewUUID()),
	}
	m.truth.Store(&Truth{Geometry: host.Geometry()})
	return m
}

// observe records a Node from the watch or from a write's reply, unless the machine
// has already seen that version or a newer one.
func (m *machine) observe(node *corev1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, m.latest.ResourceVersion)
	if err != nil || order <= 0 || node.UID != m.uid {
		return
	}
	if node.Labels[labelMIGConfig] != m.latest.Labels[labelMIGConfig] {
		m.relabels++
	}
	m.latest = node
}

func (m *machine) node() *corev1.Node {
	node, _ := m.nodeAndRelabels()
	return node
}

func (m *machine) nodeAndRelabels() (*corev1.Node, int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest, m.relabels
}

// sync changes the node's real state first and updates the API server afterwards, so that
// tests learn of a change before any client can react to it.
func (m *machine) sync(ctx context.Context) error {
	m.delays, m.faults = m.sim.settings(m.name)
	kubeletUp := m.power() && !m.faults.NotReady
	if kubeletUp {
		m.syncPods()
	}
	err := m.runPrograms(ctx)
	if err := m.record(ctx); err != nil {
		return err
	}
	if kubeletUp {
		err = errors.Join(err, m.reportPods(ctx), m.reportSlices(ctx))
	}
	return errors.Join(err, m.reportNode(ctx, kubeletUp))
}

// power carries out reboots, and reports whether the machine is up.
func (m *machine) power() bool {
	if m.rebootAsked.Swap(false) {
		m.sim.logf("%s: rebooting", m.name)
		m.rebooting, m.host, m.modeAllowed = time.Now(), m.host.Rebooted(), m.modePending
		m.modules.digest = ""
		for _, p := range m.pods {
			p.halt()
		}
	}
	if !m.rebooting.IsZero() && m.loop.elapsed("a reboot", m.rebooting, m.delays.Reboot) {
		m.rebooting, m.bootID = time.Time{}, string(uuid.NewUUID())
	}
	return m.rebooting.IsZero()
}

// setLabels overwrites labels unconditionally, as NVIDIA's programs do. A nil value removes the label.
func (m *machine) setLabels(ctx context.Context, labels map[string]*string) error {
	return m.patch(ctx, map[string]any{"metadata": map[string]any{"uid": m.uid, "labels": labels}})
}

func (m *machine) patch(ctx context.Context, patch map[string]any, subresources ...string) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	node, err := m.sim.client.CoreV1().Nodes().Patch(ctx, m.name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresources...)
	if err == nil {
		m.observe(node)
	}
	return err
}

// collectPods deletes a deleted node's pods at once. The real pod garbage collector
// takes a minute, and removes any that this misses.
func (m *machine) collectPods(ctx context.Context) {
	for _, p := range m.pods {
		_ = m.deletePod(ctx, p.object, new(int64(0)))
	}
}
