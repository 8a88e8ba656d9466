package helmfile

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A release is one that may matter to NVIDIA's components.
type release struct {
	*run
	state *state
	spec  *values.Value
	// enabled is a boolean, or else unknown.
	enabled *values.Value
	// undeclared is set in the default environment of a state that lists only others.
	undeclared bool
}

// templatedKeys are the keys of a release that are templates, and may use one another for maxRounds.
var templatedKeys = strings.Fields("name chart namespace version labels installedTemplate conditionTemplate")

const maxRounds = 6

func (r *run) addRelease(s *state, written *values.Value, from parent) {
	var inherited []*values.Value
	for _, name := range append(s.spec.Get("defaultInherit").Items(), s.spec.Get("defaultInherit")) {
		isNamed := func(entry *values.Value) bool { return entry.Get("template").Text() == name.Text() }
		if name.IsScalar() && !slices.ContainsFunc(written.Get("inherit").Items(), isNamed) {
			inherited = append(inherited, values.Nest([]string{"template"}, name))
		}
	}
	rel := &release{run: r, state: s, spec: r.inherit(s, written, inherited...)}
	rel.spec = mergeSpecs(rel.spec, values.NewMap(rel.spec.Pos(), values.F("labels", s.spec.Get("commonLabels"))), appendLists)
	if r.exhausted {
		return
	}
	rel.expandKeys()
	if rel.matters() {
		rel.enabled = both(both(rel.installed(), rel.condition()), both(from.installed, rel.selectedBy(from.selectors)))
		rel.undeclared = !r.isFor(s, from)
		r.releases = append(r.releases, rel)
	}
}

// inherit returns a release or a template over the templates that it inherits.
func (r *run) inherit(s *state, spec *values.Value, first ...*values.Value) *values.Value {
	r.depth++
	defer func() { r.depth-- }()
	var merged *values.Value
	for _, entry := range append(first, itemsOf(spec.Get("inherit"))...) {
		if !r.spend(entry.Pos(), 1) {
			break
		}
		template := s.spec.Get("templates", entry.Get("template").Text())
		if template.Kind() != values.Map {
			unknown := helm.Unknown(entry.Pos(), "a template that was not given")
			template = values.NewMap(entry.Pos(), values.F("values", unknown), values.F("set", unknown))
		}
		template = r.inherit(s, template)
		for _, key := range entry.Get("except").Items() {
			template = template.Without(key.Text())
		}
		merged = mergeSpecs(merged, template, appendLists)
	}
	merged = mergeSpecs(merged, spec.Without("inherit"), appendLists)
	for _, f := range merged.Fields() {
		r.spend(f.Pos, len(f.Value.Items()))
	}
	return merged
}

func (r *release) expandKeys() {
	written := r.spec
	for range maxRounds {
		next := r.spec
		for _, key := range templatedKeys {
			if v := written.Get(key); v != nil {
				next = next.With([]string{key}, r.expanded(v))
			}
		}
		if values.Equal(next, r.spec) {
			break
		}
		r.spec = next
	}
	// The templated lists come first, and in the others only paths are templates.
	for _, key := range []string{"values", "set", "secrets"} {
		entries := itemsOf(r.expanded(r.spec.Get(key + "Template")))
		for _, entry := range itemsOf(r.spec.Get(key)) {
			if entry.Kind() == values.String {
				entry = r.expanded(entry)
			}
			entries = append(entries, entry)
		}
		r.spec = r.spec.With([]string{key}, values.NewList(r.spec.Pos(), entries...))
	}
}

func (r *release) expanded(tree *values.Value) *values.Value {
	return r.expand(tree, r.state.dir, r.templateData)
}

