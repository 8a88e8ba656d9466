package proxy

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func (p *Proxy) serve(w http.ResponseWriter, raw *http.Request) {
	r, err := describe(raw)
	if err != nil {
		writeError(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	switch fault := p.fate(r); {
	case fault == Drop || fault == LoseReply && !r.writes():
		hangUp()
	case fault != Pass && fault != LoseReply:
		fault.refuse(w, r)
	case r.writes():
		reply := p.write(raw, r)
		if fault == LoseReply {
			hangUp()
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // The client may be gone.
	case r.Verb == "watch":
		p.watch(w, raw)
	case r.Path == "/api/v1/nodes/"+r.Name+"/proxy/metrics":
		p.kubeletMetrics(w, raw, r.Name)
	default:
		p.forward.ServeHTTP(w, raw)
	}
}

func (p *Proxy) fate(r Request) Fault {
	p.mu.Lock()
	hook := p.beforeRead
	if r.writes() {
		hook = p.beforeWrite
	}
	p.mu.Unlock()
	if hook == nil {
		return Pass
	}
	return hook(r)
}

// write forwards a write even if its client has died meanwhile, as a network would.
func (p *Proxy) write(raw *http.Request, r Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	p.forward.ServeHTTP(reply, raw.WithContext(context.WithoutCancel(raw.Context())))
	p.mu.Lock()
	p.writes = append(p.writes, r)
	hook := p.afterWrite
	p.mu.Unlock()
	if hook != nil {
		hook(r, reply.Code)
	}
	return reply
}

func (p *Proxy) watch(w http.ResponseWriter, raw *http.Request) {
	ctx, cancel := context.WithCancel(raw.Context())
	defer cancel()
	p.mu.Lock()
	stop := context.AfterFunc(p.watches, cancel)
	p.mu.Unlock()
	defer stop()
	p.forward.ServeHTTP(w, raw.WithContext(ctx))
}
