package sim

import (
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An endpoint is the device manager's record of a resource that a plugin once registered.
type endpoint struct {
	capacity int
	stopped  time.Time
}

func (m *machine) reportNode(ctx context.Context, kubeletUp bool) error {
	node := m.node()
	status := map[string]any{}
	if nodeReady(node) != conditionStatus(kubeletUp) {
		now := metav1.Now()
		status["conditions"] = []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: conditionStatus(kubeletUp), LastHeartbeatTime: now, LastTransitionTime: now},
		}
	}
	if kubeletUp {
		if node.Status.NodeInfo.BootID != m.bootID {
			status["nodeInfo"] = map[string]string{"bootID": m.bootID}
		}
		capacity, allocatable := m.deviceCounts()
		if changed := changedCounts(node.Status.Capacity, capacity); len(changed) > 0 {
			status["capacity"] = changed
		}
		if changed := changedCounts(node.Status.Allocatable, allocatable); len(changed) > 0 {
			status["allocatable"] = changed
		}
	}
	if len(status) == 0 {
		return nil
	}
	return m.patch(ctx, map[string]any{"metadata": map[string]any{"uid": m.uid}, "status": status}, "status")
}

// deviceCounts returns the counts of the kubelet's device manager. When a plugin stops, allocatable falls
// to 0 soon and capacity much later, and the resource name is never removed.
func (m *machine) deviceCounts() (capacity, allocatable map[string]int) {
	healthy := m.allocatable.follow(m.loop, "a node status update", m.offer().Resources, m.delays.NodeStatus)
	for name, count := range healthy {
		m.endpoints[name] = &endpoint{capacity: count}
	}
	capacity, allocatable = map[string]int{}, map[string]int{}
	for name, e := range m.endpoints {
		if healthy[name] == 0 && e.stopped.IsZero() {
			e.stopped = time.Now()
		}
		if healthy[name] == 0 && m.loop.elapsed("a stopped plugin's capacity to go", e.stopped, m.delays.CapacityWipe) {
			e.capacity = 0
		}
		if _, listed := m.node().Status.Capacity[corev1.ResourceName(name)]; listed || e.capacity > 0 {
			capacity[name], allocatable[name] = e.capacity, healthy[name]
		}
		if m.faults.UnhealthyDevice && allocatable[name] > 0 {
			allocatable[name]--
		}
	}
	return capacity, allocatable
}

func changedCounts(have corev1.ResourceList, want map[string]int) map[string]string {
	changed := map[string]string{}
	for name, count := range want {
		if quantity, ok := have[corev1.ResourceName(name)]; !ok || quantity.Value() != int64(count) {
			changed[name] = strconv.Itoa(count)
		}
	}
	return changed
}

func nodeReady(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return corev1.ConditionUnknown
}
