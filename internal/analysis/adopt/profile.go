package adopt

import (
	"cmp"
	"errors"
	"slices"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/constraint"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// ownProfile is the name of the profile that import declares if no built-in one fits.
const ownProfile = "imported"

const operatorDriverRoot = "/run/nvidia/driver"

// A profile says who installs the driver.
type profile struct {
	selection string
	external  bool
	// overrides are the chart values that the profile owns, by component.
	overrides map[string]*values.Value
	// declared is nil for a built-in profile.
	declared *values.Value
	// hint is appended to the reason for leaving a node out. It says which input would let a platform's profile fit.
	hint string
}

// chooseProfile takes the first built-in profile that changes no setting and whose constraints are met.
func (d *draft) chooseProfile() {
	var selections []string
	for _, provider := range cloud.Providers {
		if d.hasGPUsOn(provider) {
			selections = append(selections, provider.Profiles...)
		}
	}
	settings := d.ownedSettings()
	hint := ""
	for _, selection := range append(selections, "self-managed=operator-driver", "self-managed=host-driver") {
		p, constraints := builtIn(selection)
		if !d.suits(p, settings) {
			continue
		}
		source, met := d.satisfies(constraints)
		if met {
			d.profile = p
			d.profile.hint = hint
			return
		}
		if source != "" && hint == "" {
			hint = "; " + selection + " needs " + source
			d.notef("The profile %s may fit. To choose it, import needs %s.", selection, source)
		}
	}
	d.profile = declare(settings)
	d.profile.hint = hint
}

// hasGPUsOn reports whether the provider's node groups have GPUs, or on EKS whether Karpenter's nodes have or will.
func (d *draft) hasGPUsOn(provider cloud.Provider) bool {
	nodes := d.today.Site.Nodes
	inGroup := func(t *site.NodeTemplate) bool {
		return autoscaler.IsForGPUs(t) && slices.ContainsFunc(provider.PoolLabels, func(key string) bool { return t.Labels[key] != "" })
	}
	if slices.ContainsFunc(nodes, func(n *site.Node) bool { return n.HasGPU() && provider.Labelled(n) }) || slices.ContainsFunc(d.templates(), inGroup) {
		return true
	}
	outside := d.eksNodes()
	return provider.IsEKS() && outside.Ungrouped && (len(outside.Modes) > 0 && len(nodes) == 0 || slices.ContainsFunc(nodes, provider.Runs))
}

func (d *draft) eksNodes() cloud.EKSNodes {
	return autoscaler.EKSNodes(d.today.Site, d.Settings.Site.Scaling)
}

func builtIn(selection string) (profile, []fleet.Constraint) {
	c, _ := fleet.New("", values.Nest([]string{"gpu", "profile"}, text(selection))) // New rejects only an unknown format.
	p := profile{selection: selection, external: c.Profile.External(), overrides: map[string]*values.Value{}}
	for _, ref := range c.Profile.ComponentRefs {
		p.overrides[ref.Name] = ref.Overrides
	}
	return p, c.Profile.Constraints
}

// ownedSettings returns, by component, today's value of every setting that a profile can own.
func (d *draft) ownedSettings() map[string]*values.Value {
	operator := values.Merge(d.operatorRelease().Defaults(), d.givenOperatorValues())
	dra := cmp.Or(d.today.Site.DRA, d.dra())
	if op := d.runningOperator(); op == nil {
		onHost := dra != nil && dra.DriverRoot.Known && dra.DriverRoot.Value != operatorDriverRoot ||
			slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Driver.ByHost == site.Yes })
		operator = with(with(operator, "driver.enabled", boolean(!onHost)), "toolkit.enabled", boolean(!onHost))
	} else {
		for path, on := range map[string]site.Fact[bool]{"driver.enabled": op.Driver.Enabled, "toolkit.enabled": op.Toolkit.Enabled} {
			if on.Known {
				operator = with(operator, path, boolean(on.Value))
			}
		}
	}
	settings := map[string]*values.Value{allocpolicy.ComponentGPUOperator: operator}
	if dra != nil && dra.DriverRoot.Known {
		settings[allocpolicy.ComponentDRADriver] = with(nil, "nvidiaDriverRoot", text(dra.DriverRoot.Value))
	} else if dra != nil && dra.Release != nil {
		settings[allocpolicy.ComponentDRADriver] = with(nil, "nvidiaDriverRoot", dra.Release.Values.Get("nvidiaDriverRoot"))
	}
	return settings
}

func (d *draft) suits(p profile, settings map[string]*values.Value) bool {
	bringsPlugin := func(t *site.NodeTemplate) bool { return t.HostPlugin == site.Yes && autoscaler.IsForGPUs(t) }
	hasExternal := slices.ContainsFunc(d.nodes(), func(n *allocation.Node) bool { return n.Advertiser == site.External }) || slices.ContainsFunc(d.templates(), bringsPlugin)
	if p.external && !hasExternal {
		return false
	}
	for component, overrides := range p.overrides {
		if p.external && component == allocpolicy.ComponentGPUOperator && d.operator() == nil {
			continue // The platform does the operator's work, and there is no setting to change.
		}
		for path, f := range overrides.Walk() {
			if today := settings[component].Get(path...); today != nil && f.Value.IsScalar() && !values.Equal(today, f.Value) {
				return false
			}
		}
	}
	return true
}

// satisfies reports whether the constraints are met. If only a measurement is missing, source names the input that has it.
func (d *draft) satisfies(constraints []fleet.Constraint) (source string, met bool) {
	measured := d.Measured
	if measured == nil {
		measured = &constraint.Measured{}
		measured.AddEKSNodes(d.eksNodes())
	}
	for _, declared := range constraints {
		if measured.IsOpen(declared.Name) {
			continue
		}
		k, err := declared.Parse()
		if err == nil {
			err = k.Evaluate(*measured)
		}
		if errors.Is(err, constraint.ErrMissing) {
			source = k.Source()
		} else if err != nil {
			return "", false
		}
	}
	return source, source == ""
}

// declare returns a custom profile with a single choice, which has today's settings.
func declare(settings map[string]*values.Value) profile {
	today := settings[allocpolicy.ComponentGPUOperator]
	operator := with(with(nil, "driver.enabled", today.At("driver.enabled")), "toolkit.enabled", today.At("toolkit.enabled"))
	value := "host-driver"
	root := "/"
	if today.At("driver.enabled").Text() == "true" {
		value = "operator-driver"
		root = operatorDriverRoot
	} else if dir := today.At("hostPaths.driverInstallDir"); dir.Text() != operatorDriverRoot {
		root = dir.Text()
	}
	p := profile{selection: ownProfile + "=" + value, overrides: map[string]*values.Value{
		allocpolicy.ComponentGPUOperator: operator,
		allocpolicy.ComponentDRADriver:   cmp.Or(settings[allocpolicy.ComponentDRADriver], with(nil, "nvidiaDriverRoot", text(root))),
	}}
	var refs []*values.Value
	for _, name := range []string{allocpolicy.ComponentGPUOperator, allocpolicy.ComponentDRADriver} {
		refs = append(refs, mapOf(values.F("name", text(name)), values.F("overrides", p.overrides[name])))
	}
	p.declared = mapOf(values.F("default", text(value)), values.F("values", values.Nest([]string{value, "componentRefs"}, listOf(refs...))))
	return p
}

// withoutOwned removes from a component's values those that the profile owns.
func (p profile) withoutOwned(component string, tree *values.Value) *values.Value {
	for path, f := range p.overrides[component].Walk() {
		if f.Value.IsScalar() {
			tree = without(tree, path...)
		}
	}
	return tree
}
