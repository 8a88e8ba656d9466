package nvidia

import (
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// base holds the sections that the CRD requires, and those of the chart's defaults
// that an operator from OLM would not assume. It names no field that an older CRD
// would prune, and no image: the operator's bundle knows its own.
var base = sync.OnceValue(func() *values.Value {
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

// fieldTree has an empty map for each field that takes whatever it is given.
var fieldTree = sync.OnceValue(func() *values.Value {
	var tree *values.Value
	for path := range strings.FieldsSeq(readData("clusterpolicy.keys")) {
		tree = tree.With(keys(strings.TrimSuffix(path, ".*")), values.NewMap(diag.Pos{}))
	}
	return tree
})

// Spec returns the spec that a version of the chart's values stands for, for an
// operator that was installed without the chart. It also returns the paths of
// the values that have no place in a spec.
func Spec(given *values.Value, version string) (spec *values.Value, chartOnly []string, err error) {
	for _, moved := range Moved {
		if v := given.At(moved.InValues); v != nil {
			given = given.Without(keys(moved.InValues)...).With(keys(moved.InSpec), v)
		}
	}
	spec = values.Merge(base(), within(given.WithoutNulls(), fieldTree(), "", &chartOnly))
	if path := keys("daemonsets.rollingUpdate.maxUnavailable"); spec.Get(path...).IsScalar() {
		spec = spec.With(path, asText(spec.Get(path...)))
	}
	for path, f := range fieldTree().Walk() {
		if f.Value.Get("image") != nil && err == nil {
			spec, err = wholeImage(spec, path, version)
		}
	}
	return spec, chartOnly, err
}

// within returns the part of tree that has a place among the fields, and notes the rest.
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

// wholeImage completes the image of one section. The operator takes its own
// only where the spec gives no part of one, while the chart fills in each part.
func wholeImage(spec *values.Value, path []string, version string) (*values.Value, error) {
	section := spec.Get(path...)
	parts := []string{"repository", "image", "version"}
	first := slices.IndexFunc(parts, func(part string) bool { return section.Get(part).Text() != "" })
	if first < 0 {
		return spec, nil
	}
	name := strings.Join(path, ".")
	at := section.Locate(parts[first])
	release, exact := For(site.OperatorChart, version)
	isNewest := exact && release == Newest(site.OperatorChart)
	for _, part := range parts {
		v := section.Get(part)
		switch usual := PolicyValues().Get(path...).Get(part); {
		case v.Text() != "":
		case part == "version" && (name == "validator" || name == "nodeStatusExporter"):
			v = values.NewString(at, version) // these run the operator's own image
		case usual != nil && (part != "version" || isNewest):
			v = usual
		default:
			return nil, diag.Errorf(at, "%s.%s is set, so a ClusterPolicy also needs %s.%s, whose default in %s is not known; set it", name, parts[first], name, part, version)
		}
		section = section.With([]string{part}, asText(v))
	}
	return spec.With(path, section), nil
}

// asText is for what the chart quotes.
func asText(v *values.Value) *values.Value { return values.NewString(v.Pos(), v.Text()) }
