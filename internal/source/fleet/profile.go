package fleet

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A ProfileSpec declares the ways in which a platform can own the driver.
type ProfileSpec struct {
	values.Source
	Description string                  `json:"description" jsonschema:"What the profile is for"`
	Default     string                  `json:"default" jsonschema:"The value that NAME alone selects"`
	Values      map[string]ProfileValue `json:"values" jsonschema:"The ways in which the platform can own the driver, by name"`
}

// A ProfileValue is one of the alternatives that a ProfileSpec declares.
type ProfileValue struct {
	values.Source
	Advertiser    string         `json:"advertiser" jsonschema:"Set to external where the platform runs the device plugin"`
	Constraints   []Constraint   `json:"constraints" jsonschema:"Conditions that a cluster with this value must satisfy"`
	ComponentRefs []ComponentRef `json:"componentRefs" jsonschema:"The chart values that it owns"`
}

// A ComponentRef lists the values of one chart that a profile owns.
type ComponentRef struct {
	values.Source
	Name      string        `json:"name" jsonschema:"The component"`
	Overrides *values.Value `json:"overrides" jsonschema:"Helm values that no layer may contradict"`
}

// Profile is the ProfileValue that a cluster selects.
type Profile struct {
	ProfileValue
	// Selection is "name=value", and At is where it was chosen.
	Selection string
	At        diag.Pos
	// components lists every component that any value of the profile names.
	components []string
}

// External reports whether the platform advertises the GPUs.
func (p Profile) External() bool { return p.Advertiser == allocpolicy.AdvertiserExternal }

// OfCloud reports whether the profile is a cloud provider's built-in profile.
func (p Profile) OfCloud() bool {
	name, _, _ := strings.Cut(p.Selection, "=")
	return name != defaultProfile && builtIn().Get(name) != nil
}

// overrides returns the values that the profile owns in a component or its OpenShift variant.
func (p Profile) overrides(component string) *values.Value {
	var merged *values.Value
	for _, ref := range p.ComponentRefs {
		if baseComponent(ref.Name) == component {
			merged = values.Merge(merged, ref.Overrides)
		}
	}
	return merged
}

const defaultProfile = "self-managed"

//go:embed profiles.yaml
var builtInText string

var builtIn = sync.OnceValue(func() *values.Value { return values.MustParse(builtInText) })

func (c *Cluster) selectProfile() {
	c.validateProfiles()
	at := c.Spec.Pos("profile")
	name, value, chosen := strings.Cut(cmp.Or(c.Spec.Profile, defaultProfile), "=")
	spec, declared := c.Spec.Profiles[name]
	if tree := builtIn().Get(name); tree != nil {
		// A built-in profile has no file, so its values get the position where the fleet selects it.
		spec = ProfileSpec{}
		declared = true
		values.Decode(tree.MovedTo(at), name, &spec)
	}
	if !chosen {
		value = spec.Default
	}
	selected, found := spec.Values[value]
	switch {
	case !declared:
		c.problem(at, "there is no profile %q; there are %s", name, diag.List(append(builtIn().Keys(), slices.Sorted(maps.Keys(c.Spec.Profiles))...)))
	case !found && chosen:
		c.problem(at, "the profile %s has no value %q; it has %s", name, value, diag.List(spec.Tree().Get("values").Keys()))
	}
	selected.ComponentRefs = c.withoutUnusedVariants(selected.ComponentRefs)
	c.Profile = Profile{ProfileValue: selected, Selection: name + "=" + value, At: at, components: spec.components()}
	for _, k := range c.Spec.Constraints {
		if slices.ContainsFunc(selected.Constraints, k.sameName) {
			c.problem(k.Pos(), "the constraint %s belongs to the profile %s; remove yours", k.Name, c.Profile.Selection)
		}
	}
}

// withoutUnusedVariants handles a profile that names both a component and its
// OpenShift variant. It keeps only the reference to the one that the fleet declares.
func (c *Cluster) withoutUnusedVariants(refs []ComponentRef) []ComponentRef {
	return slices.DeleteFunc(slices.Clone(refs), func(ref ComponentRef) bool {
		return c.component(ref.Name) == nil && slices.ContainsFunc(refs, func(variant ComponentRef) bool {
			return baseComponent(variant.Name) == baseComponent(ref.Name) && c.component(variant.Name) != nil
		})
	})
}

func (p ProfileSpec) components() []string {
	var names []string
	for _, v := range p.Values {
		for _, ref := range v.ComponentRefs {
			names = append(names, baseComponent(ref.Name))
		}
	}
	return names
}
