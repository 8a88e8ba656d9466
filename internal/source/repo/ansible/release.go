package ansible

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// An invocation is a call of helm install or upgrade, which the module makes too.
type invocation struct {
	pos diag.Pos
	// spec has name, namespace, chart, repository and version.
	spec  *values.Value
	reuse bool
	// files returns the texts or trees of -f, and sets has the arguments of the other flags by their names.
	files func() []*values.Value
	sets  map[string][]*values.Value
	// unknown is an argument that may be any flag.
	unknown      *values.Value
	postRenderer *values.Value
	// context names the cluster, and is empty for the host's current one.
	context string
}

func contextOf(kubeconfig, context *values.Value) string {
	return strings.TrimSpace(kubeconfig.Text() + " " + context.Text())
}

// setFlags are in the order of MergeValues in Helm's pkg/cli/values/options.go, whatever their order in the command.
var setFlags = []string{"set-json", "set", "set-string", "set-file", "set-literal"}

func (s scope) failIfLimited(t task) {
	if s.Err != nil && repo.IsAboutNVIDIA(t.tree) {
		s.Fail(&diag.InputError{Pos: t.tree.Pos(), Err: s.Err})
	}
}

func (s scope) repositoryModule(t task) {
	s.addRepository(s.arg(t, "repo_name", "name"), s.arg(t, "repo_url", "url"))
}

func (s scope) addRepository(name, url *values.Value) {
	if url != nil && s.gate.state().off == nil {
		s.repositories[name.Text()] = url
	}
}

func (s scope) helmModule(t task) {
	pos := t.tree.Pos()
	spec := values.NewMap(pos,
		values.F("name", s.arg(t, "release_name", "name")), values.F("namespace", s.arg(t, "release_namespace", "namespace")),
		values.F("chart", s.arg(t, "chart_ref")), values.F("repository", s.arg(t, "chart_repo_url")), values.F("version", s.arg(t, "chart_version")),
	)
	if state := s.arg(t, "release_state", "state"); state.Text() == "absent" {
		s.gate = shut(state.Pos(), "the task removes the release")
	} else if partial.IsOpen(state) {
		s = s.unsure(state.Pos(), "state")
	}
	// --reset-values, which the module passes unless it is told not to, beats --reuse-values.
	reset := s.arg(t, "reset_values")
	call := invocation{pos: pos, spec: spec, reuse: isTrue(s.arg(t, "reuse_values")) && reset != nil && !isTrue(reset), sets: map[string][]*values.Value{}}
	call.postRenderer = s.arg(t, "post_renderer")
	call.context = contextOf(s.arg(t, "kubeconfig", "kubeconfig_path"), s.arg(t, "context", "kube_context"))
	call.files = func() []*values.Value {
		var files []*values.Value
		for _, name := range listOf(s.arg(t, "values_files")) {
			files = append(files, s.onHost(name))
		}
		return append(files, s.arg(t, "release_values", "values"))
	}
	for _, entry := range listOf(s.arg(t, "set_values")) {
		kind := entry.Get("value_type")
		switch value := entry.Get("value"); {
		case partial.IsOpen(entry) || partial.IsOpen(kind):
			call.unknown = partial.FirstUnknown(entry)
		case value == nil:
			continue
		case cmp.Or(kind.Text(), "raw") == "raw":
			// The module leaves this one unquoted in its command.
			call.sets["set"] = append(call.sets["set"], cmp.Or(cmp.Or(wordsOf(value)...), value))
		default:
			call.sets["set-"+kind.Text()] = append(call.sets["set-"+kind.Text()], value)
		}
	}
	s.install(call)
}

func (s scope) install(call invocation) {
	name := call.spec.Get("chart")
	alias, _, _ := strings.Cut(name.Text(), "/")
	r := helm.FromArguments(call.spec.With([]string{"repository"}, cmp.Or(call.spec.Get("repository"), s.repositories[alias])))
	r.Object = strings.TrimSpace("release " + r.Install.Release)
	dir := cmp.Or(s.find(name, "files")...)
	isLocal := dir != "" && !partial.IsOpen(name) && call.spec.Get("repository") == nil && chart.Is(s.Repo, dir)
	if name == nil || r.Chart == "" && !partial.IsOpen(name) && !s.Mentions(call.pos.File) && (!isLocal || !s.Relevant(dir)) {
		return
	}
	l := layers{scope: s}
	l.add(call)
	r.Layers = l.all
	if s.unrelated.Spend(0) != nil {
		r.Layers = append(r.Layers, helm.Missing(call.pos, "earlier tasks, which may set variables, are over the limit of %d steps", maxRootSteps))
	}
	r.Home = call.context
	r.PipeThrough(call.postRenderer)
	if isLocal {
		if s.Relevant(dir) || repo.IsAboutNVIDIA(r.Merge().All) {
			s.Take(filepath.Join(dir, "Chart.yaml"), filepath.Join(dir, "values.yaml"))
			s.addStep(repo.Step{Release: r, Local: func(d *repo.Deployment) { chart.Install(d, dir, r) }}, call.reuse, &l)
		}
		return
	}
	releases := helm.Installed(r, name)
	if suggested, found := helm.ChartIn(name.Text() + " " + r.Install.Release); found && len(releases) == 0 && partial.IsOpen(name) {
		s.sight(suggested, call.pos, "the chart depends on %s, which the files do not settle", partial.Cause(name))
	}
	for _, r := range releases {
		s.addStep(repo.Step{Release: r}, call.reuse, &l)
	}
}

