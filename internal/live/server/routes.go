package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

const (
	// maxReview has room for an object and its old version, each as large as the API server accepts.
	maxReview = 7 << 20
	maxBody   = 1 << 20
	// apiTimeout bounds the time for one API request, and apiWorkers how many are handled at once.
	apiTimeout = 10 * time.Second
	apiWorkers = 4
)

func (s *Server) webhookRoutes() http.Handler {
	mux := s.probes.Routes()
	mux.Handle("POST /validate", s.metrics.timed("validate", s.validate))
	return mux
}

func (s *Server) apiRoutes() http.Handler {
	const sets = "/api/configs/resource_validation"
	mux := s.probes.Routes()
	workers := make(chan struct{}, apiWorkers)
	handle := func(pattern, route string, handler http.HandlerFunc) {
		queued := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case workers <- struct{}{}:
				defer func() { <-workers }()
				handler(w, r)
			case <-r.Context().Done():
			}
		})
		limited := http.TimeoutHandler(queued, apiTimeout, fmt.Sprintf(`{"message": "no answer within %s"}`, apiTimeout))
		mux.Handle(pattern, s.metrics.timed(route, s.authenticated(limited.ServeHTTP)))
	}
	handle("GET "+sets, "rules", s.listSets)
	handle("GET "+sets+"/{name}", "rules", s.getSet)
	for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodPatch, http.MethodDelete} {
		handle(method+" "+sets, "rules", refuseWrite)
		handle(method+" "+sets+"/{name}", "rules", refuseWrite)
	}
	handle("POST /api/pool/{pool}/workflow", "workflow", s.validateWorkflow)
	handle("POST /v1/fit", "fit", s.fit)
	return mux
}

// A failure is the body of every error, in OSMO's form.
type failure struct {
	Message  string    `json:"message"`
	Code     osmo.Code `json:"error_code,omitempty"`
	Workflow *string   `json:"workflow_id"`
}

func fail(w http.ResponseWriter, status int, format string, args ...any) {
	reply(w, status, failure{Message: fmt.Sprintf(format, args...)})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	text, _ := json.Marshal(body)                       // Every answer is made of strings, numbers and Kubernetes' own types.
	_, _ = w.Write(append(secret.HideJSON(text), '\n')) // The client may be gone.
}

// readBody returns the request's body. If it cannot, it replies with an error and returns false.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		fail(w, http.StatusRequestEntityTooLarge, "the body is over the limit of %d MiB", limit>>20)
	} else if err != nil {
		fail(w, http.StatusBadRequest, "reading the body: %v", err)
	}
	return body, err == nil
}
