package chart

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var (
	// deploys matches a template of an object that deploys something else.
	deploys = regexp.MustCompile(`(?m)^\W*kind: *["']?(Application|ApplicationSet|HelmRelease|Kustomization|HelmChart\w*)\b`)
	// configures matches a template of an object that NVIDIA's components or such an object may read.
	configures = regexp.MustCompile(`(?m)^\W*kind: *["']?(ClusterPolicy|NVIDIADriver|GPUCluster|DeviceClass|DaemonSet|ConfigMap|Secret|(Helm|OCI|Git)Repository)\b`)
	// namesKind matches a template that spells out the kind of an object. Any other may make anything.
	namesKind = regexp.MustCompile(`(?m)^kind: *["']?\w`)
)

// render returns the objects that matter among those that the enabled charts make.
func (b *build) render() []*values.Value {
	var current *local
	engine := gotemplate.New(gotemplate.Options{Methods: b.methods(&current)})
	var objects []*values.Value
	defined := false
	for _, current = range b.enabled {
		for _, path := range b.templates(current) {
			text, _ := b.d.Text(path) // One that cannot be read makes nothing.
			if isPartial(path) || namesKind.Match(text) && !deploys.Match(text) && !configures.Match(text) {
				continue
			}
			if !defined {
				b.define(engine)
				defined = true
			}
			b.d.Take(path)
			documents, err := b.run(engine, current, path, text)
			matters := b.d.Mentions(path) || deploys.Match(text) && b.mayDeployNVIDIA(current)
			if problem, failed := errors.AsType[*diag.InputError](err); failed && matters {
				b.reportFailure(problem)
			}
			objects = append(objects, b.objectsOf(documents)...)
		}
	}
	return objects
}

type accountKey string

// run runs a template on an account of its own, since thousands of Applications may install the same chart.
func (b *build) run(engine *gotemplate.Engine, c *local, path string, text []byte) ([]gotemplate.Document, error) {
	account := repo.Memo(b.d.Repo, accountKey(path), func() *gotemplate.Account { return &gotemplate.Account{} })
	return account.Documents(engine, gotemplate.File(path, text), b.data(c, path))
}

// mayDeployNVIDIA reports whether a chart's values are about NVIDIA's components.
func (b *build) mayDeployNVIDIA(c *local) bool {
	return repo.IsAboutNVIDIA(b.merged.All.Get(c.under...))
}

func (b *build) reportFailure(problem *diag.InputError) {
	if gotemplate.IsLimit(problem) {
		b.d.Fail(problem)
	} else {
		b.d.Unread("", problem.Pos, "the template cannot be rendered with the values that were given: %v", problem.Err)
	}
}

func isPartial(path string) bool { return strings.HasPrefix(filepath.Base(path), "_") }

func (b *build) templates(c *local) []string {
	dir := filepath.Join(c.dir, "templates")
	return slices.DeleteFunc(b.d.Below(dir), func(path string) bool {
		return filepath.Base(path) == "NOTES.txt" || strings.HasPrefix(filepath.Base(path), ".")
	})
}

// define gives the engine the named templates of all the charts. A parent's win over those of its subcharts.
func (b *build) define(engine *gotemplate.Engine) {
	for _, c := range slices.Backward(b.enabled) {
		for _, path := range b.templates(c) {
			if text, _ := b.d.Text(path); strings.Contains(string(text), "define ") {
				_ = engine.Define(gotemplate.File(path, text)) // What a broken file would define is unknown.
			}
		}
	}
}

func (b *build) objectsOf(documents []gotemplate.Document) []*values.Value {
	var objects []*values.Value
	for _, doc := range documents {
		ref := repo.RefOf(doc.Tree)
		isAboutNVIDIA := repo.IsAboutNVIDIA(doc.Tree)
		isData := ref.Kind == "ConfigMap" || ref.Kind == "Secret"
		matters := repo.IsForControllers(ref) || ref.Kind == "DeviceClass" || isAboutNVIDIA && configures.MatchString("kind: "+ref.Kind)
		if !matters {
			continue
		}
		switch {
		case !doc.Maybe:
			objects = append(objects, doc.Tree)
		case isData:
			const what = "a ConfigMap or Secret that a template may not make"
			objects = append(objects, doc.Tree.Without("stringData").With([]string{"data"}, gotemplate.Open(values.NewMap(doc.Tree.Pos()), what)))
		case isAboutNVIDIA:
			chart, _ := helm.ChartNamed(ref.Name)
			b.d.Unread(chart, doc.Tree.Pos(), "whether the chart makes %s rests on a value that the input does not settle", ref)
		}
	}
	return objects
}

// data returns what Helm gives a template.
func (b *build) data(c *local, path string) *values.Value {
	pos := diag.Pos{File: path, Line: 1}
	text := func(key, value, otherwise string) values.Field {
		if value == "" {
			return values.F(key, helm.Unknown(pos, otherwise))
		}
		// It has no position, so that what is made from it gets the template's.
		return values.F(key, values.NewString(diag.Pos{}, value))
	}
	release := values.NewMap(pos,
		text("Name", b.release.Install.Release, "the release's name"), text("Namespace", b.release.Namespace, "the release's namespace"), text("Service", "Helm", ""))
	chart := values.NewMap(pos,
		text("Name", c.name(), ""), values.F("Version", asText(c.meta.Get("version"))), values.F("AppVersion", asText(c.meta.Get("appVersion"))))
	return values.NewMap(pos,
		values.F("Values", b.valuesOf(c)),
		values.F("Release", gotemplate.Open(release, "the release's revision")),
		values.F("Chart", gotemplate.Open(chart, "the chart's metadata")),
		values.F("Files", values.NewMap(pos)),
		values.F("Capabilities", helm.Unknown(pos, "the cluster's capabilities")),
		values.F("Template", helm.Unknown(pos, "the template's name")),
		values.F("Subcharts", helm.Unknown(pos, "the subcharts")),
	)
}

func asText(v *values.Value) *values.Value { return values.NewString(v.Pos(), v.Text()) }

// valuesOf returns the values that a chart's templates see, with the global ones of its parents over its own.
func (b *build) valuesOf(c *local) *values.Value {
	tree := b.merged.Certain
	for _, key := range c.under {
		if tree.IsPlaceholder() {
			break
		}
		global := helm.Over(tree.Get(key, "global"), tree.Get("global"))
		tree = tree.Get(key)
		if !tree.IsPlaceholder() {
			tree = tree.With([]string{"global"}, global)
		}
	}
	if len(b.merged.Missing) > 0 {
		return gotemplate.Open(tree.WithoutNulls(), "values that were not given")
	}
	return values.Merge(values.NewMap(c.meta.Pos()), tree.WithoutNulls())
}
