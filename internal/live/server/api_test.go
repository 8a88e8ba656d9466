package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const sets = "/api/configs/resource_validation"

func TestServesTheRulesAndTakesNoWrites(t *testing.T) {
	s := newScene(t, nil)
	const set = `[{"operator":"LE","left_operand":"{{USER_CPU}}","right_operand":"100","assert_message":"{{USER_CPU}} CPUs are over the cap"}]`
	s.expect(s.call("GET", sets, ""), `200 {"cap":`+set+`,"default_gpu":[`)
	s.expect(s.call("GET", sets+"/cap", ""), "200 "+set)
	s.expect(s.call("GET", sets+"/other", ""), "400", `"error_code":"USER"`)
	for _, call := range []string{"PUT ", "PUT /cap", "DELETE /cap", "POST ", "PATCH /cap"} {
		method, name, _ := strings.Cut(call, " ")
		s.expect(s.call(method, sets+name, "{}"), "409", "Git")
	}
}

const workflowFile = `workflow:
  name: train
  resources: {default: {cpu: {{cpu}}, gpu: {{gpu}} } }
  tasks: [{name: t}]
default-values: {cpu: 1, gpu: 1}
`

func TestValidatesAWorkflow(t *testing.T) {
	s := newScene(t, nil)
	for _, c := range []struct {
		target, set string
		want        []string
	}{
		{"p/workflow?validation_only=true", "cpu=2", []string{`200 {"name":"train","logs":"Workflow validation succeeded.","warnings":[]}`}},
		{"p/workflow?validation_only=True", "gpu=7", []string{"200", "no node could take"}},
		{"p/workflow?validation_only=true", "cpu=101", []string{"400", `for task: t\nAssertion failed for task t: 101.0 CPUs are over the cap`, `"error_code":"USER","workflow_id":"train"`}},
		{"q/workflow?validation_only=true", "gpu=5", []string{"400", "the node can give 4 (1 node)", "gpu: 4 in place of 5", `"RESOURCE"`}},
		{"q/workflow?validation_only=true", "gpu=17", []string{"400", "guarantees 16", `"USAGE"`}},
		{"q/workflow?validation_only=true&priority=LOW", "gpu=17", []string{"400", `"RESOURCE"`}},
		{"p/workflow?validation_only=true", "cpu=0.5", []string{"400", "cpu must be a whole number"}},
		{"p/workflow?validation_only=true", "cpu", []string{"400", "NAME=VALUE"}},
		{"z/workflow?validation_only=true", "cpu=1", []string{"400", "they have p, q"}},
		{"p/workflow", "cpu=1", []string{"400", "runs no workflows"}},
	} {
		s.expect(s.call("POST", "/api/pool/"+c.target, fmt.Sprintf(`{"file": %q, "set_variables": [%q]}`, workflowFile, c.set)), c.want...)
	}
}

func TestAnswersAsFitDoes(t *testing.T) {
	s := newScene(t, nil)
	s.expect(s.call("POST", "/v1/fit", pod(fits)+"\n---\n"+pod(tooMany)), `200 {"workloads":[{"name":"p"`, `"fits":true,"nodes":1`, `"fits":false`)
	s.expect(s.call("POST", "/v1/fit", workflowFile), `200 {"workloads":[{"name":"train"`, `"fits":true`)
	s.expect(s.call("POST", "/v1/fit", "kind: [Pod"), "400", "body:")
	s.expect(s.call("POST", "/v1/fit", ""), "400", "has 0")
	s.expect(s.call("POST", "/v1/fit", strings.Repeat(pod(fits)+"\n---\n", maxWorkloads+1)), "400", "has 101")
	s.expect(s.call("POST", "/v1/fit", strings.Repeat(" ", maxBody+1)), "413", "1 MiB")
}

func TestABadEditKeepsTheLastGoodRules(t *testing.T) {
	s := newScene(t, nil)
	edit := func(text string) {
		s.write("rules.yaml", text)
		s.reloader.Check()
		s.replace(s.build(t.Context(), s.cluster))
	}
	two := pod(spec("cpu: 2", ""))
	edit(strings.Replace(rulesFile, `"100"`, `"1"`, 1))
	s.expect(s.submit("ml", two), "refused", "over the cap")
	for _, bad := range []string{"", "{", strings.Replace(rulesFile, "USER_CPU", "USER_CPUS", 1), strings.Replace(rulesFile, " p:", " renamed:", 1)} {
		edit(bad)
		s.expect(s.submit("ml", two), "refused", "over the cap")
		s.expect(s.call("GET", "/metrics", ""), "200", `gpufleet_reload_failed{what="input"} 1`)
	}
	edit(rulesFile)
	s.expect(s.submit("ml", two), "admitted")
	s.expect(s.call("GET", "/metrics", ""), "200", `gpufleet_reload_failed{what="input"} 0`)
}

func TestTheAPIAsksForItsToken(t *testing.T) {
	s := newScene(t, func(s *scene, o *Options) { o.TokenFile = s.write("token", "first\n") })
	s.expect(s.call("GET", sets, ""), "401")
	s.expect(s.call("POST", "/v1/fit", pod(fits), "Authorization", "Bearer other"), "401")
	s.expect(s.call("GET", "http://gpufleet.example"+sets, "", "Authorization", "Bearer first"), "200")
	s.expect(s.call("GET", "/readyz", ""), "200")

	s.write("token", "the-second")
	s.reloader.Check()
	s.write("token", "")
	s.reloader.Check()
	for token, want := range map[string]string{"first": "401", "": "401", "the-second": "200"} {
		s.expect(s.call("GET", sets, "", "Authorization", "Bearer "+token), want)
	}
}

func TestWithoutATokenTheAPIIsForLoopbackAlone(t *testing.T) {
	s := newScene(t, nil)
	s.expect(s.call("GET", "http://[::1]:8080"+sets, ""), "200")
	s.expect(s.call("GET", "http://rebound.example:8080"+sets, ""), "403")
	for _, address := range []string{":8080", "0.0.0.0:8080", "[::]:8080", "localhost.example:8080", ""} {
		if err := (Options{Listen: address}).validate(); err == nil {
			t.Errorf("%q is taken without a token", address)
		}
	}
	recorder := httptest.NewRecorder()
	s.webhookRoutes().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, sets, nil))
	if recorder.Code != http.StatusNotFound {
		t.Errorf("the webhook's listener answers the API with %d", recorder.Code)
	}
}
