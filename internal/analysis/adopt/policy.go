package adopt

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// policyValues returns the values from which that version of the chart would render this ClusterPolicy spec.
func policyValues(spec *values.Value, version string) *values.Value {
	// A version that is not known may default to other images, and enable other components.
	release, exact := nvidia.For(site.OperatorChart, version)
	return lessDefaults(withoutEmpty(nvidia.PolicyAsValues(spec, version)), release.Defaults(), !exact)
}

func lessDefaults(tree, defaults *values.Value, keepVersioned bool) *values.Value {
	var kept []values.Field
	for _, f := range tree.Fields() {
		usual := defaults.Get(f.Key)
		isVersioned := keepVersioned && (f.Key == "version" || f.Key == "enabled")
		isDefault := usual != nil && (values.Equal(f.Value, usual) || f.Value.IsScalar() && f.Value.Text() == usual.Text())
		if f.Value.Kind() == values.Map && usual != nil {
			f.Value = lessDefaults(f.Value, usual, keepVersioned)
			if len(f.Value.Fields()) == 0 {
				continue
			}
		} else if isDefault && !isVersioned {
			continue
		}
		kept = append(kept, f)
	}
	return mapOf(kept...)
}

// withoutEmpty drops nulls and empty strings, lists and maps.
func withoutEmpty(tree *values.Value) *values.Value {
	var kept []values.Field
	for _, f := range tree.Fields() {
		if f.Value.Kind() == values.Map && f.Key != "labels" && f.Key != "annotations" {
			f.Value = withoutEmpty(f.Value)
		}
		if f.Value.Text() != "" || len(f.Value.Items())+len(f.Value.Fields()) > 0 {
			kept = append(kept, f)
		}
	}
	return mapOf(kept...)
}
