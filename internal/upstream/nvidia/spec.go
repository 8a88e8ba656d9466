package nvidia

import (
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// baseSpec returns the sections that the CRD requires, and the chart defaults that an operator installed by OLM would not
// assume. It has no field that an older CRD would prune, and no image, since the operator's bundle supplies the images.
var baseSpec = sync.OnceValue(func() *values.Value {
	return values.MustParse(`
operator: {use_ocp_driver_toolkit: true}
daemonsets: {}
driver: {upgradePolicy: {autoUpgrade: true}}
toolkit: {}
devicePlugin: {}
gfd: {}
dcgm: {enabled: false}
dcgmExporter: {}
nodeStatusExporter: {enabled: false}`)
})

// fieldTree returns the fields of a ClusterPolicy's spec as nested maps. An empty map is a field that accepts any content.
func (f facts) fieldTree() *values.Value {
	var tree *values.Value
	for _, path := range f.names(FactField) {
		tree = tree.With(keys(path), values.NewMap(diag.Pos{}))
	}
	return tree
}

// Spec converts the values for a version of the chart to a ClusterPolicy spec, for an operator that was
// installed without the chart. chartOnly lists the paths of the values that have no field in a spec.
func Spec(given *values.Value, version string) (spec *values.Value, chartOnly []string, err error) {
	for _, moved := range Moved {
		if v := given.At(moved.InValues); v != nil {
			given = given.Without(keys(moved.InValues)...).With(keys(moved.InSpec), v)
		}
	}
	release, _ := For(site.OperatorChart, version)
	fields := release.policyFields()
	spec = values.Merge(baseSpec(), within(given.WithoutNulls(), fields, "", &chartOnly))
	if path := keys("daemonsets.rollingUpdate.maxUnavailable"); spec.Get(path...).IsScalar() {
		spec = spec.With(path, asText(spec.Get(path...)))
	}
	for path, f := range fields.Walk() {
		if f.Value.Get("image") == nil {
			continue
		}
		spec, err = completeImage(spec, path, version)
		if err != nil {
			return nil, chartOnly, err
		}
	}
	return spec, chartOnly, nil
}

// within returns the part of tree that matches fields, and appends the paths of the other values to rest.
func within(tree, fields *values.Value, prefix string, rest *[]string) *values.Value {
	if len(fields.Fields()) == 0 || tree.Kind() != values.Map {
		return tree
	}
	var kept []values.Field
	for _, f := range tree.Fields() {
		if below := fields.Get(f.Key); below != nil {
			f.Value = within(f.Value, below, prefix+f.Key+".", rest)
			kept = append(kept, f)
		} else if f.Value.Kind() != values.Map || len(f.Value.Fields()) > 0 {
			*rest = append(*rest, prefix+f.Key)
		}
	}
	return values.NewMap(tree.Pos(), kept...)
}

// completeImage fills in the repository, image and version of one section that sets only some of them. The chart
// has a default for each part, but the operator uses its own image only if the spec sets none of the three.
func completeImage(spec *values.Value, path []string, version string) (*values.Value, error) {
	section := spec.Get(path...)
	parts := []string{"repository", "image", "version"}
	first := slices.IndexFunc(parts, func(part string) bool { return section.Get(part).Text() != "" })
	if first < 0 {
		return spec, nil
	}
	release, exact := For(site.OperatorChart, version)
	name := strings.Join(path, ".")
	at := section.Locate(parts[first])
	for _, part := range parts {
		v := section.Get(part)
		chartDefault := release.Defaults().Get(path...).Get(part)
		switch {
		case v.Text() != "":
			v = asText(v)
		case part == "version" && (name == "validator" || name == "nodeStatusExporter"):
			v = values.NewString(at, "v"+strings.TrimPrefix(version, "v")) // These components run the operator's own image.
		case chartDefault != nil && (part != "version" || exact):
			v = asText(chartDefault)
		default:
			return nil, diag.Errorf(at, "%s.%s is set, so a ClusterPolicy also needs %s.%s, whose default in %s is not known; set it",
				name, parts[first], name, part, version)
		}
		section = section.With([]string{part}, v)
	}
	return spec.With(path, section), nil
}

// asText converts a scalar to a string, for the values that the chart quotes.
func asText(v *values.Value) *values.Value { return values.NewString(v.Pos(), v.Text()) }
