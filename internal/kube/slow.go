package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// slowAnswer is how long a request may take before the user is told. slowReminder is how long it is until they are
	// told again while the server stays slow.
	slowAnswer   = 3 * time.Second
	slowReminder = 30 * time.Second
)

type waitsKey struct{}

// ReportWaits returns a context whose requests call notice when the API server is slow to answer, and again when it
// recovers. notice may be called from any goroutine.
func ReportWaits(ctx context.Context, notice func(message string)) context.Context {
	return context.WithValue(ctx, waitsKey{}, &waits{notice: notice})
}

type waits struct {
	notice func(string)

	mu sync.Mutex
	// told is when a slow request was last reported. waiting is set until the recovery has been reported.
	told    time.Time
	waiting bool
	// overdue counts the open requests that are slow.
	overdue int
}

// begin starts to time a request.
func (w *waits) begin(r *http.Request) (end func(answered bool)) {
	counted := make(chan struct{})
	timer := time.AfterFunc(slowAnswer, func() {
		due := w.addOverdue()
		close(counted)
		if due {
			w.notice(fmt.Sprintf("waiting for the API server %s: no answer to %s %s in %s", r.URL.Host, r.Method, r.URL.Path, slowAnswer))
		}
	})
	return func(answered bool) {
		prompt := timer.Stop()
		if !prompt {
			<-counted
		}
		if w.recovered(prompt, answered) {
			w.notice("the API server answers promptly again")
		}
	}
}

// addOverdue counts one more slow request, and reports whether a notice is due.
func (w *waits) addOverdue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overdue++
	if w.waiting && time.Since(w.told) < slowReminder {
		return false
	}
	w.told = time.Now()
	w.waiting = true
	return true
}

func (w *waits) recovered(prompt, answered bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !prompt {
		w.overdue--
		return false
	}
	if !answered || !w.waiting || w.overdue > 0 {
		return false
	}
	w.waiting = false
	return true
}

// A timedTransport times each request whose context comes from ReportWaits, until its response body is closed. A watch
// is timed only until its headers arrive.
type timedTransport struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go reach the underlying transport and its connections.
func (t timedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t timedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w, timed := r.Context().Value(waitsKey{}).(*waits)
	if !timed {
		return t.next.RoundTrip(r)
	}
	end := w.begin(r)
	response, err := t.next.RoundTrip(r)
	answered := err == nil && response.StatusCode < http.StatusInternalServerError
	if !answered || r.URL.Query().Has("watch") {
		end(answered)
		return response, err
	}
	response.Body = timedBody{response.Body, sync.OnceFunc(func() { end(true) })}
	return response, nil
}

type timedBody struct {
	io.ReadCloser
	end func()
}

func (b timedBody) Close() error {
	b.end()
	return b.ReadCloser.Close()
}
