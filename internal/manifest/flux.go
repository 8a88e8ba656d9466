package manifest

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// A chartSource is the OCIRepository or HelmChart that a HelmRelease's chartRef names.
type chartSource struct {
	ref, chart string
	version    site.Fact[string]
}

func (o *objects) addChartSource(doc *values.Value) {
	spec := doc.Get("spec")
	s := chartSource{ref: doc.Get("kind").Text() + " " + nameOf(doc), chart: spec.Get("chart").Text(), version: versionFact(spec, "version")}
	if url := spec.Get("url").Text(); url != "" {
		s.chart, s.version = url, versionFact(spec, "ref", "tag")
		if spec.Get("ref", "digest") != nil {
			s.version = site.Fact[string]{}
		} else if spec.Get("ref", "semver") != nil {
			s.version = versionFact(spec, "ref", "semver")
		}
	}
	o.sources = append(o.sources, s)
}

func (o *objects) addHelmRelease(doc *values.Value) {
	spec, namespace := doc.Get("spec"), doc.Get("metadata", "namespace").Text()
	r := release{
		Release: site.Release{Pos: doc.Locate("metadata", "name"), Install: site.Install{
			Release:   cmp.Or(spec.Get("releaseName").Text(), strings.TrimPrefix(spec.Get("targetNamespace").Text()+"-"+nameOf(doc), "-")),
			Namespace: cmp.Or(spec.Get("targetNamespace").Text(), namespace), Controller: site.Flux,
		}},
		layers: fluxLayers(spec), object: "HelmRelease " + nameOf(doc),
	}
	name := spec.At("chart.spec.chart").Text()
	switch ref := spec.Get("chartRef"); {
	case name != "":
		if _, named := chartNamed(name); named {
			r.Version = versionFact(spec, "chart", "spec", "version")
		}
	case ref != nil:
		name, r.source = ref.Get("name").Text(), ref.Get("kind").Text()+" "+ref.Get("name").Text()
		if _, named := chartNamed(name); !named {
			name = nameOf(doc)
		}
	default:
		name, r.patch = nameOf(doc), true
	}
	chart, _ := chartNamed(path.Base(name))
	o.addCarrier(r, chart)
}

// fluxLayers returns the values in Flux's order: valuesFrom, then values, then
// the entries of valuesFrom that have a target path.
func fluxLayers(spec *values.Value) []layer {
	var layers, targeted []layer
	for _, file := range spec.At("chart.spec.valuesFiles").Items() {
		layers = append(layers, fileLayer(file.Text(), file.Pos()))
	}
	for _, from := range spec.Get("valuesFrom").Items() {
		kind, name := from.Get("kind").Text(), from.Get("name").Text()
		l := layer{key: cmp.Or(from.Get("valuesKey").Text(), "values.yaml"), target: from.Get("targetPath").Text()}
		l.missing = diag.Notef(from.Pos(), "%s %s was not given", kind, name)
		if kind == site.KindConfigMap {
			l.configMap = name
		}
		if l.target == "" {
			layers = append(layers, l)
			continue
		}
		l.set = &assignment{pos: from.Pos(), path: l.target, text: "${" + name + "}"}
		targeted = append(targeted, l)
	}
	return append(append(layers, inlineLayer(spec.Get("values"))...), targeted...)
}

// A generator is a ConfigMap that Kustomize makes from files.
type generator struct {
	name, namespace string
	pos             diag.Pos
	// files maps each key to a path, which begins as the kustomization's own does.
	files [][2]string
}

func (o *objects) addKustomization(doc *values.Value) {
	for _, entry := range doc.Get("configMapGenerator").Items() {
		g := generator{name: entry.Get("name").Text(), namespace: cmp.Or(doc.Get("namespace").Text(), entry.Get("namespace").Text()), pos: entry.Pos()}
		for _, file := range entry.Get("files").Items() {
			key, name, keyed := strings.Cut(file.Text(), "=")
			if !keyed {
				key, name = path.Base(key), key
			}
			g.files = append(g.files, [2]string{key, filepath.Join(filepath.Dir(doc.Pos().File), name)})
		}
		o.generators = append(o.generators, g)
	}
}
