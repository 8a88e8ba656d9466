package helm

import (
	"cmp"
	"regexp"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Declaration is a map, for a tool that is not known, that names one of NVIDIA's charts.
type Declaration struct {
	// Release has no Layers if there are no values beside the name.
	*Release
	// Off is set if the map has enabled: false.
	Off bool
}

// The keys by which tools commonly name a chart, give its values, and change them in other ways.
var (
	chartKey    = regexp.MustCompile(`(?i)^((helm_?)?chart(_?(name|ref))?|application_?name)$`)
	valuesKey   = regexp.MustCompile(`(?i)^((helm|chart|release)_?)?values(_?(object|content|inline))?$`)
	overrideKey = regexp.MustCompile(`(?i)value|^set|param|override|patch|sensitive|post_?render`)
)

// Declarations returns those of a tree, at any depth.
func Declarations(tree *values.Value) []Declaration {
	for _, f := range tree.Fields() {
		name := cmp.Or(f.Value.Get("name"), f.Value)
		if _, named := ChartNamed(name.Text()); named && chartKey.MatchString(f.Key) {
			return []Declaration{declaration(tree, f.Value, name)}
		}
	}
	children := slices.Clone(tree.Items())
	for _, f := range tree.Fields() {
		children = append(children, f.Value)
	}
	var found []Declaration
	for _, child := range children {
		found = append(found, Declarations(child)...)
	}
	return found
}

func declaration(tree, chart, name *values.Value) Declaration {
	version := cmp.Or(chart.Get("version"), tree.Get("chart_version"), tree.Get("chartVersion"), tree.Get("version"))
	r := FromArguments(values.NewMap(name.Pos(),
		values.F("chart", name), values.F("version", version),
		values.F("repository", cmp.Or(chart.Get("repo"), chart.Get("repository"), tree.Get("repo"), tree.Get("repository"))),
		values.F("namespace", cmp.Or(tree.Get("targetNamespace"), tree.Get("namespace"), tree.Get("release", "namespace"))),
	))
	r.Version.Known = r.Version.Known && r.Version.Value != ""
	var trees, sets, unseen []Layer
	for _, f := range slices.Concat(tree.Fields(), tree.Get("release").Fields(), tree.Get("helm").Fields()) {
		layer, isValues := valuesIn(f.Value)
		switch {
		case valuesKey.MatchString(f.Key) && isValues:
			trees = append(trees, layer)
		case f.Key == "set" && f.Value.Kind() == values.Map:
			sets = assignments(f.Value)
		case overrideKey.MatchString(f.Key) && f.Value.IsSet():
			unseen = append(unseen, Missing(f.Pos, "it is not known how %s changes the values", f.Key))
		}
	}
	if len(trees)+len(sets) > 0 {
		beneath := Missing(name.Pos(), "the tool that installs this is not known, and may have values of its own")
		r.Layers = slices.Concat([]Layer{beneath}, trees, sets, unseen)
	}
	on, isBool := tree.Get("enabled").Bool()
	return Declaration{Release: r, Off: isBool && !on}
}

// valuesIn returns the layer of a map, or of a text with one.
func valuesIn(v *values.Value) (Layer, bool) {
	if v.Kind() == values.String {
		v, _ = v.Document()
	}
	return Layer{Tree: v}, v.Kind() == values.Map
}

// assignments reads a map whose keys are paths of --set.
func assignments(set *values.Value) []Layer {
	var layers []Layer
	for _, f := range set.Fields() {
		switch {
		case variable.MatchString(f.Key):
			layers = append(layers, Missing(f.Pos, "the key %s is not known", f.Key))
		case !f.Value.IsSet():
			continue
		case f.Value.IsScalar():
			layers = append(layers, setLayer(f.Key, f.Value.Sliceable(), false))
		default:
			layers = append(layers, SetValue(f.Key, f.Value))
		}
	}
	return layers
}
