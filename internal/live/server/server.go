// Package server gives fit's verdicts over HTTP: to the API server as a
// validating webhook, and to people and programs through OSMO's routes and its own.
//
// A wrong refusal stops work that would have run, while a wrong admission is no worse than having no webhook. So
// whatever cannot be decided is admitted.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"gpufleet.dev/gpufleet/internal/kube"
)

// Options are the flags of serve.
type Options struct {
	Input ConfigRequest
	Kube  kube.Options

	// Listen is the address of the API, which must be on loopback unless there is a TokenFile.
	Listen, TokenFile string
	// WebhookListen is used if there is a certificate.
	WebhookListen, CertFile, KeyFile string

	WarnOnly bool
	// Ignored are patterns of the namespaces in which everything is admitted.
	Ignored []string
	Log     *slog.Logger
}

// A Server answers requests from the latest state, which it rebuilds in the background.
type Server struct {
	Options
	metrics   *metrics
	reloaders []*reloader
	// token and certificate are nil where none is configured.
	token       *token
	certificate *certificate

	config atomic.Pointer[Config]
	// connect is nil if a dump is used instead of a live cluster.
	connect func(ctx context.Context, changed func(node string)) clusterCache
	state   atomic.Pointer[state]
	changes backlog
	// stale is signalled after each change.
	stale chan struct{}
	// reviewSlots is a semaphore that bounds the reviews in progress.
	reviewSlots chan struct{}
}

// New reads the files and the kubeconfig. It sends no request.
func New(ctx context.Context, o Options) (*Server, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	s := &Server{Options: o, stale: make(chan struct{}, 1), reviewSlots: make(chan struct{}, reviewWorkers)}
	s.metrics = newMetrics(func() bool { return s.state.Load().err == nil })
	s.state.Store(newState(0, errors.New("the cluster has not been read yet")))
	s.reloaders = []*reloader{{
		name: "input", files: func() []string { return o.Input.Files(s.config.Load()) }, load: func() error { return s.loadConfig(ctx) },
	}}
	if o.TokenFile != "" {
		s.token = &token{file: o.TokenFile}
		s.reloaders = append(s.reloaders, &reloader{name: "token", files: s.token.files, load: s.token.load})
	}
	if o.CertFile != "" {
		s.certificate = &certificate{certFile: o.CertFile, keyFile: o.KeyFile}
		s.reloaders = append(s.reloaders, &reloader{name: "certificate", files: s.certificate.files, load: s.certificate.load})
	}
	for _, r := range s.reloaders {
		if err := r.reload(); err != nil {
			return nil, err
		}
		s.metrics.reloadFailed.WithLabelValues(r.name).Set(0)
	}
	return s, s.chooseCluster()
}

func (o Options) validate() error {
	for _, pattern := range o.Ignored {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--ignore-namespace %s: %w", pattern, err)
		}
	}
	switch {
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.TokenFile == "" && !isLoopback(o.Listen):
		return fmt.Errorf("--listen %s is not on loopback, so it needs --token-file", o.Listen)
	}
	return nil
}

func (s *Server) chooseCluster() error {
	config := s.config.Load()
	options := s.Kube
	if config.Fit != nil {
		if options != (kube.Options{}) {
			return errors.New("--kubeconfig and --context name a live cluster, and a dump is given in its place")
		}
		return nil
	}
	// In a pod there are no contexts, and the cluster is the pod's own.
	if config.Fleet != nil && (options.Kubeconfig != "" || os.Getenv("KUBERNETES_SERVICE_HOST") == "") {
		options.Context = cmp.Or(options.Context, config.Fleet.Context)
	}
	cluster, err := kube.Connect(options)
	s.connect = func(ctx context.Context, changed func(node string)) clusterCache {
		return cluster.NewCache(ctx, changed)
	}
	return err
}

// Run serves until ctx ends, and then lets the requests in progress finish.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	// The background work outlives ctx, so that the last requests are still answered from an up-to-date cluster.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go s.follow(background)
	go s.poll(background)

	var apiTLS *tls.Config
	if s.certificate != nil {
		group.Go(func() error {
			return s.listen(ctx, "webhook", s.WebhookListen, s.certificate.config(), s.webhookRoutes())
		})
		if !isLoopback(s.Listen) {
			apiTLS = s.certificate.config()
		}
	} else if !isLoopback(s.Listen) {
		s.Log.Warn("without --tls-cert the token crosses the network in the clear")
	}
	group.Go(func() error { return s.listen(ctx, "api", s.Listen, apiTLS, s.apiRoutes()) })
	return group.Wait()
}

const shutdownTimeout = 15 * time.Second

func (s *Server) listen(ctx context.Context, name, address string, secure *tls.Config, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("the %s: %w", name, err)
	}
	server := &http.Server{
		Handler: handler, TLSConfig: secure, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
	}
	serve := server.Serve
	scheme := "http://"
	if secure != nil {
		serve = func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		scheme = "https://"
	}
	s.Log.Info("listening", name, scheme+listener.Addr().String())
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
