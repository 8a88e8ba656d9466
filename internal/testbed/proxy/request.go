package proxy

import (
	"bytes"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// A Request is what a client asked for, in the terms of RBAC.
type Request struct {
	Verb        string // get, list, watch, create, update, patch, delete or deletecollection
	Group       string
	Resource    string // empty for a path such as /metrics
	Subresource string
	Namespace   string
	Name        string // empty in a create, except of a subresource
	Path        string
	// Body is as the client encoded it: typed clients send objects as protobuf.
	Body []byte
}

// String is like "create pods/eviction ml/trainer-0".
func (r Request) String() string {
	if r.Resource == "" {
		return r.Verb + " " + r.Path
	}
	return strings.TrimSpace(r.Verb + " " + path.Join(r.Resource, r.Subresource) + " " + path.Join(r.Namespace, r.Name))
}

// writes is false for access reviews, which are created but store nothing.
func (r Request) writes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.HasSuffix(r.Resource, "reviews")
}

var paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func describe(r *http.Request) (Request, error) {
	info, err := paths.NewRequestInfo(r)
	if err != nil {
		return Request{}, err
	}
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return Request{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource,
		Namespace: info.Namespace, Name: info.Name, Path: info.Path, Body: body,
	}, err
}
