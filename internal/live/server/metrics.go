package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics are the server's Prometheus metrics. No label takes a value that a client chooses.
type metrics struct {
	reviews  *prometheus.CounterVec
	requests *prometheus.HistogramVec
	rebuilds prometheus.Histogram
}

func newMetrics(registry *prometheus.Registry) *metrics {
	m := &metrics{}
	with := promauto.With(registry)
	seconds := []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5}
	m.reviews = with.NewCounterVec(prometheus.CounterOpts{
		Name: "gpufleet_admission_reviews_total", Help: "Admission reviews, by what was decided.",
	}, []string{"decision"})
	m.requests = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gpufleet_request_duration_seconds", Help: "Time to answer a request.", Buckets: seconds,
	}, []string{"route", "code"})
	m.rebuilds = with.NewHistogram(prometheus.HistogramOpts{
		Name: "gpufleet_rebuild_duration_seconds", Help: "Time to take in a change to the cluster or the rules.", Buckets: seconds,
	})
	for _, d := range []decision{admitted, refused, warned, undecided, ignored} {
		m.reviews.WithLabelValues(string(d))
	}
	return m
}

func (m *metrics) timed(route string, handler http.HandlerFunc) http.Handler {
	return promhttp.InstrumentHandlerDuration(m.requests.MustCurryWith(prometheus.Labels{"route": route}), handler)
}
