package helmfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var valuesFlag = regexp.MustCompile(`(^|\s)(--set|--values|-f\b)`)

// layers returns the layers of a release, and the first error of a file that does not parse or is past a limit.
func (r *release) layers() ([]helm.Layer, error) {
	var layers []helm.Layer
	var failure error
	for _, entry := range r.spec.Get("values").Items() {
		layer, err := r.valuesLayer(entry)
		layers = append(layers, layer)
		failure = cmp.Or(failure, err)
	}
	for _, name := range r.spec.Get("secrets").Items() {
		paths, isAbsent := r.resolve(r.state.dir, name)
		if tree := r.secret(paths); tree != nil {
			layers = append(layers, helm.Inline(tree))
		} else if !isAbsent || !r.mayLackFiles() {
			layers = append(layers, helm.Missing(name.Pos(), "the release's secrets cannot be read"))
		}
	}
	for _, key := range []string{"set", "setString"} {
		for _, entry := range itemsOf(r.spec.Get(key)) {
			layers = append(layers, r.setLayer(withoutReferences(entry), key == "setString"))
		}
	}
	for _, arg := range slices.Concat(r.state.spec.At("helmDefaults.args").Items(), r.state.spec.At("helmDefaults.syncArgs").Items()) {
		if valuesFlag.MatchString(arg.Text()) {
			layers = append(layers, helm.Missing(arg.Pos(), "helmDefaults passes values to Helm as a flag"))
		}
	}
	if r.enabled.IsPlaceholder() && slices.ContainsFunc(r.releases, r.mayExclude) {
		layers = append(layers, helm.Missing(r.enabled.Pos(), "whether this release is installed beside NVIDIA's other charts depends on %s", r.enabled.Text()))
	}
	return layers, failure
}

// lines returns the places of the release and of the keys of its values, unless it is turned off. It leaves out
// the keys of state values, which an environment is meant to override.
func (r *release) lines() map[diag.Pos]bool {
	if isFalse(r.enabled) {
		return nil
	}
	lines := map[diag.Pos]bool{r.spec.Locate("chart"): true}
	layers, _ := r.layers() // deploy reports the error.
	for _, layer := range layers {
		for _, f := range layer.Tree.Walk() {
			lines[f.Pos] = true
		}
	}
	for _, f := range r.state.visible().Walk() {
		delete(lines, f.Pos)
	}
	return lines
}

// mayExclude reports whether two releases may be alternatives, of which only one is installed.
func (r *release) mayExclude(other *release) bool {
	return other != r && other.named() != "" && r.named() != "" && !isFalse(other.enabled) && other.context() == r.context()
}

func (r *release) mayLackFiles() bool {
	return isOptional(cmp.Or(r.spec.Get("missingFileHandler"), r.state.spec.Get("missingFileHandler")))
}

func (r *release) valuesLayer(entry *values.Value) (helm.Layer, error) {
	if entry.Kind() != values.String {
		return helm.Inline(withoutReferences(entry)), nil
	}
	paths, isAbsent := r.resolve(r.state.dir, entry)
	switch {
	case isAbsent && r.mayLackFiles():
		return helm.Layer{}, nil
	case entry.IsPlaceholder():
		return helm.Missing(entry.Pos(), "which values these are depends on %s", withoutCredentials(entry.Text())), nil
	case len(paths) == 0:
		return helm.Missing(entry.Pos(), "the values file %s was not given", withoutCredentials(entry.Text())), nil
	}
	var merged *values.Value
	for _, path := range paths {
		tree, err := r.valuesFile(path, r.templateData())
		if err == nil && tree.IsSet() && tree.Kind() != values.Map && !tree.IsPlaceholder() {
			err = diag.Errorf(tree.Pos(), "values must be a map, and this is %s", tree.Kind())
		}
		if err != nil {
			layer := helm.Layer{Missing: noteOf(entry.Pos(), "the values cannot be filled in", err)}
			if !isProven(path, err) {
				err = nil
			}
			return layer, err
		}
		merged = helm.Over(merged, tree)
	}
	return helm.Inline(merged), nil
}

// escape matches what Helm's --set takes literally.
var escape = regexp.MustCompile(`\\(.)`)

// setLayer returns one entry of set or setString. helmfile escapes its commas and braces, and drops it if its value is empty.
func (r *release) setLayer(entry *values.Value, asString bool) helm.Layer {
	name := entry.Get("name")
	if entry.IsPlaceholder() || name.IsPlaceholder() {
		return helm.Missing(entry.Pos(), "which keys the release sets is not known")
	}
	assign := func(from *values.Value, text string) helm.Layer {
		return helm.Layer{Set: &helm.Assignment{Pos: from.Pos(), Path: name.Text(), Text: text, AsString: asString}}
	}
	value := entry.Get("value")
	file := entry.Get("file")
	list := entry.Get("values")
	switch {
	case strings.HasPrefix(value.Text(), "{") || strings.Contains(value.Text(), "\n"):
		return helm.SetValue(name.Text(), value)
	case value.Text() != "":
		return assign(value, escape.ReplaceAllString(value.Text(), "$1"))
	case file.Text() != "" && !asString:
		return helm.SetValue(name.Text(), r.content(file))
	case list.IsPlaceholder():
		return assign(list, list.Text())
	case len(list.Items()) > 0:
		var items []string
		for _, item := range list.Items() {
			if strings.Contains(item.Text(), ",") {
				return helm.SetValue(name.Text(), list)
			}
			items = append(items, item.Text())
		}
		return assign(list, "{"+strings.Join(items, ",")+"}")
	}
	return helm.Layer{}
}

// content returns the text of a file that the release names, which is unknown if it was not given.
func (r *release) content(name *values.Value) *values.Value {
	if paths, _ := r.resolve(r.state.dir, name); len(paths) == 1 {
		if text, err := r.d.Text(paths[0]); err == nil {
			r.d.Take(paths[0])
			return values.FileText(paths[0], text)
		}
	}
	return helm.Unknown(name.Pos(), "a file that was not given")
}

// patches returns what changes the chart's output, as a kustomization lists it. An entry without a patch may change anything.
func (r *release) patches() *values.Value {
	var patches []*values.Value
	for _, key := range []string{"strategicMergePatches", "jsonPatches"} {
		for _, entry := range itemsOf(r.spec.Get(key)) {
			if entry.Kind() == values.String {
				layer, _ := r.valuesLayer(r.expanded(entry)) // One that cannot be read may change anything.
				entry = cmp.Or(layer.Tree, entry)
			}
			switch {
			case entry.Kind() != values.Map:
				patches = append(patches, values.NewMap(entry.Pos()))
			case key == "jsonPatches":
				patches = append(patches, entry.With([]string{"patch"}, values.Embed(entry.Get("patch"))))
			default:
				patches = append(patches, values.NewMap(entry.Pos(), values.F("patch", values.Embed(entry))))
			}
		}
	}
	return values.NewList(r.spec.Pos(), patches...)
}
