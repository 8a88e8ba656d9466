package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A submission is the body that OSMO's client sends.
type submission struct {
	File       string   `json:"file"`
	Set        []string `json:"set_variables"`
	SetStrings []string `json:"set_string_variables"`
}

// An acceptance is OSMO's answer to a workflow that it would run.
type acceptance struct {
	Name     string   `json:"name"`
	Logs     string   `json:"logs"`
	Warnings []string `json:"warnings"`
}

func (s *Server) validateWorkflow(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r, maxBody)
	if !ok {
		return
	}
	workflow, err := readSubmission(r, body)
	if err != nil {
		reply(w, http.StatusBadRequest, failure{Message: err.Error(), Code: osmo.Usage})
		return
	}
	current, ok := s.stateOrFail(w, r)
	if !ok {
		return
	}
	gate, err := current.gate(r.PathValue("pool"))
	if err != nil {
		reply(w, http.StatusBadRequest, failure{Message: err.Error(), Code: osmo.User})
		return
	}
	result := current.plain.EvaluateWorkflow(workflow, gate)
	if result.Fits {
		reply(w, http.StatusOK, acceptance{Name: workflow.Name, Logs: "Workflow validation succeeded.", Warnings: append([]string{}, result.Warnings...)})
		return
	}
	v := gate.Workflow(workflow)
	reply(w, http.StatusBadRequest, failure{Message: explain(v, result.Nearest), Code: v.Code, Workflow: &workflow.Name})
}

func (st *state) gate(name string) (*osmo.Gate, error) {
	if st.rules == nil {
		return nil, errors.New("this server has no admission rules, and so no pools")
	}
	pool, err := st.rules.Pool(name)
	if err != nil {
		return nil, err
	}
	return st.gates[pool](), nil
}

func readSubmission(r *http.Request, body []byte) (*osmo.Workflow, error) {
	query := r.URL.Query()
	if only, _ := strconv.ParseBool(query.Get("validation_only")); !only {
		return nil, errors.New("gpufleet runs no workflows; add validation_only=true")
	}
	var sent submission
	if err := json.Unmarshal(body, &sent); err != nil || sent.File == "" {
		return nil, errors.New(`the body must be JSON with the workflow's text under "file"`)
	}
	set := map[string]any{}
	for i, assignment := range slices.Concat(sent.Set, sent.SetStrings) {
		name, text, found := strings.Cut(assignment, "=")
		if !found {
			return nil, fmt.Errorf("the variable %q is not NAME=VALUE", assignment)
		}
		set[name] = text
		if i < len(sent.Set) {
			set[name] = numberOrText(text)
		}
	}
	workflow, err := osmo.ReadWorkflow("file", []byte(sent.File), set)
	if err == nil {
		workflow.LowPriority = query.Get("priority") == "LOW"
	}
	return workflow, err
}

func numberOrText(text string) any {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	return text
}

// explain returns a refusal that begins as OSMO's do, for the programs that match on that text.
func explain(v osmo.WorkflowResult, nearest string) string {
	lines := []string{"Resource validation failed for task: " + v.Task}
	for _, r := range v.Reasons {
		switch {
		case v.Code == osmo.User:
			lines = append(lines, "Assertion failed for task "+v.Task+": "+r.Message)
		case r.Nodes > 0:
			lines = append(lines, r.Message+" ("+diag.Count(r.Nodes, "node")+")")
		default:
			lines = append(lines, r.Message)
		}
	}
	if nearest != "" {
		lines = append(lines, "It would fit if you "+nearest)
	}
	return strings.Join(lines, "\n")
}
