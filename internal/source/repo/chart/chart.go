// Package chart installs a Helm chart that is in the repository: an umbrella chart, a copy of one of NVIDIA's charts, or
// a chart whose templates make objects that matter, such as Applications.
package chart

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	chartFile  = "Chart.yaml"
	valuesFile = "values.yaml"
	// maxCharts limits a chart with all its local subcharts.
	maxCharts = 100
)

// Is reports whether a directory is a chart.
func Is(r *repo.Repo, dir string) bool { return r.IsFile(filepath.Join(dir, chartFile)) }

// Install installs the chart in dir as the release r, whose Layers go over the chart's own values. r.Missing, if
// set, says why the chart that is deployed may differ from this one, and is laid over the values of NVIDIA's charts.
func Install(d *repo.Deployment, dir string, r *helm.Release) { d.Apply(Build(d, dir, r)...) }

// Build is like Install, but returns the objects that the templates make instead of applying them.
func Build(d *repo.Deployment, dir string, r *helm.Release) []*values.Value {
	b := &build{d: d, release: r}
	if !Is(d.Repo, dir) {
		b.installUnseen(dir)
		return nil
	}
	top := b.load(dir, nil)
	if top == nil {
		return nil
	}
	b.layers = slices.Concat(top.defaults(), r.Layers)
	b.merged = (&helm.Release{Layers: b.layers}).Merge()
	b.install(top)
	return repo.WithDefaultNamespace(append(b.objects, b.render()...), r.Namespace)
}

// A build is one install of a chart.
type build struct {
	d       *repo.Deployment
	release *helm.Release
	loaded  int
	// layers are all the layers of the top chart, with the defaults of its subcharts.
	layers []helm.Layer
	merged helm.Merged
	// enabled are the charts whose templates run, parents first.
	enabled []*local
	objects []*values.Value
}

// A local is a chart whose files were given.
type local struct {
	dir  string
	meta *values.Value
	// under is the path to its values in the top chart's.
	under        []string
	values       helm.Layer
	dependencies []dependency
	// copyOf is set if it is a copy of one of NVIDIA's charts.
	copyOf site.Chart
}

// load reads a chart and its local subcharts. It returns nil for one that cannot be read.
func (b *build) load(dir string, under []string) *local {
	path := filepath.Join(dir, chartFile)
	b.d.Take(path)
	b.loaded++
	if b.loaded > maxCharts {
		b.d.Fail(diag.Errorf(diag.Pos{File: path}, "the chart and its subcharts contain each other, or are over the limit of %d charts", maxCharts))
		return nil
	}
	c := &local{dir: dir, under: under, meta: b.document(path)}
	if c.meta == nil {
		return nil
	}
	if path := filepath.Join(dir, valuesFile); b.d.IsFile(path) || !b.d.Covers(path) {
		var err error
		c.values, err = b.d.ValuesFile(c.meta.Pos(), path)
		if err != nil {
			b.failIfRelevant(dir, err)
			return nil
		}
	}
	c.dependencies = b.dependencies(c)
	if chart, isCopy := b.copied(c); isCopy {
		c.copyOf = chart
		c.dependencies = nil // They are NVIDIA's, and their defaults are no settings of the user's.
	}
	return c
}

// document takes in a file, and returns its first document, or nil.
func (b *build) document(path string) *values.Value {
	if !b.d.IsFile(path) {
		return nil
	}
	b.d.Take(path)
	documents, err := b.d.Documents(path)
	if len(documents) == 0 {
		b.failIfRelevant(filepath.Dir(path), err)
		return nil
	}
	return documents[0]
}

func (b *build) failIfRelevant(dir string, err error) {
	if slices.ContainsFunc(b.d.Below(dir), b.d.Mentions) {
		b.d.Fail(err)
	}
}

// defaults returns the values of a chart and of its subcharts, as layers of the top chart.
func (c *local) defaults() []helm.Layer {
	var layers []helm.Layer
	for _, dep := range c.dependencies {
		if dep.local != nil {
			layers = append(layers, dep.local.defaults()...)
		}
	}
	own := c.values
	if own.Tree != nil {
		own.Tree = values.Nest(c.under, own.Tree)
	}
	return append(layers, own)
}

