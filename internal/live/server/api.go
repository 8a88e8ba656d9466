package server

import (
	"bytes"
	"cmp"
	"net/http"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// maxWorkloads bounds the work of one request to /v1/fit.
const maxWorkloads = 100

func (s *Server) sets() map[string][]*osmo.Rule {
	if rules := s.config.Load().Rules; rules != nil {
		return rules.Sets
	}
	return map[string][]*osmo.Rule{}
}

func (s *Server) listSets(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, s.sets()) }

func (s *Server) getSet(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if set, found := s.sets()[name]; found {
		reply(w, http.StatusOK, set)
		return
	}
	reply(w, http.StatusBadRequest, failure{Message: "there is no set of rules called " + name, Code: osmo.User})
}

func refuseWrite(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusConflict, failure{Message: "the rules come from files in Git; change them there", Code: osmo.User})
}

// stateOrFail returns the current state. If the cluster is not known it replies with 503 and returns false.
func (s *Server) stateOrFail(w http.ResponseWriter, r *http.Request) (*state, bool) {
	current, err := s.current(r.Context())
	if err != nil {
		w.Header().Set("Retry-After", "2")
		fail(w, http.StatusServiceUnavailable, "%v", err)
	}
	return current, err == nil
}

func (s *Server) fit(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r, maxBody)
	if !ok {
		return
	}
	if osmo.IsWorkflow(body) {
		s.fitWorkflow(w, r, body)
		return
	}
	workloads, err := loader.ReadWorkloads("body", bytes.NewReader(body))
	switch {
	case err != nil:
		fail(w, http.StatusBadRequest, "%v", err)
	case len(workloads) == 0 || len(workloads) > maxWorkloads:
		fail(w, http.StatusBadRequest, "the body must have from 1 to %d workloads, and has %d", maxWorkloads, len(workloads))
	default:
		if current, ok := s.stateOrFail(w, r); ok {
			reply(w, http.StatusOK, fit.Report{Workloads: current.evaluator.Until(r.Context().Done()).EvaluateAll(workloads)})
		}
	}
}

func (s *Server) fitWorkflow(w http.ResponseWriter, r *http.Request, body []byte) {
	current, ok := s.stateOrFail(w, r)
	if !ok {
		return
	}
	var gate *osmo.Gate
	workflow, err := osmo.ReadWorkflow("body", body, nil)
	if err == nil && current.rules != nil {
		gate, err = current.gate(cmp.Or(workflow.Pool, s.Input.Pool))
	}
	if err != nil {
		fail(w, http.StatusBadRequest, "%v", err)
		return
	}
	reply(w, http.StatusOK, fit.Report{Workloads: []fit.Result{current.plain.EvaluateWorkflow(workflow, gate)}})
}
