package accept

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// A Subject is a live cluster beside its fleet.
type Subject struct {
	Fleet              *fleet.Cluster
	Observed, Proposed *allocation.Allocation
	Findings           diag.Findings
	Plan               *plan.Plan
	Identities         Identities
}

// Checks compares the cluster with the fleet. Unless they agree, a Job that
// passes says nothing of the fleet.
func (s Subject) Checks() []evidence.Check {
	return []evidence.Check{
		{Name: "findings", Observation: s.findings()},
		{Name: "charts", Observation: s.charts()},
		{Name: "values", Observation: s.values()},
		{Name: "device-classes", Observation: s.deviceClasses()},
		{Name: "nodes", Observation: s.nodes()},
		{Name: "runtime-class", Observation: s.runtimeClass()},
	}
}

// verdict fails on any fault, and otherwise does not pass with any doubt.
func verdict(problems, doubts []string) evidence.Observation {
	switch {
	case len(problems) > 0:
		return evidence.Observation{Status: evidence.Failed, Reason: strings.Join(problems, "; ")}
	case len(doubts) > 0:
		return NotTested(strings.Join(doubts, "; "))
	}
	return evidence.Observation{Status: evidence.Passed}
}

func (s Subject) findings() evidence.Observation {
	rules := map[string]bool{}
	for _, f := range s.Findings {
		if f.Severity == diag.Error {
			rules[f.Rule] = true
		}
	}
	if len(rules) == 0 {
		return verdict(nil, nil)
	}
	return verdict([]string{"check reports " + diag.Count(s.Findings.Count(diag.Error), "error") + ": " + diag.List(slices.Sorted(maps.Keys(rules)))}, nil)
}

func (s Subject) deviceClasses() evidence.Observation {
	installed := map[string]site.DeviceClass{}
	for _, c := range s.Observed.Site.DeviceClasses {
		installed[c.Name] = c
	}
	var problems []string
	for _, want := range s.Proposed.Site.DeviceClasses {
		switch have, exists := installed[want.Name]; {
		case want.Name == site.DRADriverName && have.Resource.Value == gpu.Resource && want.Resource.Value == "":
			problems = append(problems, fmt.Sprintf("DeviceClass %s still claims %s", want.Name, gpu.Resource))
		case s.Fleet.Class(want.Name) == nil || !want.Ours:
		case !exists:
			problems = append(problems, "there is no DeviceClass "+want.Name)
		case !slices.Equal(have.Selectors, want.Selectors):
			problems = append(problems, fmt.Sprintf("DeviceClass %s has other selectors than the fleet's", want.Name))
		case have.Resource.Value != want.Resource.Value:
			problems = append(problems, fmt.Sprintf("DeviceClass %s has the extendedResourceName %q, and the fleet says %q", want.Name, have.Resource.Value, want.Resource.Value))
		}
	}
	return verdict(problems, nil)
}

// nodes goes further than the plan, which looks only at the labels and taints
// of a node that is replaced and never changed.
func (s Subject) nodes() evidence.Observation {
	differ := map[string]bool{}
	for _, n := range s.Plan.Nodes {
		differ[n.Name] = true
	}
	for _, r := range s.Plan.Replacements {
		for _, name := range r.Old {
			differ[name] = true
		}
	}
	for _, want := range s.Proposed.Nodes {
		if want.Pool == nil || !want.Predicted {
			continue
		}
		expected := want.Expected()
		for _, name := range want.Names {
			if have := s.Observed.Node(name); have != nil && (!maps.Equal(have.Advertised.Plugin, expected.Plugin) || !maps.Equal(have.Advertised.DRA, expected.DRA)) {
				differ[name] = true
			}
		}
	}
	if len(differ) == 0 {
		return verdict(nil, nil)
	}
	o := verdict([]string{"the labels, taints or devices of " + diag.Count(len(differ), "node") + " are not the fleet's; see gpufleet plan"}, nil)
	o.Nodes = slices.Sorted(maps.Keys(differ))
	return o
}

func (s Subject) runtimeClass() evidence.Observation {
	name := RuntimeClass(s.Observed.Site)
	if _, exists := s.Identities[Object{KindRuntimeClass, name}]; name != "" && !exists {
		return verdict([]string{"the operator's RuntimeClass " + name + " does not exist"}, nil)
	}
	return verdict(nil, nil)
}
