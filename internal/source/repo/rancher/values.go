package rancher

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// labelPrefix begins a value that Fleet replaces with a label of the cluster.
const labelPrefix = "global.fleet.clusterLabels."

func (in install) layers() []helm.Layer {
	var layers []helm.Layer
	for i, o := range in.applied {
		layers = append(layers, helm.Inline(o.At("helm.values")))
		// Fleet reads the bundle's own files only beside a chart or a repo.
		if i == 0 && o.At("helm.chart").Text()+o.At("helm.repo").Text() == "" {
			continue
		}
		for _, name := range o.At("helm.valuesFiles").Items() {
			layer, err := in.d.ValuesFile(name.Pos(), in.path(name))
			if _, named := helm.ChartNamed(in.option("helm.chart").Text()); named || in.d.Mentions(in.path(name)) {
				in.d.Fail(err)
			}
			if err != nil {
				layer = helm.Unparsed(err)
			}
			layers = append(layers, layer)
		}
	}
	usesTemplates := !slices.ContainsFunc(in.applied, func(o *values.Value) bool { return isTrue(o.At("helm.disablePreProcess")) })
	for i := range layers {
		layers[i].Tree = in.filledIn(layers[i].Tree, usesTemplates)
	}
	for _, o := range in.applied {
		if usesTemplates {
			layers = in.withTemplateValues(layers, o.At("helm.templateValues"))
		}
	}
	for _, o := range in.applied {
		for _, entry := range o.At("helm.valuesFrom").Items() {
			layers = append(layers, in.from("ConfigMap", entry.Get("configMapKeyRef")), in.from("Secret", entry.Get("secretKeyRef")))
		}
	}
	return layers
}

func (in install) templateData() *values.Value {
	pos := in.pos()
	return values.NewMap(pos,
		values.F("ClusterName", helm.Unknown(pos, "the name of the cluster")),
		values.F("ClusterNamespace", helm.Unknown(pos, "the namespace of the cluster")),
		values.F("ClusterLabels", gotemplate.Open(in.cluster.knownLabels(), "a label of the cluster")),
		values.F("ClusterAnnotations", helm.Unknown(pos, "an annotation of the cluster")),
		values.F("ClusterValues", helm.Unknown(pos, "a value of the cluster")),
	)
}

// expand runs a string as a template. One that fails is unknown, since it may be one end of an action that spans several.
func (in install) expand(text *values.Value) *values.Value {
	result, err := in.engine.String(gotemplate.Inline(text), in.templateData())
	if gotemplate.IsLimit(err) {
		in.d.Fail(err)
	}
	if err != nil {
		return helm.Unknown(text.Pos(), "a template that fails")
	}
	return result
}

// filledIn returns values with the cluster's labels and the results of their templates. Fleet
// runs these on the values as YAML, so what a template writes on one line may be a number.
func (in install) filledIn(tree *values.Value, usesTemplates bool) *values.Value {
	filled, _ := gotemplate.MapStrings(tree, func(text *values.Value) (*values.Value, error) {
		if label, found := strings.CutPrefix(text.Text(), labelPrefix); found {
			return cmp.Or(in.cluster.knownLabels().Get(label), helm.Unknown(text.Pos(), "a label of the cluster")), nil
		}
		if !usesTemplates || !strings.Contains(text.Text(), "${") {
			return text, nil
		}
		result := in.expand(text)
		isQuoted := strings.Contains(text.Text(), "\n") || strings.Contains(text.Text(), ": ") || strings.Contains(text.Text(), " #")
		if isQuoted || result.IsPlaceholder() {
			return result, nil
		}
		return parsed(result), nil
	})
	return filled
}

// parsed returns what a template's result means as YAML.
func parsed(text *values.Value) *values.Value {
	if strings.HasPrefix(strings.TrimSpace(text.Text()), "${") {
		return text
	}
	v, err := text.Document()
	if err != nil {
		return helm.Unknown(text.Pos(), "a template that fails")
	}
	return cmp.Or(v, values.NewNull(text.Pos()))
}

// withTemplateValues returns layers in which each of the templates replaces a top-level key whole.
func (in install) withTemplateValues(layers []helm.Layer, templates *values.Value) []helm.Layer {
	if templates == nil {
		return layers
	}
	var fields []values.Field
	for _, f := range templates.Fields() {
		for i := range layers {
			layers[i].Tree = layers[i].Tree.Without(f.Key)
		}
		f.Value = parsed(in.expand(f.Value))
		fields = append(fields, f)
	}
	return append(layers, helm.Inline(values.NewMap(templates.Pos(), fields...)))
}

// from returns the layer of a reference to a ConfigMap or a Secret on the cluster.
func (in install) from(kind string, reference *values.Value) helm.Layer {
	if reference == nil {
		return helm.Layer{}
	}
	ref := repo.Ref{Kind: kind, Namespace: cmp.Or(reference.Get("namespace").Text(), in.namespace()), Name: reference.Get("name").Text()}
	text := repo.Data(in.d.Find(ref)).Get(cmp.Or(reference.Get("key").Text(), "values.yaml"))
	if text == nil {
		return helm.Missing(reference.Pos(), "%s was not given", ref)
	}
	layer, err := repo.ValuesIn(kind, text)
	in.d.Fail(err)
	return layer
}
