package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// unusedWaiver is checked by waive, after all other rules.
var unusedWaiver = Rule{
	ID: "unused-waiver", Severity: diag.Warning,
	Why: "A waiver that matches nothing today will hide the next real problem of its kind.",
	Fix: "remove the waiver",
}

// waive removes the findings that the fleet waives, and reports the waivers that match nothing.
func (rs *results) waive() {
	if rs.subject.Fleet == nil {
		return
	}
	var unused []fleet.Waiver
	for _, w := range rs.subject.Fleet.Spec.Waivers {
		if w.Rule == "" || w.Reason == "" {
			continue
		}
		used := rs.applyWaiver(w)
		ran := w.Rule != RuleFleetDrift || rs.subject.Drift != nil
		if !used && ran {
			unused = append(unused, w)
		}
	}
	for _, w := range unused {
		report := Reporter{results: rs, rule: unusedWaiver, fix: unusedWaiver.Fix}.At(w.Pos("rule"))
		rule, nearest, found := Lookup(w.Rule)
		switch {
		case !found:
			report.Fixf("the nearest rule is %s", nearest).Warnf("there is no rule %s to waive", w.Rule)
		case rule.Mandatory:
			report.Warnf("the rule %s cannot be waived", w.Rule)
		default:
			report.Warnf("the waiver of %s matches no finding", w.Rule)
		}
	}
}

// applyWaiver applies one waiver, and reports whether it changed anything.
func (rs *results) applyWaiver(w fleet.Waiver) (used bool) {
	rs.list = slices.DeleteFunc(rs.list, func(r *result) bool {
		if r.rule.ID != w.Rule || r.rule.Mandatory {
			return false
		}
		if w.Nodes == nil {
			used = true
			return true
		}
		before := len(r.nodes)
		r.nodes = slices.DeleteFunc(r.nodes, func(name string) bool { return slices.Contains(w.Nodes, name) })
		used = used || len(r.nodes) < before
		return before > 0 && len(r.nodes)+len(r.pools) == 0
	})
	return used
}
