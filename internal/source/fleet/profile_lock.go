package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// pathEnabled is not a value of either chart. It represents a component's
// presence, since it is the key that disables a subchart of an umbrella chart.
const pathEnabled = "enabled"

const ocpSuffix = "-ocp"

// baseComponent returns a component's name without the suffix of its OpenShift variant.
func baseComponent(component string) string { return strings.TrimSuffix(component, ocpSuffix) }

// component returns the declaration of a component, or nil.
func (c *Cluster) component(name string) *Component {
	declared := c.Spec.Components
	return map[string]*Component{
		allocpolicy.ComponentGPUOperator: declared.Operator, allocpolicy.ComponentGPUOperatorOCP: declared.OperatorOCP,
		allocpolicy.ComponentDRADriver: declared.DRA, allocpolicy.ComponentDRADriverOCP: declared.DRAOCP,
	}[name]
}

// Closure returns the allocpolicy.Descriptor entries for the fleet's components if the profile
// affects who advertises the GPUs, and otherwise nil. Their paths are locked together with the
// profile's own. The result is never stored, so it includes entries that later releases add.
func (c *Cluster) Closure() []allocpolicy.Entry {
	entries := slices.DeleteFunc(allocpolicy.Descriptor(), func(e allocpolicy.Entry) bool { return c.component(e.Component) == nil })
	if c.Profile.External() || slices.ContainsFunc(entries, c.Profile.ownsSelector) {
		return entries
	}
	return nil
}

// ownsSelector reports whether the profile sets one of the entry's selector paths, or a parent or child of one.
func (p Profile) ownsSelector(e allocpolicy.Entry) bool {
	for owned := range leaves(p.overrides(baseComponent(e.Component))) {
		for _, selector := range e.SelectorPaths {
			shared := min(len(owned), len(keys(selector)))
			if slices.Equal(owned[:shared], keys(selector)[:shared]) {
				return true
			}
		}
	}
	return false
}

// lock adds a conflict to out for each remaining setting that contradicts the profile. The derivation has
// already compared the user's values with the paths that the profile owns in the charts in use. lock checks the
// rest: the Closure, each component's presence, and the items that pools add to a list that the profile owns.
func (c *Cluster) lock(out *Output) {
	closure := c.Closure()
	for _, entry := range allocpolicy.Descriptor() {
		component := c.component(entry.Component)
		if component == nil {
			continue
		}
		given := derive(ChartOf(entry.Component), component)
		inClosure := slices.ContainsFunc(closure, func(e allocpolicy.Entry) bool { return e.Component == entry.Component })
		if inClosure {
			c.lockSelectors(given, entry)
		}
		if inClosure || slices.Contains(c.Profile.components, baseComponent(entry.Component)) {
			given.requireBool(pathEnabled, true, diag.Notef(c.Profile.At, "the profile %s needs %s", c.Profile.Selection, entry.Component))
		}
		out.addConflicts(given.conflicts)
		if release := out.Release(ChartOf(entry.Component)); release != nil {
			derived := &derivation{tree: release.Intended}
			derived.requireProfile(c.Profile, baseComponent(entry.Component))
			out.addConflicts(derived.conflicts)
		}
	}
}

// lockSelectors requires each selector path to have the value that the profile and
// the pools would derive without the user's values.
func (c *Cluster) lockSelectors(given *derivation, entry allocpolicy.Entry) {
	derivationOf := c.operatorValues
	if ChartOf(entry.Component) == site.DRAChart {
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

// ChartOf returns the chart that a component installs.
func ChartOf(component string) site.Chart {
	if baseComponent(component) == allocpolicy.ComponentDRADriver {
		return site.DRAChart
	}
	return site.OperatorChart
}

// addConflicts adds conflicts to o, at most one for each path.
func (o *Output) addConflicts(conflicts []Conflict) {
	for _, conflict := range conflicts {
		if !slices.ContainsFunc(o.Conflicts, func(other Conflict) bool { return other.Path == conflict.Path }) {
			o.Conflicts = append(o.Conflicts, conflict)
		}
	}
}
