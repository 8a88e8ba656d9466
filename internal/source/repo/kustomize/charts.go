package kustomize

import (
	"cmp"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A chartEntry is an entry of helmCharts, with the patches that act on its output.
type chartEntry struct {
	entry *values.Value
	// dir is that of the kustomization, and home the one in which Kustomize looks for the chart.
	dir, home, namespace string
	isRelevant           bool

	patches []helm.Patch
	// readable are those patches that can be applied to the objects of a chart in the repository.
	readable []patch
}

func (c *cursor) chart(entry, globals *values.Value) {
	e := &chartEntry{entry: entry, dir: c.dir, home: chartDir(c.dir, globals, entry), namespace: cmp.Or(entry.Get("namespace").Text(), c.namespace)}
	_, named := helm.ChartNamed(entry.Get("name").Text())
	e.isRelevant = named || c.repo.Relevant(e.home)
	c.scope.charts = append(c.scope.charts, e)
}

func chartDir(dir string, globals, entry *values.Value) string {
	name := entry.Get("name").Text()
	home := filepath.Join(dir, cmp.Or(globals.Get("chartHome").Text(), types.HelmDefaultHome))
	if version := entry.Get("version").Text(); version != "" && entry.Get("repo").IsSet() {
		home = filepath.Join(home, name+"-"+version)
	}
	return filepath.Join(home, name)
}

// withNewKeys turns an entry of helmChartInflationGenerator into one of helmCharts.
func withNewKeys(old *values.Value) *values.Value {
	entry := pick(old, "releaseName", "valuesMerge")
	for _, key := range [][2]string{{"chartName", "name"}, {"chartVersion", "version"}, {"chartRepoUrl", "repo"}, {"values", "valuesFile"}, {"valuesLocal", "valuesInline"}} {
		entry = entry.With(key[1:], old.Get(key[0]))
	}
	return entry
}

// install records the entry's releases of NVIDIA's charts, and returns the objects of a chart in the repository.
func (e *chartEntry) install(d *repo.Deployment) []*values.Value {
	name := e.entry.Get("name").Text()
	r := &helm.Release{Object: "the kustomization's chart " + name, Patches: e.patches}
	r.Chart, _ = helm.ChartNamed(name)
	r.Pos = e.entry.Locate("name")
	r.Repository = helm.TextFact(e.entry, "repo")
	r.Install = site.Install{Release: e.entry.Get("releaseName").Text(), Namespace: e.namespace, Version: helm.TextFact(e.entry, "version")}
	r.Layers = e.layers(d)
	//LOCAL
	d.Install(helm.Recognise(r, r.Chart == "")...)
	return nil
}

// layers follows api/internal/builtins/HelmChartInflationGenerator.go.
func (e *chartEntry) layers(d *repo.Deployment) []helm.Layer {
	file := e.valuesFile(d, e.entry.Get("valuesFile"))
	inline := helm.Inline(e.entry.Get("valuesInline"))
	layers := []helm.Layer{file, inline}
	switch how := e.entry.Get("valuesMerge"); how.Text() {
	case "", "override":
	case "merge":
		slices.Reverse(layers)
		if e.entry.Get("valuesFile") == nil && inline.Tree != nil {
			layers[1] = e.defaultsOver(d, how)
		}
	case "replace":
		if len(inline.Tree.Fields()) > 0 {
			layers = layers[1:]
		}
	default:
		if e.isRelevant && !how.IsPlaceholder() {
			d.Refuse(how.Pos(), "Kustomize cannot build this: valuesMerge must be merge, override or replace")
		}
	}
	for _, name := range e.entry.Get("additionalValuesFiles").Items() {
		layers = append(layers, e.valuesFile(d, name))
	}
	return layers
}

// defaultsOver returns the chart's own values.yaml, which stands in for valuesFile and so wins under merge.
func (e *chartEntry) defaultsOver(d *repo.Deployment, how *values.Value) helm.Layer {
	if path := filepath.Join(e.home, "values.yaml"); d.IsFile(path) {
		layer, _ := d.ValuesFile(how.Pos(), path) // Reading the chart reports the error.
		return layer
	}
	return helm.Missing(how.Pos(), "without a valuesFile, merge lets the chart's defaults override valuesInline")
}

func (e *chartEntry) valuesFile(d *repo.Deployment, name *values.Value) helm.Layer {
	if name.Text() == "" {
		return helm.Layer{}
	}
	if remote.MatchString(name.Text()) {
		return helm.Missing(name.Pos(), "the values file %s is remote", secret.Mask(name.Text()))
	}
	layer, err := d.ValuesFile(name.Pos(), filepath.Join(e.dir, name.Text()))
	if e.isRelevant {
		d.Fail(err)
	}
	return layer
}
