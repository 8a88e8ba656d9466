package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// pathEnabled is no value of either chart. It stands for a component's presence,
// and is what turns the chart off under an umbrella chart.
const pathEnabled = "enabled"

const ocpSuffix = "-ocp"

// family returns the name that a component shares with its OpenShift twin.
func family(component string) string { return strings.TrimSuffix(component, ocpSuffix) }

// component returns the declaration of a component, or nil.
func (c *Cluster) component(name string) *Component {
	declared := c.Spec.Components
	return map[string]*Component{
		allocpolicy.ComponentGPUOperator: declared.Operator, allocpolicy.ComponentGPUOperatorOCP: declared.OperatorOCP,
		allocpolicy.ComponentDRADriver: declared.DRA, allocpolicy.ComponentDRADriverOCP: declared.DRAOCP,
	}[name]
}

// Closure returns the descriptor's entries for the fleet's components, if the
// profile has a say in who advertises, and otherwise none. They are locked with
// the profile's own paths. It is never stored, so it grows with the descriptor.
func (c *Cluster) Closure() []allocpolicy.Entry {
	entries := slices.DeleteFunc(allocpolicy.Descriptor(), func(e allocpolicy.Entry) bool { return c.component(e.Component) == nil })
	if c.Profile.External() || slices.ContainsFunc(entries, c.Profile.ownsSelector) {
		return entries
	}
	return nil
}

// ownsSelector counts a parent or a child of a selector path as that path.
func (p Profile) ownsSelector(e allocpolicy.Entry) bool {
	for owned := range leaves(p.overrides(family(e.Component))) {
		for _, selector := range e.SelectorPaths {
			if shared := min(len(owned), len(keys(selector))); slices.Equal(owned[:shared], keys(selector)[:shared]) {
				return true
			}
		}
	}
	return false
}

// lock adds to out's conflicts what gets past the profile. The derivation has
// compared the fleet's own values with the owned paths of the charts in use. That
// leaves the closure, a component's presence, and what the pools add to an owned list.
func (c *Cluster) lock(out *Output) {
	closure := c.Closure()
	for _, entry := range allocpolicy.Descriptor() {
		component := c.component(entry.Component)
		if component == nil {
			continue
		}
		given := derive(component)
		closed := slices.ContainsFunc(closure, func(e allocpolicy.Entry) bool { return e.Component == entry.Component })
		if closed {
			c.lockSelectors(given, entry)
		}
		if closed || slices.Contains(c.Profile.components, family(entry.Component)) {
			given.requireBool(pathEnabled, true, diag.Notef(c.Profile.At, "the profile %s needs %s", c.Profile.Selection, entry.Component))
		}
		out.addConflicts(given.conflicts)
		if release := out.Release(chartOf(entry.Component)); release != nil {
			derived := &derivation{tree: release.Values}
			derived.own(c.Profile, family(entry.Component))
			out.addConflicts(derived.conflicts)
		}
	}
}

// lockSelectors requires the values that the profile and the pools would give by themselves.
func (c *Cluster) lockSelectors(given *derivation, entry allocpolicy.Entry) {
	derivationOf := c.operatorValues
	if chartOf(entry.Component) == site.DRAChart {
		derivationOf = c.draValues
	}
	alone := derivationOf(&Component{Source: c.component(entry.Component).Source}, Keep{})
	why := diag.Notef(c.Profile.At, "the profile %s decides who advertises the GPUs", c.Profile.Selection)
	for _, path := range entry.SelectorPaths {
		locked := values.NewBool(why.Pos, false)
		if alone != nil && alone.tree.At(path) != nil {
			locked = alone.tree.At(path)
		}
		given.require(keys(path), locked, why)
	}
}

func chartOf(component string) site.Chart {
	if family(component) == allocpolicy.ComponentDRADriver {
		return site.DRAChart
	}
	return site.OperatorChart
}

// addConflicts leaves out those of a path that already has one.
func (o *Output) addConflicts(conflicts []Conflict) {
	for _, conflict := range conflicts {
		if !slices.ContainsFunc(o.Conflicts, func(other Conflict) bool { return other.Path == conflict.Path }) {
			o.Conflicts = append(o.Conflicts, conflict)
		}
	}
}
