package fleet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var profileName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// validateProfiles checks every profile that the fleet declares, selected or not.
func (c *Cluster) validateProfiles() {
	for _, f := range c.Spec.Tree().Get("profiles").Fields() {
		if builtIn().Get(f.Key) != nil {
			c.problem(f.Pos, "the profile %s is built in; give yours another name", f.Key)
		}
		c.validateProfileName(f)
		c.validateDeclaredOnce(f.Key)
		c.validateProfile(f.Key, c.Spec.Profiles[f.Key])
	}
}

func (c *Cluster) validateProfileName(f values.Field) {
	if !profileName.MatchString(f.Key) {
		c.problem(f.Pos, "the name of a profile or of its value may have only letters, digits, '.', '_' and '-', and is %q", f.Key)
	}
}

// validateDeclaredOnce stops a stronger layer from bypassing a profile's locks by redefining the profile.
func (c *Cluster) validateDeclaredOnce(name string) {
	var first *values.Value
	for _, layer := range c.Layers {
		declared := layer.Get("gpu", "profiles", name)
		first = cmp.Or(first, declared)
		if declared != nil && !values.Equal(first, declared) {
			c.problem(layer.Locate("gpu", "profiles", name), "the profile %s is declared at %s, and no other layer may change it; declare another", name, first.Pos())
		}
	}
}

func (c *Cluster) validateProfile(name string, spec ProfileSpec) {
	if _, found := spec.Values[spec.Default]; !found {
		c.problem(spec.Pos("default"), "the default of profile %s must be one of its values", name)
	}
	fields := spec.Tree().Get("values").Fields()
	for i, f := range fields {
		c.validateProfileName(f)
		same := slices.IndexFunc(fields[:i], func(other values.Field) bool { return strings.EqualFold(other.Key, f.Key) })
		if same >= 0 {
			c.problem(f.Pos, "the values %s and %s of profile %s differ only in case", fields[same].Key, f.Key, name)
		}
		c.validateProfileValue(spec.Values[f.Key])
		// All values must set the same paths, or switching between them would leave a setting that nobody owns.
		owned := spec.Values[f.Key].ownedPaths()
		lacking := slices.DeleteFunc(spec.ownedPaths(), func(path string) bool { return slices.Contains(owned, path) })
		if len(lacking) > 0 {
			c.problem(f.Pos, "every value of profile %s must set the same paths, and %s does not set %s", name, f.Key, diag.List(lacking))
		}
	}
}

func (c *Cluster) validateProfileValue(v ProfileValue) {
	if err := allocpolicy.ValidateAdvertiser(v.Advertiser); err != nil {
		c.problem(v.Pos("advertiser"), "%v", err)
	}
	for i, k := range v.Constraints {
		c.validateConstraint(k)
		if slices.ContainsFunc(v.Constraints[:i], k.sameName) {
			c.problem(k.Pos(), "the constraint %s is repeated in one value of a profile", k.Name)
		}
	}
	var components []string
	for _, entry := range allocpolicy.Descriptor() {
		components = append(components, entry.Component)
	}
	for i, ref := range v.ComponentRefs {
		oneOf(c, ref.Pos("name"), "a component", cmp.Or(ref.Name, "(none)"), components...)
		if slices.ContainsFunc(v.ComponentRefs[:i], func(other ComponentRef) bool { return other.Name == ref.Name }) {
			c.problem(ref.Pos("name"), "the component %s is repeated in one value of a profile", ref.Name)
		}
		if ref.Overrides.IsSet() && ref.Overrides.Kind() != values.Map {
			c.problem(ref.Pos("overrides"), "overrides must be a map of chart values")
		}
		if ref.Overrides.Get(pathEnabled) != nil {
			c.problem(ref.Pos("overrides", pathEnabled), "a profile cannot override %s: it locks the presence of every component that it names", pathEnabled)
		}
		c.validateOverrides(ref.Overrides)
	}
}

// validateOverrides checks that each leaf has an unambiguous dotted path. A list is a leaf, whatever it contains.
func (c *Cluster) validateOverrides(tree *values.Value) {
	for _, f := range tree.Fields() {
		switch {
		case f.Key == "" || strings.Contains(f.Key, "."):
			c.problem(f.Pos, "a key in a profile's overrides can be neither empty nor dotted, and is %q; nest the maps", f.Key)
		case f.Value.Kind() == values.Map && len(f.Value.Fields()) == 0:
			c.problem(f.Pos, "%s is an empty map in a profile's overrides, which owns nothing", f.Key)
		}
		c.validateOverrides(f.Value)
	}
}

func (k Constraint) sameName(other Constraint) bool { return k.Name == other.Name }

// ownedPaths returns every path that any value of the profile sets, sorted, as "component:path".
func (p ProfileSpec) ownedPaths() []string {
	var paths []string
	for _, v := range p.Values {
		paths = append(paths, v.ownedPaths()...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (v ProfileValue) ownedPaths() []string {
	var paths []string
	for _, ref := range v.ComponentRefs {
		for path := range leaves(ref.Overrides) {
			paths = append(paths, ref.Name+":"+strings.Join(path, "."))
		}
	}
	return paths
}
