// Package daemon has what the commands that keep running have in common: their connection, their
// health and metrics endpoints, and the reloading of their files.
package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// Connect is kube.Connect with the context of the fleet, which may be nil, as the default.
func Connect(options kube.Options, f *fleet.Cluster) (*kube.Cluster, error) {
	// In a pod there are no contexts, and the cluster is the pod's own.
	if f != nil && (options.Kubeconfig != "" || os.Getenv("KUBERNETES_SERVICE_HOST") == "") {
		options.Context = cmp.Or(options.Context, f.Context)
	}
	return kube.Connect(options)
}

// Probes are a process's health and its Prometheus metrics.
type Probes struct {
	Registry *prometheus.Registry
	unready  func() error
}

// NewProbes returns the Probes of a process that is ready while unready returns nil.
func NewProbes(unready func() error) *Probes {
	p := &Probes{Registry: prometheus.NewRegistry(), unready: unready}
	p.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(p.Registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "gpufleet_ready", Help: "0 while the cluster is not known."}, func() float64 {
		if unready() != nil {
			return 0
		}
		return 1
	})
	return p
}

// Routes returns the health and metrics routes, which need no token.
func (p *Probes) Routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.unready(); err != nil {
			http.Error(w, secret.Hide(err.Error()), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.Registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return mux
}

const shutdownTimeout = 15 * time.Second

// Listen serves until ctx ends, and then lets the requests in progress finish. secure is nil for plain HTTP.
func Listen(ctx context.Context, log *slog.Logger, name, address string, secure *tls.Config, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("the %s: %w", name, err)
	}
	server := &http.Server{
		Handler: handler, TLSConfig: secure, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
	}
	serve := server.Serve
	scheme := "http://"
	if secure != nil {
		serve = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		scheme = "https://"
	}
	log.Info("listening", name, scheme+listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("the %s: %w", name, err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
