package check

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var fleetRules = []Rule{{
	ID: "unknown-key", Severity: diag.Error, Mandatory: true,
	Why: "A key under gpu that gpufleet does not know would be dropped, and the nodes moved to something that nobody declared.",
	Fix: "use one of the keys that are valid there",
	check: inFleet(func(_ *Subject, c *fleet.Cluster, report Reporter) {
		for _, p := range c.Problems {
			if nearest, _ := diag.Nearest(p.Key, p.Valid); len(p.Valid) > 0 {
				report.At(p.Pos).Fixf("%s", cmp.Or(p.Fix, "the nearest valid key is "+nearest)).Errorf("%s", p.Message)
			}
		}
	}),
}, {
	ID: "invalid-value", Severity: diag.Error, Mandatory: true,
	Why: "A pool or class with a value that makes no sense is left out of the fleet, so nothing can be rendered or applied until it is fixed.",
	Fix: "give a value of the kind that the message names",
	check: inFleet(func(_ *Subject, c *fleet.Cluster, report Reporter) {
		for _, p := range c.Problems {
			if len(p.Valid) == 0 {
				report.At(p.Pos).Fixf("%s", cmp.Or(p.Fix, report.fix)).Errorf("%s", p.Message)
			}
		}
	}),
}, {
	ID: "component-missing", Severity: diag.Error, Mandatory: true,
	Why:   "Pools are served by the GPU Operator, and DRA pools also by the DRA driver. A fleet names the exact version of each.",
	Fix:   "declare it under gpu.components, with a version",
	check: inFleet(componentMissing),
}, {
	ID: "value-conflict", Severity: diag.Error, Mandatory: true,
	Why: "The pools and the profile decide some chart values. A different value of your own would make the cluster something other than the fleet says.",
	Fix: "remove your value, or change the pool or the profile that derives the other",
	check: inFleet(func(s *Subject, _ *fleet.Cluster, report Reporter) {
		for _, c := range s.Output.Conflicts {
			report.Citing(c.Given, c.Derived).Errorf("%s is set against the value that the fleet derives", c.Path)
		}
	}),
}, {
	ID: "chart-too-old", Severity: diag.Error, Mandatory: true,
	Why: "The pools and the profile decide some chart values. A chart that lacks one of their keys would ignore it, and install something other than the fleet says.",
	Fix: "use a release that reads the key",
	check: inFleet(func(s *Subject, _ *fleet.Cluster, report Reporter) {
		for _, u := range s.Output.Unsupported {
			report.Citing(u.Release.Version.Note(), u.Why).Fixf("use %s or later of %s", u.Since, u.Release.Component).
				Errorf("the fleet needs %s, which %s %s lacks: it came with %s", u.Path, u.Release.Component, u.Release.Version.Value, u.Since)
		}
	}),
}, {
	ID: "constraint", Severity: diag.Error,
	Why:   "The fleet or its profile declares what a cluster must be like. Given a cluster, a measurement that is missing fails too.",
	Fix:   "bring the cluster to what the constraint asks, or change the constraint",
	check: inFleet(constraints),
}, {
	ID: "no-safe-widening", Severity: diag.Error,
	Why:   "NVIDIA's components read one configuration for the whole cluster while nodes move one at a time, so some values must serve both the old nodes and the new. For some changes there are none.",
	Fix:   "apply an intermediate fleet first",
	check: inFleet(noSafeWidening),
}, wrongCluster, unusedSetting, unusedWaiver}

func componentMissing(_ *Subject, c *fleet.Cluster, report Reporter) {
	mayHideComponent := func(p values.Problem) bool { return len(p.Valid) > 0 && !strings.HasPrefix(p.Path, "gpu.pools") }
	if len(c.Pools) == 0 || slices.ContainsFunc(c.Problems, mayHideComponent) {
		return // An unknown key may be the misspelt component, or a parent of it.
	}
	if c.Operator() == nil {
		report.At(c.Pools[0].Pos()).Errorf("pools need the component %s", allocpolicy.ComponentGPUOperator)
	}
	if i := slices.IndexFunc(c.Pools, func(p *fleet.Pool) bool { return p.Advertiser == site.DRA }); i >= 0 && c.DRA() == nil {
		report.At(c.Pools[i].Pos("advertiser")).Errorf("pool %s needs the component %s", c.Pools[i].Name, allocpolicy.ComponentDRADriver)
	}
}

func constraints(s *Subject, c *fleet.Cluster, report Reporter) {
	if s.Measured == nil {
		return
	}
	for _, declared := range c.Constraints() {
		k, err := declared.Parse()
		if err != nil {
			continue // It is already reported among the fleet's problems.
		}
		err = k.Evaluate(*s.Measured)
		missing := errors.Is(err, constraint.ErrMissing)
		if err == nil || missing && (s.Observed == nil || s.Measured.IsOpen(declared.Name)) {
			continue
		}
		cited := report.Citing(diag.Notef(declared.Pos(), "%s must be %s", declared.Name, declared.Value))
		switch {
		case missing:
			cited.Fixf("give %s", k.Source()).Errorf("%v", err)
		case declared.Remediation != "":
			cited.Fixf("%s", declared.Remediation).Errorf("%v", err)
		default:
			cited.Errorf("%v", err)
		}
	}
}
