package flux

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A release is a HelmRelease that is being read.
type release struct {
	helm.Release
	d      *repo.Deployment
	object *values.Value
	// namesAnother is set if the chart is known to be none of NVIDIA's.
	namesAnother bool
	// dir is that of a chart in the repository.
	dir string

	// refusals and err count only if the release turns out to be NVIDIA's.
	refusals []diag.Note
	err      error
}

func reconcileRelease(d *repo.Deployment, object *values.Value) {
	spec := object.Get("spec")
	ref := repo.RefOf(object)
	namespace := spec.Get("targetNamespace").Text()
	r := &release{d: d, object: object}
	r.Object = ref.String()
	r.Home = ref.Namespace
	r.Pos = object.Locate("metadata", "name")
	r.Failure = failure(object)
	r.Install = site.Install{
		Release:   cmp.Or(spec.Get("releaseName").Text(), strings.TrimPrefix(namespace+"-"+ref.Name, "-")),
		Namespace: cmp.Or(namespace, ref.Namespace), Controller: site.Flux,
	}
	r.readChart(spec)
	r.readValues(spec)
	r.postRender(spec.Get("postRenderers"))
	if suspended, stated := spec.Get("suspend").Bool(); stated || !r.Patch && !spec.Get("suspend").IsSet() {
		r.AutoSync = site.Given(!suspended, "suspend", spec.Locate("suspend"))
	}
	if why := kustomize.UnseenPatch(object); why.Message != "" {
		r.Layers = append(r.Layers, helm.Missing(why.Pos, "this may change %s, and %s", ref, why.Message))
	}
	target := destination(d, object)
	found := helm.Recognise(&r.Release, r.namesAnother)
	if len(found) > 0 || r.Chart != "" || r.dir != "" && d.Relevant(r.dir) {
		target.Fail(r.err)
		for _, note := range r.refusals {
			target.Refuse(note.Pos, "Flux cannot install %s: %s", ref, note.Message)
		}
	}
	if r.dir != "" {
		chart.Install(target, r.dir, &r.Release)
		return
	}
	target.Install(found...)
}

func (r *release) readChart(spec *values.Value) {
	ref := spec.Get("chartRef")
	name := repo.RefOf(r.object).Name
	switch {
	case spec.At("chart.spec.chart").Text() != "":
		r.readTemplate(r.object, "chart", "spec")
	case ref != nil:
		r.Repository = site.Fact[string]{Path: "chartRef", Pos: ref.Pos()}
		source := r.d.Find(sourceRef(ref, r.Home))
		switch {
		case source.At("spec.chart") != nil:
			r.readTemplate(source)
		case source.At("spec.url") != nil:
			r.readArtifact(source.Get("spec"))
		}
		if source == nil || source.At("spec.url").IsPlaceholder() && r.Chart == "" {
			r.Chart, _ = chartAmong(ref.Get("name").Text(), name)
		}
	default:
		r.Chart, _ = helm.ChartNamed(name)
		r.Patch = true
	}
}

// readArtifact reads the spec of an OCIRepository.
func (r *release) readArtifact(spec *values.Value) {
	r.Repository = helm.TextFact(spec, "url")
	r.Chart, _ = helm.ChartNamed(spec.Get("url").Text())
	if spec.Get("ref", "digest") != nil {
		return // A digest overrides the others, and names no version.
	}
	r.Version = helm.TextFact(spec, "ref", "tag")
	if spec.Get("ref", "semver") != nil {
		r.Version = helm.TextFact(spec, "ref", "semver")
	}
}

// readTemplate reads the spec of a HelmChart, which is under keys in the spec of its owner.
func (r *release) readTemplate(owner *values.Value, keys ...string) {
	spec := owner.Get("spec")
	template := spec.Get(keys...)
	name := template.Get("chart")
	var named bool
	r.Chart, named = helm.ChartNamed(name.Text())
	r.namesAnother = !named && !strings.Contains(name.Text(), "/") && !name.IsPlaceholder()
	if named {
		keys = slices.Clip(keys)
		r.Version = helm.TextFact(spec, append(keys, "version")...)
		r.Repository = site.Fact[string]{Path: strings.Join(append(keys, "sourceRef"), "."), Pos: template.Locate("sourceRef")}
	}
	if isInTree(template) {
		r.readTree(owner, template)
		return
	}
	if source := r.d.Find(sourceRef(template.Get("sourceRef"), repo.RefOf(owner).Namespace)); named && source != nil {
		r.Repository = helm.TextFact(source.Get("spec"), "url")
	}
	for _, file := range valuesFiles(template) {
		if strings.TrimPrefix(file.Text(), "./") != "values.yaml" {
			r.Layers = append(r.Layers, helm.Missing(file.Pos(), "the values file %s is inside the chart", file.Text()))
		}
	}
}

