// Package k3s reads the HelmCharts of K3s and RKE2, in the order of their helm-controller's pkg/controllers/chart/chart.go.
package k3s

import (
	"cmp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const group = "helm.cattle.io"

// Reader reads HelmCharts, each with the HelmChartConfig of its name.
var Reader = repo.Reader{
	Tool:        "K3s",
	Controllers: []repo.Controller{{Group: group, Kind: "HelmChart", Reconcile: reconcile}},
}

func reconcile(d *repo.Deployment, object *values.Value) {
	spec := object.Get("spec")
	ref := repo.RefOf(object)
	name := spec.Get("chart").Text()
	chart, named := helm.ChartNamed(name)
	if !named {
		return
	}
	r := &helm.Release{Object: ref.String(), Home: ref.Namespace}
	r.Chart = chart
	r.Pos = spec.Locate("chart")
	r.Repository = helm.TextFact(spec, "repo")
	r.Install = site.Install{Release: ref.Name, Namespace: cmp.Or(spec.Get("targetNamespace").Text(), ref.Namespace), Version: helm.TextFact(spec, "version")}
	if version := helm.VersionIn(name); version != "" {
		r.Version = site.Given(version, "chart", r.Pos)
	}
	config := d.Find(repo.Ref{Group: group, Kind: "HelmChartConfig", Namespace: ref.Namespace, Name: ref.Name})
	for _, spec := range []*values.Value{spec, config.Get("spec")} {
		content, err := helm.FromText(spec.Get("valuesContent"))
		d.Fail(err)
		r.Layers = append(r.Layers, content, helm.Inline(spec.Get("values")))
		for _, entry := range spec.Get("valuesSecrets").Items() {
			r.Layers = append(r.Layers, secretLayers(d, entry, ref.Namespace)...)
		}
	}
	for _, f := range spec.Get("set").Fields() {
		r.Layers = append(r.Layers, helm.Layer{Set: &helm.Assignment{Pos: f.Value.Pos(), Path: f.Key, Text: f.Value.Text(), AsString: !isTyped(f.Value)}})
	}
	d.Install(r)
}

func secretLayers(d *repo.Deployment, entry *values.Value, namespace string) []helm.Layer {
	ref := repo.Ref{Kind: "Secret", Namespace: namespace, Name: entry.Get("name").Text()}
	found := d.Find(ref)
	var layers []helm.Layer
	for _, key := range entry.Get("keys").Items() {
		text := repo.Data(found).Get(key.Text())
		if text == nil {
			layers = append(layers, helm.Missing(key.Pos(), "%s was not given", ref))
			continue
		}
		layer, err := helm.FromText(text)
		d.Fail(err)
		layers = append(layers, layer)
	}
	return layers
}

// isTyped reports whether the controller passes a value with --set, and not --set-string.
func isTyped(v *values.Value) bool {
	word := strings.ToLower(v.Text())
	return v.Kind() != values.String || word == "true" || word == "false" || word == "null"
}
