package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics are the server's Prometheus metrics. No label takes a value that a client chooses.
type metrics struct {
	registry     *prometheus.Registry
	reviews      *prometheus.CounterVec
	requests     *prometheus.HistogramVec
	reloadFailed *prometheus.GaugeVec
	rebuilds     prometheus.Histogram
}

func newMetrics(ready func() bool) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	seconds := []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5}
	m.reviews = with.NewCounterVec(prometheus.CounterOpts{
		Name: "gpufleet_admission_reviews_total", Help: "Admission reviews, by what was decided.",
	}, []string{"decision"})
	m.requests = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gpufleet_request_duration_seconds", Help: "Time to answer a request.", Buckets: seconds,
	}, []string{"route", "code"})
	m.reloadFailed = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "gpufleet_reload_failed", Help: "1 while the files cannot be loaded and an earlier version is in use.",
	}, []string{"what"})
	m.rebuilds = with.NewHistogram(prometheus.HistogramOpts{
		Name: "gpufleet_rebuild_duration_seconds", Help: "Time to take in a change to the cluster or the rules.", Buckets: seconds,
	})
	readyOpts := prometheus.GaugeOpts{Name: "gpufleet_ready", Help: "0 while the cluster is not known, and so everything is admitted."}
	with.NewGaugeFunc(readyOpts, func() float64 {
		if ready() {
			return 1
		}
		return 0
	})
	for _, d := range []decision{admitted, refused, warned, undecided, ignored} {
		m.reviews.WithLabelValues(string(d))
	}
	return m
}

func (m *metrics) timed(route string, handler http.HandlerFunc) http.Handler {
	return promhttp.InstrumentHandlerDuration(m.requests.MustCurryWith(prometheus.Labels{"route": route}), handler)
}
