package kustomize

import (
	"cmp"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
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
	steps   []func(*cursor)
}

func (c *cursor) chart(entry, globals *values.Value) {
	e := &chartEntry{entry: entry, dir: c.dir, home: chartDir(c.dir, globals, entry), namespace: cmp.Or(entry.Get("namespace").Text(), c.namespace)}
	_, named := helm.ChartNamed(entry.Get("name").Text())
	e.isRelevant = named || c.repo.Relevant(e.home)
	c.charts = append(c.charts, e)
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
	if !e.isRelevant && !e.hasRelevantValues(d.Repo) {
		return nil
	}
	name := e.entry.Get("name").Text()
	r := &helm.Release{Object: "the kustomization's chart " + name, Patches: e.patches}
	r.Chart, _ = helm.ChartNamed(name)
	r.Pos = e.entry.Locate("name")
	r.Repository = helm.TextFact(e.entry, "repo")
	r.Install = site.Install{Release: e.entry.Get("releaseName").Text(), Namespace: e.namespace, Version: helm.TextFact(e.entry, "version")}
	r.Layers = e.layers(d)
	if chart.Is(d.Repo, e.home) {
		return e.patched(d, chart.Build(d, e.home, r))
	}
	if !e.entry.Get("repo").IsSet() && r.Chart != "" {
		r.Layers = slices.Insert(r.Layers, 0, helm.Missing(r.Pos, "the chart %s was not given", e.home))
	}
	d.Install(helm.Recognise(r, r.Chart == "")...)
	return nil
}

func (e *chartEntry) hasRelevantValues(r *repo.Repo) bool {
	files := append(slices.Clone(e.entry.Get("additionalValuesFiles").Items()), e.entry.Get("valuesFile"))
	isRelevant := func(name *values.Value) bool { return name != nil && r.Relevant(filepath.Join(e.dir, name.Text())) }
	return repo.IsAboutNVIDIA(e.entry) || slices.ContainsFunc(files, isRelevant)
}

// patched returns the objects of a chart in the repository as the patches leave them.
func (e *chartEntry) patched(d *repo.Deployment, objects []*values.Value) []*values.Value {
	if len(objects) == 0 || len(e.steps) == 0 {
		return objects
	}
	p := &plan{repo: d.Repo, includes: map[string]int{}}
	c := &cursor{plan: p, scope: &scope{}, dir: e.dir, relevant: true, layer: &layer{}}
	for _, object := range objects {
		c.object(object)
	}
	for _, later := range e.steps {
		later(c)
	}
	p.execute(c.layer, e.entry.Pos())
	return p.record(d)
}

// overCharts notes a change of what the gathered charts render. again plans it for the objects of a chart in the repository.
func (s *scope) overCharts(p helm.Patch, again func(*cursor)) {
	for _, e := range s.charts {
		e.patches = append(e.patches, p)
		e.steps = append(e.steps, func(c *cursor) {
			if c.reaches(repo.Ref{Kind: p.Kind, Name: p.Name}, false) {
				again(c)
			}
		})
	}
}

// layers follows api/internal/builtins/HelmChartInflationGenerator.go.
func (e *chartEntry) layers(d *repo.Deployment) []helm.Layer {
	file := e.valuesFile(d, e.entry.Get("valuesFile"))
	inline := helm.Inline(e.entry.Get("valuesInline"))
	layers := []helm.Layer{file, inline}
	hasInline := len(inline.Tree.Fields()) > 0
	switch how := e.entry.Get("valuesMerge"); how.Text() {
	case "", "override":
		if hasInline {
			file.Tree = asKustomizeReads(file.Tree)
			layers = mergedByKustomize(file, inline)
		}
	case "merge":
		if hasInline && e.entry.Get("valuesFile") == nil {
			file = e.defaultsOver(d, how)
		}
		if hasInline {
			file.Tree = asKustomizeReads(file.Tree)
			layers = mergedByKustomize(inline, file)
		}
	case "replace":
		if hasInline {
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

// mergedByKustomize returns two layers less the nulls of the stronger. Kustomize spends those on the weaker, so they remove no default of the chart.
func mergedByKustomize(weaker, stronger helm.Layer) []helm.Layer {
	weaker.Tree = withoutNulled(weaker.Tree, stronger.Tree)
	stronger.Tree = stronger.Tree.WithoutNulls()
	return []helm.Layer{weaker, stronger}
}

func withoutNulled(tree, over *values.Value) *values.Value {
	for _, f := range over.Fields() {
		if under := tree.Get(f.Key); under != nil && f.Value.IsSet() {
			tree = tree.With([]string{f.Key}, withoutNulled(under, f.Value))
		} else {
			tree = tree.Without(f.Key)
		}
	}
	return tree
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
