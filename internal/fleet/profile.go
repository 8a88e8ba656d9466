package fleet

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/values"
)

// A ProfileSpec declares the ways in which a platform can own the driver.
type ProfileSpec struct {
	values.Source
	Description string                  `json:"description"`
	Default     string                  `json:"default"`
	Values      map[string]ProfileValue `json:"values"`
}

// A ProfileValue is one of those ways.
type ProfileValue struct {
	values.Source
	// Advertiser is "external" where the platform runs the device plugin.
	Advertiser    string         `json:"advertiser"`
	Constraints   []Constraint   `json:"constraints"`
	ComponentRefs []ComponentRef `json:"componentRefs"`
}

// A ComponentRef holds the chart values that a profile owns.
type ComponentRef struct {
	values.Source
	Name      string        `json:"name"`
	Overrides *values.Value `json:"overrides"`
}

// Profile is the value that a cluster selects.
type Profile struct {
	ProfileValue
	// Selection is "name=value", and At is where it was chosen.
	Selection string
	At        diag.Pos
}

// External reports whether the platform advertises the GPUs.
func (p Profile) External() bool { return p.Advertiser == allocpolicy.AdvertiserExternal }

// overrides returns the values that the profile owns in a component or its OpenShift twin.
func (p Profile) overrides(component string) *values.Value {
	var merged *values.Value
	for _, ref := range p.ComponentRefs {
		if strings.TrimSuffix(ref.Name, "-ocp") == component {
			merged = values.Merge(merged, ref.Overrides)
		}
	}
	return merged
}

const defaultProfile = "self-managed"

//go:embed profiles.yaml
var builtInText []byte

var builtIn = sync.OnceValue(func() *values.Value {
	tree, err := values.ParseYAML(diag.Pos{}, builtInText)
	if err != nil {
		panic("fleet: built-in profiles: " + err.Error())
	}
	return tree
})

func (c *Cluster) selectProfile() {
	for _, f := range c.Spec.Tree().Get("profiles").Fields() {
		if builtIn().Get(f.Key) != nil {
			c.problem(f.Pos, "the profile %s is built in; give yours another name", f.Key)
		}
		c.validateProfile(f.Key, c.Spec.Profiles[f.Key])
	}
	at := c.Spec.Pos("profile")
	name, value, chosen := strings.Cut(cmp.Or(c.Spec.Profile, defaultProfile), "=")
	spec, declared := c.Spec.Profiles[name]
	if tree := builtIn().Get(name); tree != nil {
		// What a built-in profile says is cited where the fleet chooses it.
		spec, declared = ProfileSpec{}, true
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
	c.Profile = Profile{ProfileValue: selected, Selection: name + "=" + value, At: at}
}

func (c *Cluster) validateProfile(name string, spec ProfileSpec) {
	if _, found := spec.Values[spec.Default]; !found {
		c.problem(spec.Pos("default"), "the default of profile %s must be one of its values", name)
	}
	var first []string
	for i, key := range spec.Tree().Get("values").Keys() {
		v := spec.Values[key]
		if err := allocpolicy.ValidateAdvertiser(v.Advertiser); err != nil {
			c.problem(v.Pos("advertiser"), "%v", err)
		}
		for _, k := range v.Constraints {
			c.validateConstraint(k)
		}
		for _, ref := range v.ComponentRefs {
			oneOf(c, ref.Pos("name"), "a component", cmp.Or(ref.Name, "(none)"), allocpolicy.ComponentGPUOperator,
				allocpolicy.ComponentGPUOperatorOCP, allocpolicy.ComponentDRADriver, allocpolicy.ComponentDRADriverOCP)
			if ref.Overrides.Kind() != values.Map {
				c.problem(ref.Pos("overrides"), "overrides must be a map of chart values")
			}
		}
		// Otherwise choosing another value would leave a setting behind that nobody owns.
		if owned := v.ownedPaths(); i == 0 {
			first = owned
		} else if !slices.Equal(owned, first) {
			c.problem(v.Pos(), "every value of profile %s must set the same paths: %s sets %s, and the first sets %s", name, key, diag.List(owned), diag.List(first))
		}
	}
}

func (v ProfileValue) ownedPaths() []string {
	var paths []string
	for _, ref := range v.ComponentRefs {
		for path := range leaves(ref.Overrides) {
			paths = append(paths, ref.Name+":"+strings.Join(path, "."))
		}
	}
	slices.Sort(paths)
	return paths
}