// isInTree reports whether a HelmChart's spec names a path, and not a chart of a Helm repository.
func isInTree(template *values.Value) bool {
	kind := template.At("sourceRef.kind").Text()
	return kind == "GitRepository" || kind == "Bucket"
}

func valuesFiles(template *values.Value) []*values.Value {
	files := slices.Clone(template.Get("valuesFiles").Items())
	if older := template.Get("valuesFile"); older.IsSet() {
		files = slices.Insert(files, 0, older)
	}
	return files
}

// readTree reads a chart in Git. Its version is that of its Chart.yaml, and its values files are named from the top of the source.
func (r *release) readTree(owner, template *values.Value) {
	name := template.Get("chart").Text()
	r.Version = site.Fact[string]{}
	if version := helm.VersionIn(name); version != "" {
		r.Version = site.Given(version, "chart", template.Locate("chart"))
	}
	if dir, why := inSource(r.d, owner, template.Get("sourceRef"), name); why == "" && chart.Is(r.d.Repo, dir) {
		r.dir = dir
		r.replaceDefaults(valuesFiles(template))
	}
	elsewhere := isElsewhere(r.d, sourceRef(template.Get("sourceRef"), repo.RefOf(owner).Namespace), false)
	isUpstream := strings.Contains(name, "deployments/") && r.Chart != ""
	if r.dir == "" && !isUpstream && r.Version.Value == "" && !r.d.Live {
		r.Layers = append(r.Layers, helm.Missing(template.Locate("chart"), "the chart %s was not given", name))
	}
	for _, file := range valuesFiles(template) {
		path, found := r.d.FromTop(owner.Pos().File, file.Text())
		switch {
		case found && !elsewhere:
			layer, err := r.d.ValuesFile(file.Pos(), path)
			r.err = cmp.Or(r.err, err)
			r.Layers = append(r.Layers, layer)
		case r.dir == "" || !isTrue(template.Get("ignoreMissingValuesFiles")):
			r.Layers = append(r.Layers, helm.Missing(file.Pos(), "the values file %s was not given", file.Text()))
		}
	}
}

// replaceDefaults makes the chart's own values unknown where valuesFiles take their place. The files may then set them again.
func (r *release) replaceDefaults(files []*values.Value) {
	path := filepath.Join(r.dir, "values.yaml")
	if len(files) == 0 || !r.d.IsFile(path) {
		return
	}
	var forget func(v *values.Value) *values.Value
	forget = func(v *values.Value) *values.Value {
		if v.Kind() == values.Map {
			return v.Rewrite(forget)
		}
		return helm.Unknown(files[0].Pos(), "replaced by valuesFiles")
	}
	if own, _ := r.d.ValuesFile(files[0].Pos(), path); own.Tree != nil { // Reading the chart reports the error.
		r.Layers = append(r.Layers, helm.Layer{Tree: forget(own.Tree)})
	}
}

func (r *release) postRender(renderers *values.Value) {
	if renderers.IsScalar() {
		renderers = values.NewList(renderers.Pos(), renderers)
	}
	for _, renderer := range renderers.Items() {
		if renderer.IsScalar() {
			r.Layers = append(r.Layers, helm.Missing(renderer.Pos(), "a post-renderer changes what the chart makes"))
		}
		spec := renderer.Get("kustomize")
		merges, operations := olderPatches(spec)
		kustomize.PostRender(&r.Release, merges.Rewrite(func(text *values.Value) *values.Value { return values.Nest([]string{"patch"}, text) }))
		kustomize.PostRender(&r.Release, spec.Get("patches"))
		kustomize.PostRender(&r.Release, operations)
		for _, entry := range spec.Get("images").Items() {
			r.Patches = append(r.Patches, helm.ImagePatch(entry))
		}
	}
}

// failure returns the message of a HelmRelease whose last install or upgrade failed.
func failure(object *values.Value) diag.Note {
	generation, _ := object.At("metadata.generation").Int()
	for _, c := range object.At("status.conditions").Items() {
		observed, stated := c.Get("observedGeneration").Int()
		outdated := stated && observed < generation
		failed := c.Get("status").Text() == "False" && slices.Contains([]string{"InstallFailed", "UpgradeFailed"}, c.Get("reason").Text())
		if failed && !outdated {
			return diag.Note{Pos: c.Locate("message"), Message: c.Get("message").Text()}
		}
	}
	return diag.Note{}
}