func (r *release) templateData() *values.Value {
	pos := r.spec.Pos()
	text := func(v *values.Value) *values.Value { return values.NewString(v.Pos(), v.Text()) }
	own := values.NewMap(pos,
		values.F("Name", text(r.spec.Get("name"))), values.F("Namespace", text(r.spec.Get("namespace"))),
		values.F("Chart", text(r.spec.Get("chart"))), values.F("ChartVersion", text(r.spec.Get("version"))),
		values.F("Labels", cmp.Or(r.spec.Get("labels"), values.NewMap(pos))),
		values.F("KubeContext", text(cmp.Or(r.spec.Get("kubeContext"), r.state.spec.At("helmDefaults.kubeContext")))),
	)
	return values.Merge(r.data(r.state), values.NewMap(pos,
		values.F("Release", own), values.F("KubeContext", text(r.state.spec.Get("kubeContext"))), values.F("Chart", text(r.state.spec.Get("chart"))),
	))
}

func (r *release) text(key string) string { return strings.TrimSpace(r.spec.Get(key).Text()) }

func (r *release) namespace() string {
	return cmp.Or(r.state.spec.Get("namespace").Text(), r.text("namespace"))
}

// context returns the release's kubeContext, or "" if it is not known.
func (r *release) context() string {
	s := r.state.spec
	context := cmp.Or(s.Get("kubeContext").Text(), r.text("kubeContext"), s.At("helmDefaults.kubeContext").Text(), s.Get("environments", r.environment, "kubeContext").Text())
	if strings.Contains(context, "${") {
		return ""
	}
	return context
}

// localChart returns the directory of a chart that is, or would be, in the repository.
func (r *release) localChart() (string, bool) {
	name := r.text("chart")
	dir := filepath.Join(r.state.dir, filepath.FromSlash(name))
	isPath := strings.HasPrefix(name, ".") && !strings.HasSuffix(name, ".tgz") && !strings.Contains(name, "${")
	return dir, name != "" && (isPath || r.d.IsDir(dir))
}

func (r *release) matters() bool {
	if dir, isLocal := r.localChart(); isLocal && r.d.Relevant(dir) || repo.IsAboutNVIDIA(r.spec) {
		return true
	}
	return slices.ContainsFunc(r.spec.Get("values").Items(), func(entry *values.Value) bool {
		paths, _ := r.resolve(r.state.dir, entry)
		return slices.ContainsFunc(paths, r.d.Mentions)
	})
}

// both returns the conjunction of two conditions, of which either may be unknown, or nil for true.
func both(a, b *values.Value) *values.Value {
	if isFalse(b) || !isFalse(a) && !a.IsPlaceholder() {
		return b
	}
	return a
}

func isFalse(v *values.Value) bool {
	return slices.Contains([]string{"false", "no", "off"}, strings.ToLower(strings.TrimSpace(v.Text())))
}

func (r *release) installed() *values.Value {
	return cmp.Or(r.spec.Get("installedTemplate"), r.spec.Get("installed"))
}

func (r *release) condition() *values.Value {
	condition := cmp.Or(r.spec.Get("conditionTemplate"), r.spec.Get("condition"))
	if condition.IsPlaceholder() || !strings.HasSuffix(condition.Text(), "enabled") {
		return condition
	}
	found := r.state.visible()
	for key := range strings.SplitSeq(condition.Text(), ".") {
		found = cmp.Or(found.Get(key), unknownEntry(found))
	}
	if found.IsPlaceholder() {
		return found
	}
	holds, _ := found.Bool()
	return values.NewBool(condition.Pos(), holds)
}

// selectedBy returns whether any of a parent's selectors matches the release.
func (r *release) selectedBy(selectors *values.Value) *values.Value {
	if len(selectors.Items()) == 0 {
		return nil
	}
	set := repo.Labels(r.spec.Get("labels"))
	maps.Copy(set, labels.Set{"name": r.text("name"), "namespace": r.namespace(), "chart": path.Base(r.text("chart"))})
	selected := values.NewBool(selectors.Pos(), false)
	for _, text := range selectors.Items() {
		selector, err := labels.Parse(text.Text())
		if err != nil {
			selected = helm.Unknown(text.Pos(), "a selector")
		} else if selector.Matches(set) {
			return nil
		}
	}
	return selected
}

// named returns which of NVIDIA's charts the release names, or "".
func (r *release) named() site.Chart {
	name, _ := helm.ChartNamed(withoutCredentials(r.text("chart")))
	return name
}

