package terraform

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func (i instance) release(block *hclsyntax.Block) {
	var fields []values.Field
	for _, name := range []string{"name", "namespace", "repository", "chart", "version"} {
		fields = append(fields, values.F(name, i.attribute(block.Body, name)))
	}
	spec := values.NewMap(posOf(block.TypeRange), fields...)
	name := spec.Get("chart")
	r := helm.FromArguments(spec)
	r.Object = i.address
	r.Namespace = cmp.Or(r.Namespace, "default")
	isLocal := name != nil && !spec.Get("repository").IsSet() && chart.Is(i.Repo, i.locate(name))
	if r.Chart == "" && !partial.IsOpen(name) && !i.Relevant(block.TypeRange.Filename) && (!isLocal || !i.Relevant(i.locate(name))) {
		return
	}
	l := layers{instance: i}
	l.addValues(block.Body)
	for _, argument := range []string{"set", "set_list", "set_sensitive", "set_wo"} {
		l.addSets(block.Body, argument)
	}
	r.Layers = l.all
	r.PipeThrough(cmp.Or(append(i.nested(block.Body, "postrender"), i.attribute(block.Body, "postrender"))...))
	if isLocal {
		i.installLocal(r, i.locate(name), &l)
		return
	}
	releases := helm.Installed(r, name)
	if len(releases) == 0 && partial.IsOpen(name) {
		releases = byReleaseName(r)
	}
	if suggested, found := helm.ChartIn(i.address + " " + r.Install.Release); found && len(releases) == 0 && partial.IsOpen(name) {
		i.unread(suggested, r.Pos, "the chart of %s depends on %s, which the files do not settle", i.address, partial.Cause(name))
	}
	for _, r := range releases {
		i.install(repo.Step{Release: r}, &l)
	}
}

// byReleaseName returns the release whose chart is not known, if it has the name of one of NVIDIA's and no other owner's repository.
func byReleaseName(r *helm.Release) []*helm.Release {
	chart, named := helm.ChartNamed(r.Install.Release)
	fromNVIDIA := strings.Contains(r.Repository.Value, "nvidia")
	if !named || !fromNVIDIA && r.Repository.Known && r.Repository.Value != "" {
		return nil
	}
	r.Chart = chart
	r.Version.Known = r.Version.Known && fromNVIDIA
	return helm.Recognise(r, false)
}

// foreign reads a resource of a type that is not known, for the charts that it names.
func (i instance) foreign(block *hclsyntax.Block) {
	for _, found := range helm.Declarations(i.whole(block)) {
		found.Object = i.address
		switch {
		case found.Off:
			i.remark(diag.Note{Pos: found.Pos}, func(d *repo.Deployment) { d.Unused(found.Chart, found.Pos, "enabled is false") })
		case len(found.Layers) == 0:
			i.unread(found.Chart, found.Pos, "%s names the chart, and it is not known how it takes values", i.address)
		default:
			i.install(repo.Step{Release: found.Release}, &layers{})
		}
	}
}

// whole returns a block as a map, with its nested blocks. Those that are dynamic or repeated are unknown.
func (s scope) whole(block *hclsyntax.Block) *values.Value {
	tree := s.arguments(block)
	for _, inner := range block.Body.Blocks {
		name := typeOf(inner)
		v := partial.Unknown(posOf(inner.TypeRange), name)
		if inner.Type != "dynamic" && name != "set" && tree.Get(name) == nil {
			v = s.whole(inner)
		}
		tree = tree.With([]string{name}, v)
	}
	return tree
}

func (i instance) installLocal(r *helm.Release, dir string, l *layers) {
	if i.Relevant(dir) || repo.IsAboutNVIDIA(r.Merge().All) {
		i.Take(filepath.Join(dir, "Chart.yaml"), filepath.Join(dir, "values.yaml"))
		i.install(repo.Step{Release: r, Local: func(d *repo.Deployment) { chart.Install(d, dir, r) }}, l)
	}
}

func (i instance) install(step repo.Step, l *layers) {
	i.Take(i.read...)
	if i.off.Message != "" {
		i.unused(step.Release.Chart)
		return
	}
	i.spend(releaseSteps)
	if err := cmp.Or(i.err, l.unreadable); err != nil {
		i.fail(step.Release.Pos, err)
		return
	}
	for _, note := range l.refusals {
		i.remark(note, func(d *repo.Deployment) { d.Refuse(note.Pos, "%s", note.Message) })
	}
	if i.scripts[i.alias] == nil {
		i.scripts[i.alias] = &repo.Script{}
	}
	step.Label = i.address
	step.Unsure = i.unsure
	i.scripts[i.alias].Steps = append(i.scripts[i.alias].Steps, step)
}

// releaseSteps is what a release counts against the root's budget, since each is compared with the others.
const releaseSteps = 2000

func (r *run) remark(note diag.Note, record func(d *repo.Deployment)) {
	r.remarks = append(r.remarks, remark{note, record})
}

func (i instance) unused(chart site.Chart) {
	i.switches = append(i.switches, i.offBy...)
	i.remark(i.off, func(d *repo.Deployment) { d.Unused(chart, i.off.Pos, "%s", i.off.Message) })
}