// turnedOff reports whether the task does not run, and then records the chart as unused, if it is known.
func (s scope) turnedOff(chart site.Chart, pos diag.Pos) bool {
	state := s.gate.state()
	if state.off == nil || state.byDefault {
		return false
	}
	if _, recorded := s.unused[pos]; !recorded && chart != "" {
		s.unused[pos] = site.Sighting{Chart: chart, Note: *state.off}
	}
	return true
}

// sight records a release that cannot be judged, unless it is turned off.
func (s scope) sight(chart site.Chart, pos diag.Pos, format string, args ...any) {
	if !s.turnedOff(chart, pos) {
		s.unread[pos] = site.Sighting{Chart: chart, Note: diag.Notef(pos, format, args...)}
	}
}

// releaseSteps is what a release counts against the budget, since each is compared with the others.
const releaseSteps = 5000

func (s scope) addStep(step repo.Step, reuse bool, l *layers) {
	r := step.Release
	s.Take(s.read...)
	if s.turnedOff(r.Chart, r.Pos) {
		return
	}
	if !s.Spend(releaseSteps) {
		l.unreadable = &diag.InputError{Pos: r.Pos, Err: s.Err}
	}
	s.Fail(l.unreadable)
	s.refusals = append(s.refusals, l.refused...)
	step.Label = fmt.Sprintf("%s:%d", filepath.Base(r.Pos.File), r.Pos.Line)
	step.Unsure = s.gate.state() != state{}
	replaces := func(other repo.Step) bool {
		return other.SameRelease(step) && mayShareCluster(other.Release.Home, r.Home)
	}
	if reuse {
		earlier := []helm.Layer{helm.Missing(r.Pos, "the values that the release already has are reused")}
		for _, other := range s.own.Steps {
			if replaces(other) {
				earlier = other.Release.Layers
			}
		}
		r.Layers = slices.Concat(earlier, r.Layers)
		s.Spend(len(r.Layers))
	}
	if !step.Unsure {
		s.own.Steps = slices.DeleteFunc(s.own.Steps, replaces)
	}
	s.own.Steps = append(s.own.Steps, step)
}

// mayShareCluster reports whether two contexts may be one, as the current one may be any.
func mayShareCluster(a, b string) bool { return a == b || a == "" || b == "" }

// layers gathers the values of a release.
type layers struct {
	scope
	all        []helm.Layer
	refused    []diag.Note
	unreadable error
}

func (l *layers) miss(v *values.Value) {
	l.all = append(l.all, helm.Missing(partial.FirstUnknown(v).Pos(), "the values depend on %s, which the files do not settle", partial.Cause(v)))
}

func (l *layers) add(call invocation) {
	for _, file := range call.files() {
		l.addValues(file)
	}
	for _, flag := range setFlags {
		for _, argument := range call.sets[flag] {
			l.addSet(flag, argument)
		}
	}
	if call.unknown != nil {
		l.miss(call.unknown)
	}
}

func (l *layers) addValues(v *values.Value) {
	documents := []*values.Value{v}
	var err error
	if v.Kind() == values.String {
		documents, err = v.Documents()
	}
	for _, doc := range documents {
		if doc.IsSet() && doc.Kind() != values.Map {
			err = cmp.Or(err, diag.Errorf(doc.Pos(), "values must be a map, and this is %s", doc.Kind()))
		}
	}
	switch {
	case err == nil:
		for _, doc := range documents {
			l.all = append(l.all, helm.Inline(doc))
		}
	case partial.FirstUnknown(v) != nil:
		l.miss(v)
	default:
		l.unreadable = cmp.Or(l.unreadable, err)
	}
}

func (l *layers) addSet(flag string, argument *values.Value) {
	argument = asText(argument)
	if flag == "set" || flag == "set-string" {
		found, err := helm.SetFlag(argument, flag == "set-string")
		if problem, refused := errors.AsType[*diag.InputError](err); refused {
			l.refused = append(l.refused, diag.Notef(problem.Pos, "%v", problem.Err))
			found = []helm.Layer{helm.Missing(problem.Pos, "Helm refuses this --%s", flag)}
		}
		l.all = append(l.all, found...)
		return
	}
	pairs := []*values.Value{argument}
	if flag == "set-file" {
		pairs = partial.Split(argument, ",")
	}
	for _, pair := range pairs {
		path, _, hasValue := strings.Cut(pair.Text(), "=")
		if !hasValue || strings.Contains(path, "{") {
			l.all = append(l.all, helm.Missing(pair.Pos(), "the key of this --%s is not known", flag))
			continue
		}
		value := pair.Slice(len(path)+1, len(pair.Text()))
		switch flag {
		case "set-file":
			value = l.onHost(value)
		case "set-json":
			value = cmp.Or(decoded(value), partial.Unknown(value.Pos(), "JSON"))
		}
		l.all = append(l.all, helm.SetValue(path, value))
	}
}