func (b *build) install(c *local) {
	if c.copyOf != "" {
		r := b.releaseAt(c.under)
		r.Chart = c.copyOf
		r.Version = copiedVersion(c.meta)
		r.Pos = r.Pos.Or(c.meta.Locate("name"))
		b.d.Take(b.d.Below(c.dir)...)
		b.d.Install(r)
		return
	}
	b.enabled = append(b.enabled, c)
	for _, dep := range c.dependencies {
		b.installDependency(c, dep)
	}
}

// releaseAt returns the release that gets the values at a path.
func (b *build) releaseAt(under []string) *helm.Release {
	r := *b.release
	r.Layers = slices.Clone(b.layers)
	for _, why := range r.Missing {
		r.Layers = append(r.Layers, helm.Layer{Missing: why})
	}
	r.Missing = nil
	r.Under = under
	return &r
}

// installUnseen installs a chart whose Chart.yaml was not given, as far as its name and its values tell.
func (b *build) installUnseen(dir string) {
	own, err := b.d.ValuesFile(b.release.Pos, filepath.Join(dir, valuesFile))
	b.layers = slices.Concat([]helm.Layer{own}, b.release.Layers)
	r := b.releaseAt(nil)
	r.Chart, _ = helm.ChartNamed(filepath.ToSlash(dir))
	if r.Chart != "" {
		b.d.Fail(err)
	}
	b.d.Install(helm.Recognise(r, false)...)
}

// ownTemplates are templates, less their extension, that each of NVIDIA's charts has had in all or most of its releases.
var ownTemplates = []struct {
	chart site.Chart
	names []string
}{
	{site.OperatorChart, []string{"operator", "clusterpolicy"}},
	{site.DRAChart, []string{"kubeletplugin", "deviceclass-gpu"}},
	{site.PluginChart, []string{"daemonset-device-plugin", "validation"}},
	{site.PluginChart, []string{"daemonset", "gfd", "validation"}},
}

// copied reports whether a chart is a copy of one of NVIDIA's. The name alone does not
// tell, since a chart that wraps one, or that makes a ClusterPolicy, often has the same.
func (b *build) copied(c *local) (site.Chart, bool) {
	var names []string
	for _, path := range b.d.List(filepath.Join(c.dir, "templates")) {
		names = append(names, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	}
	for _, dep := range c.dependencies {
		if _, wraps := helm.ChartNamed(dep.name); wraps {
			return "", false
		}
	}
	if len(names) == 0 {
		onlyNFD := !slices.ContainsFunc(c.dependencies, func(dep dependency) bool { return !strings.HasSuffix(dep.name, "-feature-discovery") })
		chart, named := helm.ChartNamed(c.meta.Get("name").Text())
		return chart, named && onlyNFD
	}
	for _, own := range ownTemplates {
		if !slices.ContainsFunc(own.names, func(name string) bool { return !slices.Contains(names, name) }) {
			return own.chart, true
		}
	}
	return "", false
}

// copiedVersion returns the version of a copy. Its images are those of appVersion, and
// its owner may have given the chart another. In NVIDIA's source both are placeholders.
func copiedVersion(meta *values.Value) site.Fact[string] {
	chart := helm.TextFact(meta, "version")
	app := helm.TextFact(meta, "appVersion")
	isRelease := func(version string) bool { return isExact(version) && !strings.Contains(version, "-dev") }
	same := strings.TrimPrefix(site.UpstreamVersion(chart.Value), "v") == strings.TrimPrefix(app.Value, "v")
	if isRelease(app.Value) && !same {
		return app
	}
	chart.Known = isRelease(chart.Value)
	return chart
}

func (c *local) name() string {
	if len(c.under) > 0 {
		return c.under[len(c.under)-1]
	}
	return cmp.Or(c.meta.Get("name").Text(), filepath.Base(c.dir))
}
