// Package server gives fit's verdicts over HTTP: to the API server as a
// validating webhook, and to people and programs through OSMO's routes and its own.
//
// A wrong refusal stops work that would have run, while a wrong admission is no worse than having no webhook. So
// whatever cannot be decided is admitted.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/daemon"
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
	metrics  *metrics
	probes   *daemon.Probes
	reloader *daemon.Reloader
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
	s.state.Store(newState(0, errors.New("the cluster has not been read yet")))
	s.probes = daemon.NewProbes(func() error { return s.state.Load().err })
	s.metrics = newMetrics(s.probes.Registry)
	s.reloader = daemon.NewReloader(o.Log, s.probes)
	err := s.reloader.Add("input", func() []string { return o.Input.Files(s.config.Load()) }, func() error { return s.loadConfig(ctx) })
	if err == nil && o.TokenFile != "" {
		s.token = &token{file: o.TokenFile}
		err = s.reloader.Add("token", s.token.files, s.token.load)
	}
	if err == nil && o.CertFile != "" {
		s.certificate = &certificate{certFile: o.CertFile, keyFile: o.KeyFile}
		err = s.reloader.Add("certificate", s.certificate.files, s.certificate.load)
	}
	if err != nil {
		return nil, err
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
	if config.Fit != nil {
		if s.Kube != (kube.Options{}) {
			return errors.New("--kubeconfig and --context name a live cluster, and a dump is given in its place")
		}
		return nil
	}
	cluster, err := daemon.Connect(s.Kube, config.Fleet)
	s.connect = func(ctx context.Context, changed func(node string)) clusterCache {
		go cluster.WatchCustomKinds(ctx, func() { changed("") })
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
	go s.reloader.Poll(background)

	var apiTLS *tls.Config
	if s.certificate != nil {
		group.Go(func() error {
			return daemon.Listen(ctx, s.Log, "webhook", s.WebhookListen, s.certificate.config(), s.webhookRoutes())
		})
		if !isLoopback(s.Listen) {
			apiTLS = s.certificate.config()
		}
	} else if !isLoopback(s.Listen) {
		s.Log.Warn("without --tls-cert the token crosses the network in the clear")
	}
	group.Go(func() error { return daemon.Listen(ctx, s.Log, "api", s.Listen, apiTLS, s.apiRoutes()) })
	return group.Wait()
}
