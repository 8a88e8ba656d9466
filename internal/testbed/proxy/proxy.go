// Package proxy sits between a client and the API server, to observe the client's requests and to inject faults.
package proxy

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// A Proxy forwards requests to the API server. It adds no credentials, so each request keeps its
// caller's identity. Its methods are safe for concurrent use, also from hooks.
type Proxy struct {
	server   *httptest.Server
	forward  *httputil.ReverseProxy
	upstream *rest.Config // without credentials
	admin    kubernetes.Interface

	mu          sync.Mutex
	beforeRead  func(Request) Fault
	beforeWrite func(Request) Fault
	afterWrite  func(Request, int)
	writes      []Request
	watches     context.Context
	dropWatches context.CancelFunc
	gates       map[string]Gate
	defaultGate Gate
}

// Start listens on loopback until Close. Kubelets report gate unless SetGate says otherwise.
func Start(admin *rest.Config, gate Gate) (*Proxy, error) {
	upstream := rest.AnonymousClientConfig(admin)
	target, urlErr := url.Parse(admin.Host)
	transport, transportErr := rest.TransportFor(upstream)
	client, clientErr := kubernetes.NewForConfig(admin)
	if err := errors.Join(urlErr, transportErr, clientErr); err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0) // Connections are broken on purpose.
	p := &Proxy{
		upstream: upstream, admin: client, gates: map[string]Gate{}, defaultGate: gate,
		forward: &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		},
	}
	p.watches, p.dropWatches = context.WithCancel(context.Background())
	// Use TLS, because client-go sends tokens only over TLS.
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p, nil
}

// Close stops the proxy, and waits for running hooks to return.
func (p *Proxy) Close() {
	p.DropWatches()
	p.server.CloseClientConnections()
	p.server.Close()
}

// Config returns a copy of identity that connects through the proxy.
func (p *Proxy) Config(identity *rest.Config) *rest.Config {
	config := rest.CopyConfig(identity)
	config.Host = p.server.URL
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return config
}

// BeforeWrite sets a hook that chooses the Fault for each write. The write waits for f, which may block to pause the
// client. Concurrent requests run f concurrently. Each call replaces the earlier hook, and nil removes it.
func (p *Proxy) BeforeWrite(f func(Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beforeWrite = f
}

// AfterWrite sets a hook that gets the HTTP status of each write that reached the API
// server. The client gets no reply until f returns.
func (p *Proxy) AfterWrite(f func(r Request, status int)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.afterWrite = f
}

// BeforeRead is like BeforeWrite, for all other requests.
func (p *Proxy) BeforeRead(f func(Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beforeRead = f
}

// Writes returns the writes that have reached the API server, accepted or not.
func (p *Proxy) Writes() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

// DropWatches breaks every open watch. New ones work.
func (p *Proxy) DropWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropWatches()
	p.watches, p.dropWatches = context.WithCancel(context.Background())
}
