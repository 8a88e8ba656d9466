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
	Tool: "K3s",
	Controllers: []repo.Controller{
		{Group: group, Kind: "HelmChart", Reconcile: reconcile},
		{Group: group, Kind: "HelmChartConfig", Leaf: true, Reconcile: reconcileConfig},
	},
}

// reconcileConfig reports the config of a HelmChart that the input lacks.
func reconcileConfig(d *repo.Deployment, object *values.Value) {
	ref := repo.RefOf(object)
	ref.Kind = "HelmChart"
	if chart, named := helm.ChartNamed(ref.Name); named && !d.Live && !d.MayHave(ref) {
		d.Unread(chart, object.Locate("metadata", "name"), "this configures %s, which was not given", ref)
	}
}

func reconcile(d *repo.Deployment, object *values.Value) {
	spec := object.Get("spec")
	ref := repo.RefOf(object)
	name := spec.Get("chart").Text()
	chart, named := helm.ChartNamed(name)
	if !named && !spec.Get("chart").IsPlaceholder() {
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
	configRef := repo.Ref{Group: group, Kind: "HelmChartConfig", Namespace: ref.Namespace, Name: ref.Name}
	config := d.Find(configRef)
	for _, spec := range []*values.Value{spec, config.Get("spec")} {
		content, err := helm.FromText(spec.Get("valuesContent"))
		d.Fail(err)
		r.Layers = append(r.Layers, content, helm.Inline(spec.Get("values")))
		for _, entry := range spec.Get("valuesSecrets").Items() {
			r.Layers = append(r.Layers, secretLayers(d, entry, ref.Namespace)...)
		}
	}
	if config == nil && d.MayHave(configRef) {
		r.Layers = append(r.Layers, helm.Missing(r.Pos, "there are several of %s; name this file with the one for its cluster", configRef))
	}
	for _, f := range spec.Get("set").Fields() {
		r.Layers = append(r.Layers, helm.Layer{Set: &helm.Assignment{Pos: f.Value.Pos(), Path: f.Key, Text: f.Value.Text(), AsString: !isTyped(f.Value)}})
	}
	d.Install(helm.Installed(r, spec.Get("chart"))...)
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
		layer, err := repo.ValuesIn(ref.Kind, text)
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
