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

// A Subject is a live cluster and the fleet that it is checked against.
type Subject struct {
	Fleet              *fleet.Cluster
	Observed, Proposed *allocation.Allocation
	Findings           diag.Findings
	Plan               *plan.Plan
	Identities         Identities
}

// Checks compares the cluster with the fleet. Unless they agree, a passing Job proves nothing about the fleet.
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

// verdict is Failed if there is any problem, NotTested if anything is unknown, and otherwise Passed.
func verdict(problems, unknowns []string) evidence.Observation {
	switch {
	case len(problems) > 0:
		return evidence.Observation{Status: evidence.Failed, Reason: strings.Join(problems, "; ")}
	case len(unknowns) > 0:
		return NotTested(strings.Join(unknowns, "; "))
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
	count := diag.Count(s.Findings.Count(diag.Error), "error")
	return verdict([]string{"check reports " + count + ": " + diag.List(slices.Sorted(maps.Keys(rules)))}, nil)
}

func (s Subject) deviceClasses() evidence.Observation {
	installed := map[string]site.DeviceClass{}
	for _, c := range s.Observed.Site.DeviceClasses {
		installed[c.Name] = c
	}
	var problems []string
	for _, want := range s.Proposed.Site.DeviceClasses {
		have, exists := installed[want.Name]
		if want.Name == site.DRADriverName && have.Resource.Value == gpu.Resource && want.Resource.Value == "" {
			problems = append(problems, fmt.Sprintf("DeviceClass %s still claims %s", want.Name, gpu.Resource))
			continue
		}
		if s.Fleet.Class(want.Name) == nil || !want.Ours {
			continue
		}
		switch {
		case !exists:
			problems = append(problems, "there is no DeviceClass "+want.Name)
		case !slices.Equal(have.Selectors, want.Selectors):
			problems = append(problems, fmt.Sprintf("DeviceClass %s has other selectors than the fleet's", want.Name))
		case have.Resource.Value != want.Resource.Value:
			problems = append(problems, fmt.Sprintf("DeviceClass %s has the extendedResourceName %q, and the fleet says %q",
				want.Name, have.Resource.Value, want.Resource.Value))
		}
	}
	return verdict(problems, nil)
}

// nodes checks that every node matches the fleet. It compares the devices too, because for a node that is replaced and
// not changed in place, the plan looks only at the labels and taints.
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
			have := s.Observed.Node(name)
			if have != nil && (!maps.Equal(have.Advertised.Plugin, expected.Plugin) || !maps.Equal(have.Advertised.DRA, expected.DRA)) {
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
