package chart

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Reader reads the charts that nothing names, as somebody would install them by hand.
var Reader = repo.Reader{Tool: "Helm", Implicit: true, Roots: roots, Read: read, Links: links}

func roots(r *repo.Repo) []string {
	return slices.DeleteFunc(slices.Clone(r.Files()), func(path string) bool { return filepath.Base(path) != chartFile || !r.Relevant(path) })
}

// variant matches the name of a file of values for one cluster.
var variant = regexp.MustCompile(`^values[-_.].+\.ya?ml$`)

func read(d *repo.Deployment) {
	dir := filepath.Dir(d.Root)
	variants := slices.DeleteFunc(d.List(dir), func(path string) bool { return !variant.MatchString(filepath.Base(path)) })
	d.Take(variants...)
	variants = slices.DeleteFunc(variants, func(path string) bool { return repo.IsSample(filepath.Base(path)) })
	others := otherLayers(d, dir)
	if len(variants) == 0 {
		to := d
		if len(others) > 0 {
			to = d.To(dir)
		}
		Install(to, dir, &helm.Release{Layers: unseenInstall(d, dir)})
	}
	for _, path := range slices.Concat(variants, others) {
		to := d
		if len(variants) > 1 || len(others) > 0 {
			to = d.To(path)
		}
		layer, err := d.ValuesFile(diag.Pos{File: path}, path)
		if d.Mentions(path) {
			d.Fail(err)
		}
		if err != nil {
			layer = helm.Unparsed(err)
		}
		Install(to, dir, &helm.Release{Layers: []helm.Layer{layer}})
	}
}

// otherLayers returns the files below a chart, whatever their names, with values for a subchart that is or has one of NVIDIA's.
func otherLayers(d *repo.Deployment, dir string) []string {
	c := (&build{d: d}).load(dir, nil)
	if c == nil {
		return nil
	}
	isLayer := func(path string) bool {
		documents, _ := d.Documents(path)
		return len(documents) == 1 && documents[0].Get("kind") == nil && slices.ContainsFunc(c.dependencies, func(dep dependency) bool {
			_, named := helm.ChartNamed(dep.name)
			return (named || dep.local != nil && d.Relevant(dep.local.dir)) && documents[0].Get(dep.under...).Kind() == values.Map
		})
	}
	var found []string
	for queue := d.List(dir); len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		name := filepath.Base(path)
		isOwn := filepath.Dir(path) == dir && (name == valuesFile || name == "templates" || name == "charts" || variant.MatchString(name))
		switch {
		case isOwn || strings.HasPrefix(name, ".") || Is(d.Repo, path):
			continue
		case d.IsDir(path):
			queue = append(queue, d.List(path)...)
		case (filepath.Ext(name) == ".yaml" || filepath.Ext(name) == ".yml") && isLayer(path):
			found = append(found, path)
		}
	}
	return found
}

// unseenInstall returns the layer that an install would lay over a copy of NVIDIA's chart.
func unseenInstall(d *repo.Deployment, dir string) []helm.Layer {
	b := &build{d: d}
	c := b.load(dir, nil)
	if c == nil || c.copyOf == "" || !d.Covers(dir) {
		return nil
	}
	return []helm.Layer{helm.Missing(c.meta.Locate("name"), "these are the chart's own defaults, which an install lays its values over")}
}

var localRepository = regexp.MustCompile(`file://([^\s"',}]+)`)

// links leads from a Chart.yaml to its directory and its local subcharts. What a chart of Applications
// deploys shows only once it is rendered, so that leads to the whole repository.
func links(r *repo.Repo, path string) repo.Links {
	if filepath.Base(path) != chartFile {
		return repo.Links{}
	}
	dir := filepath.Dir(path)
	found := repo.Links{Paths: []string{dir}}
	text, _ := r.Text(path) // Whatever installs the chart reports why it cannot be read.
	for _, m := range localRepository.FindAllSubmatch(text, -1) {
		found.Paths = append(found.Paths, filepath.Join(dir, filepath.FromSlash(string(m[1]))))
	}
	deploysOthers := bytes.Contains(text, []byte(AppsChart)) || slices.ContainsFunc(r.Below(filepath.Join(dir, "templates")), func(template string) bool {
		text, _ := r.Text(template)
		has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
		return (has("argoproj.io") || has("fluxcd.io") || has("HelmChart")) && deploys.Match(text)
	})
	if deploysOthers {
		found.Paths = append(found.Paths, r.Tops(path)...)
	}
	return found
}
