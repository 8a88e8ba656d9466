package argocd

import (
	"bytes"
	"cmp"
	"path"
	"path/filepath"
	"regexp"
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

func (a *application) deploy(source *values.Value) {
	url := source.Get("repoURL").Text()
	written := source.Get("path")
	switch {
	case source.IsPlaceholder():
		a.unreadIfAboutNVIDIA(source, "its source is not known")
	case source.Get("chart").Text() != "":
		a.installPublished(source, source.Get("chart").Text())
	case strings.HasPrefix(url, "oci://") && path.Clean(written.Text()) == ".":
		a.installPublished(source, url)
	case written.Text() == "":
		a.installWithoutChart(source)
	case isNVIDIAs(url):
		a.installFromUpstream(source)
	case written.IsPlaceholder():
		a.deployUnknownPath(source)
	default:
		if dir, found := a.checkout.locate(source, written.Text()); found && a.IsDir(dir) {
			a.deployDirectory(a.withOverrides(source, dir), dir)
		} else {
			a.deployUnseen(source)
		}
	}
}

func (a *application) unreadIfAboutNVIDIA(source *values.Value, why string) {
	if !a.Live && repo.IsAboutNVIDIA(a.object) {
		named, _ := helm.ChartNamed(a.name)
		a.Unread(named, source.Pos().Or(a.object.Pos()), "Application %s cannot be read: %s", a.name, why)
	}
}

// chartIn returns the chart that an element of a path is named after, or "".
func chartIn(dir string) site.Chart {
	for _, name := range slices.Backward(strings.Split(filepath.ToSlash(dir), "/")) {
		if named, found := helm.ChartNamed(name); found {
			return named
		}
	}
	return ""
}

// component matches a file that declares one of NVIDIA's components or their configs, and does not just refer to one.
var component = regexp.MustCompile(`nvidia\.com/v1|ngc\.nvidia\.com|nvidia\.github\.io|k8s-device-plugin|dra-driver-nvidia|timeSlicing|mig-configs|migStrategy|migManager|` +
	`chart: *["']?gpu-operator`)

// hasComponent reports whether a file or a directory is about one of NVIDIA's components, so that it matters if it is not understood.
func hasComponent(r *repo.Repo, path string) bool {
	return r.Relevant(path) && slices.ContainsFunc(append(r.Below(path), path), func(file string) bool {
		if !r.Mentions(file) {
			return false
		}
		text, _ := r.Text(file) // A file that mentions anything has been read.
		return chartIn(relativeTo(filepath.Dir(path), []string{file})[0]) != "" || component.Match(text)
	})
}

// deployUnseen deploys a path that is in another repository, or was not given.
func (a *application) deployUnseen(source *values.Value) {
	dir := source.Get("path").Text()
	if source.Get("helm") != nil && dir != "" {
		r, err := a.release(source, "")
		r.Chart, _ = helm.ChartNamed(dir)
		own := a.valuesFile(source, "", values.NewString(source.Locate("path"), "values.yaml"))
		r.Layers = slices.Concat([]helm.Layer{own}, r.Layers)
		if a.install(helm.Recognise(r, false), err) {
			return
		}
	}
	if named := chartIn(dir); named != "" && !a.Live && source.Get("repoURL").Text() != site.UnsetGitRepository && source.At("directory.include") == nil {
		a.Unread(named, source.Locate("path"), "Application %s deploys %s, which was not given; give the repository that has it", a.name, dir)
	}
}

func (a *application) deployUnknownPath(source *values.Value) {
	pattern := unknownPart.ReplaceAllString(source.Get("path").Text(), "*")
	top, found := a.checkout.top(source, fixedPrefix(pattern))
	leads := found && strings.Trim(pattern, "*/") != "" &&
		slices.ContainsFunc(a.checkout.filesAt(top, a.checkout.directories(top, pattern)), func(dir string) bool { return hasComponent(a.Repo, dir) })
	if leads {
		a.Unread(chartIn(pattern), source.Locate("path"), "an Application deploys %s, by a parameter that the input does not settle", pattern)
	} else {
		a.unreadIfAboutNVIDIA(source, "its path is not known")
	}
}

// withOverrides lays the files in a source's directory over it, as merge patches.
func (a *application) withOverrides(source *values.Value, dir string) *values.Value {
	patched := source
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + a.name + ".yaml"} {
		file := filepath.Join(dir, name)
		if !a.IsFile(file) {
			continue
		}
		a.Take(file)
		documents, err := a.Documents(file)
		if a.Relevant(dir) {
			a.Fail(err)
		}
		if len(documents) > 0 {
			patched = mergePatch(patched, documents[0])
		}
	}
	for _, key := range []string{"chart", "path", "repoURL", "targetRevision"} {
		patched = patched.With([]string{key}, source.Get(key))
	}
	return patched
}