func (i instance) unread(chart site.Chart, pos diag.Pos, format string, args ...any) {
	if i.off.Message != "" {
		i.unused(chart)
		return
	}
	i.remark(diag.Notef(pos, format, args...), func(d *repo.Deployment) { d.Unread(chart, pos, format, args...) })
}

// layers gathers the values of a release.
type layers struct {
	instance
	all        []helm.Layer
	refusals   []diag.Note
	unreadable error
}

// items returns those of an argument that is a list. Where it joins lists, one that is unknown hides only its own items.
func (s scope) items(e hclsyntax.Expression) []*values.Value {
	if call, isCall := e.(*hclsyntax.FunctionCallExpr); isCall && call.Name == "concat" && !call.ExpandFinal {
		var all []*values.Value
		for _, arg := range call.Args {
			all = append(all, s.items(arg)...)
		}
		return all
	}
	if e == nil {
		return nil
	}
	list := s.value(e)
	if partial.IsUnknown(list) {
		return []*values.Value{list}
	}
	return list.Items()
}

func (l *layers) miss(v *values.Value) {
	l.all = append(l.all, helm.Missing(partial.FirstUnknown(v).Pos(), "the values of %s depend on %s, which the files do not settle", l.address, partial.Cause(v)))
}

func (l *layers) addValues(body *hclsyntax.Body) {
	for _, text := range l.items(expressionOf(body, "values")) {
		if !text.IsSet() {
			continue
		}
		tree, err := text.Document()
		switch {
		case err == nil && (tree.Kind() == values.Map || !tree.IsSet()):
			l.all = append(l.all, helm.Inline(tree))
		case partial.FirstUnknown(text) != nil:
			l.miss(text)
		default:
			l.unreadable = cmp.Or(l.unreadable, err, diag.Errorf(text.Pos(), "values must be a map, and this is %s", tree.Kind()))
		}
	}
}

// addSets adds the entries of set or its like, which are blocks in the provider's version 2, and a list in version 3.
func (l *layers) addSets(body *hclsyntax.Body, argument string) {
	for _, entry := range slices.Concat(l.nested(body, argument), l.items(expressionOf(body, argument))) {
		name := entry.Get("name")
		value := cmp.Or(entry.Get("value"), values.NewNull(entry.Pos()))
		if argument == "set_sensitive" || argument == "set_wo" {
			value = l.conceal(value, partial.Unknown(name.Pos(), argument))
		}
		kind := entry.Get("type")
		switch {
		case partial.IsUnknown(entry):
			l.miss(entry)
		case partial.IsOpen(name):
			l.miss(name)
		case partial.IsOpen(kind):
			l.addSet(name, kind, false)
		case kind.Text() == "literal":
			// The provider reads such a value as YAML, and does not split the name at its dots.
			doc, _ := decoded(value.Sliceable())
			l.all = append(l.all, helm.Inline(values.NewMap(name.Pos(), values.F(name.Text(), doc))))
		case name.IsScalar():
			l.addSet(name, value, kind.Text() == "string")
		}
	}
}

func (l *layers) addSet(name, value *values.Value, asString bool) {
	pos := value.Pos()
	if value.Kind() == values.List {
		items := slices.DeleteFunc(slices.Clone(value.Items()), func(v *values.Value) bool { return !v.IsSet() })
		list, _ := l.interleave(pos, items, values.NewString(pos, ","))
		value = values.NewString(pos, fmt.Sprintf("{%s}", list.Text()))
	}
	found, err := helm.SetFlag(values.Concat(pos, name, values.NewString(pos, "="), value), asString)
	if err != nil {
		l.refusals = append(l.refusals, diag.Notef(pos, `Terraform will fail to set %s in %s: Helm takes what follows a comma for another key; write \\, for a comma, or use values`, name.Text(), l.address))
		found = []helm.Layer{helm.SetValue(name.Text(), value)}
	}
	l.all = append(l.all, found...)
}

func (m *module) isAboutNVIDIA(block *hclsyntax.Block) bool {
	written := block.Range()
	return repo.HasWords(parseFile(m.Repo, written.Filename).text[written.Start.Byte:written.End.Byte])
}

// remote records a module that was not given, if its source or its arguments show that it installs one of NVIDIA's charts.
func (i instance) remote(block *hclsyntax.Block) {
	if !i.isAboutNVIDIA(block) {
		return
	}
	arguments := i.arguments(block).Without("depends_on").Without("providers")
	var charts []site.Chart
	add := func(chart site.Chart, found bool) {
		if found && !slices.Contains(charts, chart) {
			charts = append(charts, chart)
		}
	}
	add(helm.ChartIn(arguments.Get("source").Text()))
	for _, f := range arguments.Walk() {
		switch {
		case f.Key == "chart" || f.Key == "chart_name":
			add(helm.ChartNamed(f.Value.Text()))
		case f.Value.Text() == "true" && switchName.MatchString(f.Key):
			add(helm.ChartIn(f.Key))
		}
	}
	for _, chart := range charts {
		i.unread(chart, posOf(block.TypeRange), "%s installs it, and that module's source was not given", i.address)
	}
}

var switchName = regexp.MustCompile(`^(enable|install|deploy)_|_enabled?$`)
