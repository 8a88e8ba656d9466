package manifest

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// addApplication adds the sources of an Argo CD Application that install one of NVIDIA's charts.
func (o *objects) addApplication(doc *values.Value) error {
	spec := doc.Get("spec")
	sources := spec.Get("sources").Items()
	if len(sources) == 0 {
		sources = []*values.Value{spec.Get("source")}
	}
	for _, source := range sources {
		o.noteUnsetRepository(nameOf(doc), source)
		helm := source.Get("helm")
		layers, err := argoLayers(source)
		r := release{
			Release: site.Release{Pos: source.Pos(), AutoSync: argoAutoSync(spec), Install: site.Install{
				Release:   cmp.Or(helm.Get("releaseName").Text(), nameOf(doc)),
				Namespace: spec.At("destination.namespace").Text(), Controller: site.ArgoCD,
			}},
			layers: layers, object: "Application " + nameOf(doc), destination: argoDestination(spec.Get("destination")), failure: argoFailure(doc),
		}
		name := source.Get("chart").Text()
		if url := source.Get("repoURL").Text(); name == "" && strings.HasPrefix(url, "oci://") {
			name = url
		}
		chart, named := chartNamed(path.Base(name))
		if named {
			r.Pos = source.Locate("chart")
			r.Version = textFact(source, "targetRevision")
			r.Repository = textFact(source, "repoURL")
		} else if dir := source.Get("path").Text(); helm != nil && dir != "" {
			// A chart in Git has its own values.yaml, which is the weakest layer.
			r.layers = slices.Insert(r.layers, 0, fileLayer(path.Join(dir, "values.yaml"), source.Locate("path")))
			chart, named = chartNamed(path.Base(dir))
		}
		if err != nil && named {
			return err
		}
		o.addRelease(r, chart)
	}
	return nil
}

func (o *objects) noteUnsetRepository(application string, source *values.Value) {
	settings := map[string]string{
		site.UnsetGitRepository:   "gpu.argocd.repository",
		site.UnsetChartRepository: "the component's derived.repository",
	}
	url := source.Get("repoURL")
	if setting, unset := settings[url.Text()]; unset {
		note := diag.Notef(url.Pos(), "Application %s cannot sync from %s, which is a placeholder for %s", application, url.Text(), setting)
		o.unsetRepositories = append(o.unsetRepositories, note)
	}
}

// addRelease adds the release of an Application, a HelmRelease or a similar object. If its chart or version is
// unknown, Link resolves it later: it may be an umbrella chart, which shows only once all its values are found.
func (o *objects) addRelease(r release, chart site.Chart) {
	r.Chart = chart
	if chart != "" && r.Version.Path != "" {
		o.releases = append(o.releases, &r)
	} else if len(r.layers) > 0 || chart != "" || r.source != "" {
		o.unresolved = append(o.unresolved, &r)
	}
}

func textFact(v *values.Value, keys ...string) site.Fact[string] {
	text := v.Get(keys...)
	return site.Fact[string]{Value: text.Text(), Known: !text.IsPlaceholder(), Path: strings.Join(keys, "."), Pos: v.Locate(keys...)}
}

// argoLayers returns the values in Argo CD's order: files, then valuesObject or
// else values, then parameters.
func argoLayers(source *values.Value) ([]layer, error) {
	helm := source.Get("helm")
	var layers []layer
	for _, file := range helm.Get("valueFiles").Items() {
		name := file.Text()
		fromRoot := source.Get("path") != nil
		if strings.HasPrefix(name, "$") && !strings.HasPrefix(name, "${") {
			_, name, fromRoot = strings.Cut(name, "/") // $ref is the root of another source.
		} else if !strings.HasPrefix(name, "/") {
			name = path.Join(source.Get("path").Text(), name)
		}
		l := fileLayer(name, file.Pos())
		l.fromRoot = fromRoot
		layers = append(layers, l)
	}
	inline := inlineLayer(helm.Get("valuesObject"))
	if inline == nil {
		var err error
		inline, err = textLayer(helm.Get("values"))
		if err != nil {
			return nil, err
		}
	}
	layers = append(layers, inline...)
	for _, p := range helm.Get("parameters").Items() {
		asString, _ := p.Get("forceString").Bool()
		set := &assignment{pos: p.Locate("value"), path: p.Get("name").Text(), text: p.Get("value").Text(), asString: asString}
		layers = append(layers, layer{set: set})
	}
	for _, p := range helm.Get("fileParameters").Items() {
		layers = append(layers, layer{set: &assignment{pos: p.Pos(), path: p.Get("name").Text(), text: "${" + p.Get("path").Text() + "}"}})
	}
	return layers, nil
}

func fileLayer(name string, pos diag.Pos) layer {
	return layer{file: strings.TrimPrefix(path.Clean(name), "/"), missing: diag.Notef(pos, "the values file %s was not given", name)}
}

// inlineLayer returns the layer for values that are written in the object itself, if there are any.
func inlineLayer(tree *values.Value) []layer {
	switch {
	case tree.Kind() == values.Map:
		return []layer{{tree: tree}}
	case tree.IsSet():
		return []layer{{missing: diag.Notef(tree.Pos(), "the values are filled in by a template")}}
	}
	return nil
}

// textLayer is like inlineLayer, for values that are written as a string.
func textLayer(text *values.Value) ([]layer, error) {
	if !text.IsSet() {
		return nil, nil
	}
	tree, err := text.Document()
	if err != nil && text.IsPlaceholder() {
		return inlineLayer(text), nil
	}
	return inlineLayer(tree), err
}

func argoAutoSync(spec *values.Value) site.Fact[bool] {
	automated := spec.At("syncPolicy.automated")
	enabled, stated := automated.Get("enabled").Bool()
	return site.Given(automated.IsSet() && (enabled || !stated), "syncPolicy.automated", spec.Locate("syncPolicy", "automated"))
}

// inCluster is the cluster that Argo CD itself runs on, so it means a different cluster for each Argo CD instance.
const inCluster = "in-cluster"

func argoDestination(destination *values.Value) string {
	name := cmp.Or(destination.Get("name").Text(), strings.TrimSuffix(destination.Get("server").Text(), "/"))
	if strings.HasPrefix(name, "https://kubernetes.default.svc") {
		return inCluster
	}
	return name
}
