package accept

import (
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/audit"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// PinsCheck records the findings of chart verify about the archives and the fleet.
func PinsCheck(findings diag.Findings) evidence.Check {
	rules := map[string]bool{}
	for _, f := range findings {
		if f.Severity == diag.Error {
			rules[f.Rule] = true
		}
	}
	check := evidence.Check{Name: "pins", Observation: verdict(nil, nil)}
	if len(rules) > 0 {
		check.Observation = verdict([]string{"chart verify reports " + diag.List(slices.Sorted(maps.Keys(rules)))}, nil)
	}
	check.Detail = messages(findings)
	return check
}

// ReviewChecks records how the cluster's roles and fences compare with what was reviewed. It leaves out a check
// where nothing was reviewed, and nothing shows that something should have been.
func ReviewChecks(r audit.Report) (checks []evidence.Check) {
	add := func(name string, part audit.Part) {
		if part.Expected {
			checks = append(checks, evidence.Check{Name: name, Observation: observationOf(part), Reviewed: part.Digests})
		}
	}
	add("roles", r.Roles)
	add(evidence.FenceCheck, r.Fence)
	return checks
}

func observationOf(part audit.Part) evidence.Observation {
	o := evidence.Observation{Status: evidence.Passed, Reason: "compared " + strings.Join(part.Compared, "; ")}
	if len(part.Unreviewed) > 0 {
		o.Reason += "; no pin covers " + diag.List(part.Unreviewed)
	}
	if len(part.Differing) > 0 {
		o = verdict([]string{"not as reviewed: " + strings.Join(part.Differing, ", ")}, nil)
	} else if len(part.NotCompared) > 0 {
		o = NotTested("not compared: " + strings.Join(part.NotCompared, "; "))
	}
	o.Detail = messages(part.Findings)
	return o
}

func messages(findings diag.Findings) string {
	var all []string
	for _, f := range findings {
		all = append(all, f.Message+" ("+f.Fix+")")
	}
	return strings.Join(all, "; ")
}
