package manifest

import (
	"cmp"
	"path"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const kindHelmRepository = "HelmRepository"

// A chartSource is the OCIRepository, HelmChart or HelmRepository that a HelmRelease names.
type chartSource struct {
	ref, chart   string
	version, url site.Fact[string]
}

func (o *objects) addChartSource(doc *values.Value) {
	spec := doc.Get("spec")
	s := chartSource{
		ref: doc.Get("kind").Text() + " " + nameOf(doc), chart: spec.Get("chart").Text(),
		version: textFact(spec, "version"), url: textFact(spec, "url"),
	}
	if url := spec.Get("url").Text(); url != "" {
		s.chart = url
		s.version = textFact(spec, "ref", "tag")
		if spec.Get("ref", "digest") != nil {
			s.version = site.Fact[string]{}
		} else if spec.Get("ref", "semver") != nil {
			s.version = textFact(spec, "ref", "semver")
		}
	}
	o.sources = append(o.sources, s)
}

func (o *objects) addHelmRelease(doc *values.Value) {
	spec := doc.Get("spec")
	namespace := doc.Get("metadata", "namespace").Text()
	r := release{
		Release: site.Release{Pos: doc.Locate("metadata", "name"), Install: site.Install{
			Release:   cmp.Or(spec.Get("releaseName").Text(), strings.TrimPrefix(spec.Get("targetNamespace").Text()+"-"+nameOf(doc), "-")),
			Namespace: cmp.Or(spec.Get("targetNamespace").Text(), namespace), Controller: site.Flux,
		}},
		layers: fluxLayers(spec), object: "HelmRelease " + nameOf(doc), home: namespace, failure: fluxFailure(doc),
		destination: cmp.Or(spec.At("kubeConfig.secretRef.name").Text(), spec.At("kubeConfig.configMapRef.name").Text()),
	}
	r.dropsGPUResource = onlyDropsGPUResource(spec.Get("postRenderers"))
	if !r.dropsGPUResource && spec.Get("postRenderers").IsSet() {
		r.incomplete = diag.Notef(spec.Locate("postRenderers"), "a post-renderer changes what the chart makes")
	}
	name := spec.At("chart.spec.chart").Text()
	switch ref := spec.Get("chartRef"); {
	case name != "":
		if _, named := chartNamed(name); named {
			r.Version = textFact(spec, "chart", "spec", "version")
			r.Repository = site.Fact[string]{Path: "chart.spec.sourceRef", Pos: spec.Locate("chart", "spec", "sourceRef")}
			if spec.At("chart.spec.sourceRef.kind").Text() == kindHelmRepository {
				r.source = kindHelmRepository + " " + spec.At("chart.spec.sourceRef.name").Text()
			}
		} else {
			r.foreign = !strings.Contains(name, "/") && !strings.Contains(name, "${")
		}
	case ref != nil:
		name = ref.Get("name").Text()
		r.source = ref.Get("kind").Text() + " " + ref.Get("name").Text()
		r.Repository = site.Fact[string]{Path: "chartRef", Pos: ref.Pos()}
		if _, named := chartNamed(name); !named {
			name = nameOf(doc)
		}
	default:
		name = nameOf(doc)
		r.patch = true
	}
	if suspended, stated := spec.Get("suspend").Bool(); stated || !r.patch && !spec.Get("suspend").IsSet() {
		r.AutoSync = site.Given(!suspended, "suspend", spec.Locate("suspend"))
	}
	chart, _ := chartNamed(path.Base(name))
	o.addRelease(r, chart)
}

// fluxLayers returns the values in Flux's order: valuesFrom, then values, then
// the entries of valuesFrom that have a target path.
func fluxLayers(spec *values.Value) []layer {
	var layers, targeted []layer
	for _, file := range spec.At("chart.spec.valuesFiles").Items() {
		layers = append(layers, fileLayer(file.Text(), file.Pos()))
	}
	for _, from := range spec.Get("valuesFrom").Items() {
		kind := from.Get("kind").Text()
		name := from.Get("name").Text()
		l := layer{key: cmp.Or(from.Get("valuesKey").Text(), "values.yaml"), target: from.Get("targetPath").Text()}
		l.missing = diag.Notef(from.Pos(), "%s %s was not given", kind, name)
		if kind == site.KindConfigMap {
			l.configMap = name
		}
		if l.target == "" {
			layers = append(layers, l)
			continue
		}
		l.set = &assignment{pos: from.Pos(), path: l.target, text: secret.Removed}
		if kind == "Secret" {
			l.set.text = values.SecretScheme + name + "/" + l.key
		}
		targeted = append(targeted, l)
	}
	return append(append(layers, inlineLayer(spec.Get("values"))...), targeted...)
}

// addDistributionChart adds a HelmChart of K3s or RKE2.
func (o *objects) addDistributionChart(doc *values.Value) error {
	spec := doc.Get("spec")
	chart, named := chartNamed(path.Base(spec.Get("chart").Text()))
	if !named {
		return nil
	}
	r := release{
		Release: site.Release{Pos: spec.Locate("chart"), Repository: textFact(spec, "repo"), Install: site.Install{
			Release: nameOf(doc), Namespace: spec.Get("targetNamespace").Text(), Version: textFact(spec, "version"),
		}},
		object: "HelmChart " + nameOf(doc),
	}
	var err error
	r.layers, err = textLayer(spec.Get("valuesContent"))
	if err != nil {
		return err
	}
	for _, f := range spec.Get("set").Fields() {
		r.layers = append(r.layers, layer{set: &assignment{pos: f.Pos, path: f.Key, text: f.Value.Text()}})
	}
	o.addRelease(r, chart)
	return nil
}