// mergePatch applies a JSON merge patch.
func mergePatch(target, patch *values.Value) *values.Value {
	if patch.Kind() != values.Map {
		return cmp.Or(patch, target)
	}
	if target.Kind() != values.Map {
		return helm.Over(target, patch.WithoutNulls())
	}
	for _, f := range patch.Fields() {
		if f.Value.Kind() == values.Null {
			target = target.Without(f.Key)
		} else {
			target = target.With([]string{f.Key}, mergePatch(target.Get(f.Key), f.Value))
		}
	}
	return target
}

// typeOf returns the key of the tool that a source names, or that the files of its directory call for.
func (a *application) typeOf(source *values.Value, dir string) (tool string, named []string) {
	named = slices.DeleteFunc([]string{"kustomize", "helm", "directory", "plugin"}, func(key string) bool { return !source.Get(key).IsSet() })
	_, isKustomization := kustomize.File(a.Repo, dir)
	switch {
	case len(named) > 0:
		return named[0], named
	case isKustomization:
		return "kustomize", nil
	case chart.Is(a.Repo, dir):
		return "helm", nil
	}
	return "directory", nil
}

func (a *application) deployDirectory(source *values.Value, dir string) {
	tool, named := a.typeOf(source, dir)
	if len(named) > 1 && chartIn(dir) != "" && !source.Get(named[1]).IsPlaceholder() && !source.Get(tool).IsPlaceholder() {
		a.Refuse(source.Locate(named[1]), "Argo CD refuses Application %s: a source may have only one of %s", a.name, strings.Join(named, " and "))
	}
	if tool == "helm" {
		a.installLocal(source, dir)
		return
	}
	if !a.Relevant(dir) && !repo.IsAboutNVIDIA(source) && source.At("kustomize.components") == nil {
		return
	}
	switch tool {
	case "kustomize":
		objects := kustomize.Build(a.Deployment, dir, kustomize.Options{Pos: source.Locate("path"), Edits: a.edits(source.Get("kustomize"), dir)})
		a.apply(objects)
	case "directory":
		a.apply(a.manifests(source.Get("directory"), dir))
	default:
		a.deployByPlugin(source, dir)
	}
}

// deployByPlugin leaves the directory's files to be judged by themselves, since a plugin may do anything with them.
func (a *application) deployByPlugin(source *values.Value, dir string) {
	if hasComponent(a.Repo, dir) || repo.IsAboutNVIDIA(source) {
		a.Unread(chartIn(dir), source.Locate("plugin"), "a plugin makes what Application %s deploys; give its output to have that judged", a.name)
	}
}

// edits returns the options of a source that change what matters here, as the keys of a kustomization.
func (a *application) edits(options *values.Value, dir string) *values.Value {
	var fields []values.Field
	for _, key := range []string{"namePrefix", "nameSuffix", "namespace", "commonLabels", "commonAnnotations", "patches"} {
		if options.Get(key).IsSet() {
			fields = append(fields, options.Field(key))
		}
	}
	components := slices.Clone(options.Get("components").Items())
	if optional, _ := options.Get("ignoreMissingComponents").Bool(); optional {
		components = slices.DeleteFunc(components, func(c *values.Value) bool {
			path := filepath.Join(dir, filepath.FromSlash(c.Text()))
			return !c.IsPlaceholder() && a.Covers(path) && !a.IsDir(path)
		})
	}
	if len(components) > 0 {
		fields = append(fields, values.F("components", values.NewList(options.Locate("components"), components...)))
	}
	if len(fields) == 0 {
		return nil
	}
	return values.NewMap(options.Pos(), fields...)
}

// manifests returns the objects in the relevant files of a directory.
func (a *application) manifests(options *values.Value, dir string) []*values.Value {
	files := a.List(dir)
	if recurse, _ := options.Get("recurse").Bool(); recurse {
		files = a.Below(dir)
	}
	names := relativeTo(dir, slices.DeleteFunc(files, func(file string) bool { return !a.IsFile(file) || !a.Relevant(file) }))
	if include := options.Get("include").Text(); include != "" {
		names = matching(acrossSlashes(include), names)
	}
	excluded := matching(acrossSlashes(options.Get("exclude").Text()), names)
	var objects []*values.Value
	for _, name := range names {
		if !slices.Contains(excluded, name) {
			objects = append(objects, a.manifest(filepath.Join(dir, filepath.FromSlash(name)))...)
		}
	}
	return objects
}

func (a *application) manifest(file string) []*values.Value {
	extension := filepath.Ext(file)
	if extension == ".jsonnet" && a.Mentions(file) {
		a.Take(file)
		a.Unread(chartIn(file), diag.Pos{File: file, Line: 1}, "Application %s runs this Jsonnet; give its output to have that judged", a.name)
	}
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
		return nil
	}
	text, _ := a.Text(file) // Documents gives the same error.
	has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	// Argo CD skips a file that does not look like a manifest, even if it does not parse.
	if has("+argocd:skip-file-rendering") || !has("apiVersion") || !has("kind") || !has("metadata") {
		return nil
	}
	a.Take(file)
	documents, err := a.Documents(file)
	if a.Mentions(file) {
		a.Fail(err)
	}
	return documents
}
