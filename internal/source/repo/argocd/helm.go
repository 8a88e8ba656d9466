package argocd

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// installPublished installs a chart from a Helm or OCI repository.
func (a *application) installPublished(source *values.Value, name string) {
	named, isNVIDIAs := helm.ChartNamed(name)
	r, err := a.release(source, "")
	r.Chart = named
	if isNVIDIAs {
		r.Pos = source.Locate("chart")
		r.Version = helm.TextFact(source, "targetRevision")
		r.Repository = helm.TextFact(source, "repoURL")
		a.install([]*helm.Release{r}, err)
		return
	}
	a.apply(chart.Published(path.Base(name), r))
	// A chart of another name may be NVIDIA's, published again, or an umbrella over it.
	if !a.install(helm.Recognise(r, false), err) && source.Get("chart").IsPlaceholder() {
		a.unreadIfAboutNVIDIA(source, "its chart is not known")
	}
}

// installWithoutChart installs the values of a source that names neither a chart nor a path, as a patch of an Application does.
func (a *application) installWithoutChart(source *values.Value) {
	r, err := a.release(source, "")
	r.Patch = true
	a.install(helm.Recognise(r, false), err)
}

var nvidiaRepository = regexp.MustCompile(
	`(?i)github\.com[/:](nvidia/(gpu-operator|k8s-device-plugin|k8s-dra-driver(-gpu)?)|kubernetes-sigs/dra-driver-nvidia-gpu)(\.git)?/?$`)

func isNVIDIAs(url string) bool { return nvidiaRepository.MatchString(url) }

// installFromUpstream installs a chart from NVIDIA's own Git repository, where a tag is a release.
func (a *application) installFromUpstream(source *values.Value) {
	dir := source.Get("path").Text()
	named, found := helm.ChartNamed(dir)
	if !found {
		a.unreadIfAboutNVIDIA(source, dir+" is in NVIDIA's repository; give a copy of it")
		return
	}
	r, err := a.release(source, "")
	r.Chart = named
	r.Version = helm.TextFact(source, "targetRevision")
	r.Version.Known = r.Version.Known && versionTag.MatchString(r.Version.Value)
	a.install([]*helm.Release{r}, err)
}

func (a *application) installLocal(source *values.Value, dir string) {
	r, err := a.release(source, dir)
	relevant := a.Relevant(dir) || a.Relevant(filepath.Join(dir, "Chart.yaml")) || repo.IsAboutNVIDIA(r.Merge().All)
	if !relevant && chartIn(dir) == "" {
		return
	}
	if chartIn(dir) != "" || slices.ContainsFunc(a.Below(dir), a.Mentions) {
		a.Fail(err)
	}
	if err != nil {
		r.Layers = append(r.Layers, helm.Unparsed(err))
	}
	if why := otherRevision(source); why.Message != "" {
		r.Missing = []diag.Note{why}
	}
	a.apply(chart.Build(a.Deployment, dir, r))
}

// install records releases, and reports whether there are any. err is that of reading their values.
func (a *application) install(releases []*helm.Release, err error) bool {
	if len(releases) > 0 {
		a.Fail(err)
	}
	a.Install(releases...)
	return len(releases) > 0
}

// release returns what a source says of a release. dir is the chart's directory, if that was given.
func (a *application) release(source *values.Value, dir string) (*helm.Release, error) {
	options := source.Get("helm")
	r := &helm.Release{Object: "Application " + a.name, Failure: a.failure()}
	r.Pos = source.Pos()
	r.AutoSync = a.autoSync()
	r.Install = site.Install{
		Release:    cmp.Or(options.Get("releaseName").Text(), a.name),
		Namespace:  cmp.Or(options.Get("namespace").Text(), a.namespace),
		Controller: site.ArgoCD,
	}
	if options.IsPlaceholder() {
		r.Layers = []helm.Layer{helm.Inline(options)}
		return r, nil
	}
	files, err := a.valueFiles(source, dir)
	inline := helm.Inline(options.Get("valuesObject"))
	if !options.Get("valuesObject").IsSet() {
		var invalid error
		inline, invalid = helm.FromText(options.Get("values"))
		err = cmp.Or(err, invalid)
	}
	r.Layers = slices.Concat(files, []helm.Layer{inline}, a.parameters(source, dir))
	if helm.HasUnknownKeys(options) {
		r.Layers = append(r.Layers, helm.Missing(options.Pos(), "some of the Helm options are filled in from elsewhere"))
	}
	return r, err
}

var escape = regexp.MustCompile(`(?s)\\(.)`)

// parameters returns the assignments in Helm's order, whatever theirs: --set, --set-string, --set-file.
func (a *application) parameters(source *values.Value, dir string) []helm.Layer {
	var typed, texts, files []helm.Layer
	for _, p := range listed(source.At("helm.parameters")) {
		if p.IsPlaceholder() || p.Get("name").IsPlaceholder() {
			texts = append(texts, helm.Missing(p.Pos(), "a parameter's name is not known"))
			continue
		}
		set := &helm.Assignment{Pos: p.Locate("value"), Path: p.Get("name").Text(), Text: a.expand(source, p.Get("value").Text())}
		if !strings.HasPrefix(set.Text, "{") {
			set.Text = escape.ReplaceAllString(set.Text, "$1")
		}
		set.AsString, _ = p.Get("forceString").Bool()
		if set.AsString {
			texts = append(texts, helm.Layer{Set: set})
		} else {
			typed = append(typed, helm.Layer{Set: set})
		}
	}
	for _, p := range listed(source.At("helm.fileParameters")) {
		if p.IsPlaceholder() || p.Get("name").IsPlaceholder() {
			files = append(files, helm.Missing(p.Pos(), "a parameter's name is not known"))
			continue
		}
		content := helm.Unknown(p.Locate("path"), "the file "+path.Base(p.Get("path").Text()))
		if ref := a.reference(source, dir, p.Get("path")); a.IsFile(ref.file) {
			if text, err := a.Text(ref.file); err == nil {
				a.Take(ref.file)
				content = values.FileText(ref.file, text)
			}
		}
		files = append(files, helm.SetValue(p.Get("name").Text(), content))
	}
	return slices.Concat(typed, texts, files)
}

// listed returns the items of a list, or the placeholder that stands for them all.
func listed(list *values.Value) []*values.Value {
	if list.IsPlaceholder() {
		return []*values.Value{list}
	}
	return list.Items()
}

// expand fills in the variables of Argo CD's build environment. Any other is unknown.
func (a *application) expand(source *values.Value, text string) string {
	known := map[string]string{
		"$":                                 "$",
		"ARGOCD_APP_NAME":                   a.name,
		"ARGOCD_APP_NAMESPACE":              a.namespace,
		"ARGOCD_APP_PROJECT_NAME":           a.spec.Get("project").Text(),
		"ARGOCD_APP_SOURCE_PATH":            source.Get("path").Text(),
		"ARGOCD_APP_SOURCE_REPO_URL":        source.Get("repoURL").Text(),
		"ARGOCD_APP_SOURCE_TARGET_REVISION": source.Get("targetRevision").Text(),
	}
	return os.Expand(text, func(name string) string { return cmp.Or(known[name], helm.UnknownText(name)) })
}
