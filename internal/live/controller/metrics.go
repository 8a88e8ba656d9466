package controller

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis"
)

// metrics are the controller's Prometheus metrics. Only a node with a problem has a series, and only on the leader.
type metrics struct {
	failed, drifted *prometheus.GaugeVec
	released        *prometheus.CounterVec
	duration        prometheus.Histogram
	errors          prometheus.Counter

	mu    sync.Mutex
	shown map[string]series
}

// A series is the labels with which a node is shown.
type series struct{ pool, reason string }

func newMetrics(c *Controller) *metrics {
	const prefix = "gpufleet_controller_"
	with := promauto.With(c.probes.Registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + "leader", Help: "1 on the replica that has the Lease."}, func() float64 {
		if t := c.term.Load(); t != nil && t.mayWrite() == nil {
			return 1
		}
		return 0
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + "nodes_joining", Help: "Nodes that wait for the leader under the startup taint."}, func() float64 {
		if t := c.term.Load(); t != nil {
			return float64(t.joining())
		}
		return 0
	})
	return &metrics{
		shown: map[string]series{},
		failed: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "node_failed", Help: "1 for a node that keeps the startup taint, by the reason of its condition.",
		}, []string{"node", "pool", "reason"}),
		drifted: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "node_drifted", Help: "1 for a node that is open to work and differs from the fleet.",
		}, []string{"node", "pool"}),
		released: with.NewCounterVec(prometheus.CounterOpts{Name: prefix + "nodes_released_total", Help: "Startup taints removed."}, []string{"pool"}),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "join_duration_seconds", Help: "Time from a Node's creation to the removal of its startup taint.",
			Buckets: []float64{15, 30, 60, 120, 180, 300, 450, 600, 900, 1800},
		}),
		errors: with.NewCounter(prometheus.CounterOpts{Name: prefix + "errors_total", Help: "Requests about a node that failed, without conflicts."}),
	}
}

// show makes a node's series that of its condition.
func (m *metrics) show(node, pool string, condition corev1.NodeCondition) {
	var next series
	if condition.Status == corev1.ConditionTrue {
		next = series{pool, condition.Reason}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.shown[node]
	if last == next {
		return
	}
	m.failed.DeleteLabelValues(node, last.pool, last.reason)
	m.drifted.DeleteLabelValues(node, last.pool)
	m.shown[node] = next
	switch analysis.Reason(next.reason) {
	case "":
		delete(m.shown, node)
	case analysis.Drifted:
		m.drifted.WithLabelValues(node, pool).Set(1)
	default:
		m.failed.WithLabelValues(node, pool, next.reason).Set(1)
	}
}

func (m *metrics) forgetAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.shown)
	m.failed.Reset()
	m.drifted.Reset()
}
