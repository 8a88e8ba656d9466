package proxy

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Fault is what the proxy does to one request.
type Fault int

// The faults. Only with Pass and LoseReply does the request reach the API server.
const (
	Pass Fault = iota
	// Drop breaks the connection before the API server sees the request.
	Drop
	// LoseReply breaks the connection after the API server has acted.
	LoseReply
	// Throttle is 429 with Retry-After, which client-go retries by itself.
	Throttle

	Deny            Fault = http.StatusForbidden
	Conflict        Fault = http.StatusConflict
	TooManyRequests Fault = http.StatusTooManyRequests
	ServerError     Fault = http.StatusInternalServerError
	Unavailable     Fault = http.StatusServiceUnavailable
	Timeout         Fault = http.StatusGatewayTimeout
)

func (f Fault) refuse(w http.ResponseWriter, r Request) {
	if f == Throttle {
		w.Header().Set("Retry-After", "1")
		f = TooManyRequests
	}
	resource := schema.GroupResource{Group: r.Group, Resource: r.Resource}
	writeError(w, apierrors.NewGenericServerResponse(int(f), r.Verb, resource, r.Name, "the test bed injected this fault", 0, false))
}

func writeError(w http.ResponseWriter, err apierrors.APIStatus) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The client may be gone.
}

// hangUp ends the current request without a reply.
func hangUp() { panic(http.ErrAbortHandler) }
