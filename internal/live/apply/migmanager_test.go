package apply_test

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

const labelDeployGFD = site.LabelDeployPrefix + "gpu-feature-discovery"

// A migManager is the process in the manager's pod. It runs when it starts and
// when its label changes, one run at a time, and never tries again.
type migManager struct {
	key     string
	running bool
	// partitionedOnce is set once a run has partitioned GPUs. Later failures then leave components paused.
	partitionedOnce bool
}

func (m *machine) noticeKey() {
	pod, key := m.pods[managerDaemon], m.node.Labels[site.LabelMIGConfig]
	if isReady(pod) && m.live(pod) && !m.manager.running && !m.silentManager && key != "" && key != m.manager.key {
		m.runManager(key)
	}
}

// runManager takes its snapshot of the deploy labels now, and sets the MIG state only later.
func (m *machine) runManager(key string) {
	m.manager.key, m.manager.running = key, true
	pod, snapshot := m.pods[managerDaemon], m.node.Labels
	finish := func(answer string, restore bool) {
		m.manager.running = false
		m.editNode(func(n *corev1.Node) {
			if restore {
				setDeployLabels(n, snapshot, "true")
			}
			n.Labels[site.LabelMIGState] = answer
		})
	}
	m.after(m.pace.migNotice, func() {
		switch {
		case !m.live(pod):
		case m.unknownKeys > 0:
			m.unknownKeys--
			finish("failed", !m.manager.partitionedOnce)
		case maps.Equal(m.geometry, migConfigs[key]):
			finish("success", !m.manager.partitionedOnce)
		default:
			m.editNode(func(n *corev1.Node) {
				setDeployLabels(n, snapshot, "paused-for-mig-change")
				n.Labels[site.LabelMIGState] = "pending"
			})
			m.after(m.pace.migRun, func() {
				if m.live(pod) {
					m.repartition(key)
					m.manager.partitionedOnce = true
					finish("success", true)
				}
			})
		}
	})
}

func (m *machine) repartition(key string) {
	m.checkDrained("its GPUs were partitioned")
	if m.geometry = migConfigs[key]; m.wrongGeometry {
		m.geometry = map[string]int{"": 1, "2g.36gb": 3}
	}
}

func setDeployLabels(n *corev1.Node, snapshot map[string]string, value string) {
	for _, key := range []string{site.LabelDeployPlugin, labelDeployGFD} {
		if n.Labels[key] = value; snapshot[key] == "false" {
			n.Labels[key] = "false"
		}
	}
}