// isOnlyRendered reports whether the helmfile has a flag that only helm template takes, as one does that extracts CRDs.
func (r *release) isOnlyRendered() bool {
	return slices.ContainsFunc(r.state.spec.At("helmDefaults.args").Items(), func(arg *values.Value) bool { return arg.Text() == "--include-crds" })
}

func (r *release) deploy(d *repo.Deployment) {
	installed := r.describe()
	dir, isLocal := r.localChart()
	if isFalse(r.enabled) || r.isOnlyRendered() {
		r.leaveOut(d)
		return
	}
	var err error
	installed.Layers, err = r.layers()
	if r.named() != "" || isLocal && d.Relevant(dir) {
		d.Fail(err)
	}
	kustomize.PostRender(installed, r.patches())
	installed.PipeThrough(cmp.Or(r.spec.Get("postRenderer"), r.state.spec.At("helmDefaults.postRenderer"), r.spec.Get("transformers")))
	isOpen := r.text("chart") == "" || r.spec.Get("chart").IsPlaceholder()
	switch {
	case isLocal && d.IsDir(dir) && !chart.Is(d.Repo, dir):
		d.Apply(repo.WithDefaultNamespace(kustomize.Build(d, dir, kustomize.Options{Pos: installed.Pos, Generate: true}), installed.Namespace)...)
	case isLocal:
		chart.Install(d, dir, installed)
	case path.Base(r.text("chart")) == "raw":
		// The chart of that name, in any of its forks, writes out its values.
		d.Apply(repo.WithDefaultNamespace(installed.Merge().Certain.Get("resources").Items(), installed.Namespace)...)
	default:
		installed.Chart = r.named()
		releases := helm.Recognise(installed, installed.Chart == "" && !isOpen)
		if suggested, found := helm.ChartNamed(r.text("name")); found && isOpen && len(releases) == 0 {
			d.Unread(suggested, installed.Pos, "the chart of %s is not known", installed.Object)
		}
		d.Install(releases...)
	}
}

// leaveOut records a release that is not deployed, and takes in its files so that they are not judged by themselves.
func (r *release) leaveOut(d *repo.Deployment) {
	for _, entry := range r.spec.Get("values").Items() {
		paths, _ := r.resolve(r.state.dir, entry)
		d.Take(paths...)
	}
	if dir, isLocal := r.localChart(); isLocal && chart.Is(d.Repo, dir) {
		d.Take(d.Below(dir)...)
	}
	if r.named() == "" {
		return
	}
	if isFalse(r.enabled) {
		d.Unused(r.named(), r.spec.Locate("name"), "release %s is turned off in the environment %s", r.text("name"), r.environment)
	} else {
		d.Unused(r.named(), r.spec.Locate("chart"), "release %s is only rendered, with --include-crds", r.text("name"))
	}
}

// describe returns the release without its chart and its values.
func (r *release) describe() *helm.Release {
	installed := &helm.Release{Object: "release " + r.text("name")}
	installed.Pos = r.spec.Locate("chart")
	installed.Conditional = r.enabled.IsPlaceholder()
	installed.Install = site.Install{Release: r.text("name"), Namespace: r.namespace(), Version: helm.TextFact(r.spec, "version")}
	installed.Version.Pos = r.spec.Get("version").Pos().Or(installed.Pos)
	name := r.text("chart")
	if version := helm.VersionIn(name); version != "" {
		installed.Version = site.Given(version, "chart", installed.Pos)
	} else if r.text("version") == "" && r.state.partial {
		installed.Version.Known = false
	}
	if strings.HasPrefix(name, "oci://") {
		installed.Repository = site.Given(name[:strings.LastIndex(name, "/")], "chart", installed.Pos)
	}
	for _, repository := range r.state.spec.Get("repositories").Items() {
		if strings.HasPrefix(name, repository.Get("name").Text()+"/") {
			installed.Repository = helm.TextFact(repository, "url")
			if isOCI, _ := repository.Get("oci").Bool(); isOCI {
				installed.Repository.Value = "oci://" + installed.Repository.Value
			}
		}
	}
	return installed
}
