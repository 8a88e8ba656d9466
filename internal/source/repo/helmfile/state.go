package helmfile

import (
	"cmp"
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

// The limits of one environment.
const (
	maxDepth = 16
	// maxSteps limits the files, releases, templates and entries of their lists, each as often as it is used.
	maxSteps = 100_000
	// A file costs fileCost, and one step for each bytesPerStep of a state.
	fileCost     = 10
	bytesPerStep = 128
)

// A run reads a helmfile, and all that it takes in, for one environment.
type run struct {
	d           *repo.Deployment
	environment string
	*renderer

	steps, depth int
	exhausted    bool

	// declared are the environments that the files have.
	declared []string
	// mayHaveOthers is set if which those are depends on the environment, and found are those for which there are files.
	mayHaveOthers bool
	found         []string

	failure  error
	releases []*release
	unread   []diag.Note
}

// A state is a helmfile with its bases.
type state struct {
	// dir is where its paths begin, also those of its bases.
	dir  string
	spec *values.Value
	stateValues
	// partial is set if a base could not be read.
	partial bool
}

// A parent is what a helmfile passes to one of its helmfiles.
type parent struct {
	stateValues
	spec      *values.Value
	selectors *values.Value
	// installed is unknown if it is not known whether the helmfile is taken in.
	installed *values.Value
}

func load(d *repo.Deployment, environment string) *run {
	r := &run{d: d, environment: environment, renderer: newRenderer(d)}
	r.visit(d.Root, parent{})
	return r
}

func (r *run) fail(err error) { r.failure = cmp.Or(r.failure, err) }

// spend counts work, and reports whether the run may go on.
func (r *run) spend(pos diag.Pos, steps int) bool {
	r.steps += steps
	if r.steps > maxSteps || r.depth > maxDepth {
		r.exhausted = true
		r.fail(diag.Errorf(pos, "helmfiles, bases or templates take each other in, or are over the limit of %d levels or %d steps", maxDepth, maxSteps))
	}
	return !r.exhausted
}

func (r *run) visit(path string, from parent) {
	r.depth++
	defer func() { r.depth-- }()
	s := r.file(path, state{dir: filepath.Dir(path), stateValues: from.stateValues})
	s.spec = mergeSpecs(from.spec, s.spec, appendLists)
	environments := s.spec.Get("environments")
	for _, name := range environments.Keys() {
		if !strings.Contains(name, "${") && !slices.Contains(r.declared, name) {
			r.declared = append(r.declared, name)
		}
	}
	if r.environment == defaultEnvironment || r.environment != anyEnvironment && r.isFor(&s, from) {
		for _, spec := range r.entries(s.spec.Get("releases"), path) {
			r.addRelease(&s, spec, from)
		}
	}
	for _, entry := range r.entries(s.spec.Get("helmfiles"), path) {
		// A helmfile that takes nothing from its parent may also be run by itself.
		if r.isFor(&s, from) || entry.Get("values") == nil && entry.Get("inherits") == nil {
			r.visitChild(&s, entry, from)
		}
	}
}

// isFor reports whether a state is for the run's environment. helmfile skips one that lacks
// it. Only for the default does it go on, though a state that lists others is seldom written for that.
func (r *run) isFor(s *state, from parent) bool {
	environments := s.spec.Get("environments")
	switch {
	case r.environment == anyEnvironment, environments.Get(r.environment) != nil:
		return true
	case len(environments.Keys()) == 0:
		return r.environment == defaultEnvironment || s.partial || from.visible() != nil
	case r.environment == defaultEnvironment:
		return len(r.declared) == 0
	}
	return s.partial || helm.HasUnknownKeys(environments)
}

// entries returns those entries of a list in a file that are known.
func (r *run) entries(list *values.Value, path string) []*values.Value {
	var known []*values.Value
	for _, entry := range itemsOf(list) {
		if entry.Kind() == values.Map {
			known = append(known, entry)
		} else if entry.IsPlaceholder() && r.d.Mentions(path) {
			r.unread = append(r.unread, diag.Notef(entry.Pos(), "what the helmfile deploys depends on %s", entry.Text()))
		}
	}
	return known
}

// itemsOf returns the items of a list. An unknown list has one item, which is unknown.
func itemsOf(list *values.Value) []*values.Value {
	if list.IsPlaceholder() {
		return []*values.Value{list}
	}
	return list.Items()
}

func (r *run) visitChild(s *state, entry *values.Value, from parent) {
	child := parent{selectors: cmp.Or(entry.Get("selectors"), from.selectors), installed: cmp.Or(entry.Get("installed"), from.installed)}
	for _, key := range entry.Get("inherits").Items() {
		if key.Text() == "environments" {
			child.defaults = s.defaults
			child.environment = s.visible()
		} else {
			child.spec = child.spec.With([]string{key.Text()}, s.spec.Get(key.Text()))
		}
	}
	child.overrides = r.valuesOf(&state{dir: s.dir}, entry.Get("values"), nil)
	name := entry.Get("path")
	paths, _ := r.resolve(s.dir, name)
	if len(paths) == 0 && repo.IsAboutNVIDIA(entry) {
		r.unread = append(r.unread, diag.Notef(name.Pos(), "the helmfile %s was not given", withoutCredentials(name.Text())))
	}
	for _, path := range paths {
		if r.d.IsFile(path) {
			r.visit(path, child)
		}
		for _, file := range r.d.List(path) {
			if stateFileName.MatchString(file) {
				r.visit(file, child)
			}
		}
	}
}

var (
	partSeparator = regexp.MustCompile(`\n---\r?\n`)
	// bareAction matches an action that is not within a string of YAML.
	bareAction = regexp.MustCompile(`(?m)^[^#'"\n]*\{\{`)
)

// file reads the parts of a file in turn. Each sees the state values of those before it, and replaces their lists.
func (r *run) file(path string, s state) state {
	if !r.spend(diag.Pos{File: path}, fileCost) {
		return s
	}
	r.d.Take(path)
	text, err := r.d.Text(path)
	if err != nil {
		r.fail(err)
		return s
	}
	whole := values.FileText(path, text)
	start := 0
	for _, separator := range append(partSeparator.FindAllIndex(text, -1), []int{len(text), len(text)}) {
		part := whole.Slice(start, min(separator[0]+1, len(text)))
		start = separator[1]
		if !r.spend(part.Pos(), 1+len(part.Text())/bytesPerStep) {
			break
		}
		spec, err := r.part(path, part, s)
		if err != nil {
			r.skip(path, part, err)
			s.partial = true
			s.defaults = mergeValues(s.defaults, unseen(part.Pos(), path))
			continue
		}
		next := r.absorb(spec, s)
		next.spec = mergeSpecs(s.spec, next.spec, replaceLists)
		s = next
	}
	return s
}

// part returns one part of a file. Before version 1, helmfile took every
// file for a template, and ran it twice so that a part could see its own values.
func (r *run) part(path string, text *values.Value, s state) (*values.Value, error) {
	hasActions := strings.Contains(text.Text(), "{{")
	isTemplate := filepath.Ext(path) == ".gotmpl"
	if !hasActions || !isTemplate && !bareAction.MatchString(text.Text()) {
		return plainSpec(text)
	}
	r.mayHaveOthers = r.mayHaveOthers || strings.Contains(text.Text(), "environments:") && strings.Contains(text.Text(), ".Environment")
	source := gotemplate.Inline(text)
	spec, err := r.spec(source, s.dir, r.data(&s))
	if err == nil && isTemplate || gotemplate.IsLimit(err) {
		return spec, err
	}
	blind := s
	blind.defaults = mergeValues(unseen(text.Pos(), "a state value"), s.defaults)
	if first, firstErr := r.spec(source, s.dir, r.data(&blind)); firstErr == nil {
		s = r.absorb(first, s)
		spec, err = r.spec(source, s.dir, r.data(&s))
	}
	if err != nil && !isTemplate {
		if plain, plainErr := plainSpec(text); plainErr == nil && !strings.Contains(text.Text(), ": {{") {
			return plain, nil
		}
	}
	return spec, err
}

// skip records a part that cannot be read.
func (r *run) skip(path string, part *values.Value, err error) {
	isOurs := repo.IsAboutNVIDIA(part)
	r.exhausted = r.exhausted || gotemplate.IsLimit(err)
	switch {
	case isOurs && (r.exhausted || !strings.Contains(part.Text(), "{{")):
		r.fail(err)
	case isOurs, r.exhausted, r.d.Mentions(path), r.d.Relevant(path) && strings.Contains(part.Text(), "helmfiles:"):
		r.unread = append(r.unread, noteOf(part.Pos(), "the helmfile cannot be read", err))
	}
}

// noteOf puts a failure at its own position, or else at pos.
func noteOf(pos diag.Pos, what string, err error) diag.Note {
	if located, ok := errors.AsType[*diag.InputError](err); ok {
		return diag.Notef(located.Pos.Or(pos), "%s: %v", what, located.Err)
	}
	return diag.Notef(pos, "%s: %v", what, err)
}

// absorb returns the state of one part: its bases, itself, and the values that they add.
func (r *run) absorb(spec *values.Value, before state) state {
	s := before
	s.spec = nil
	r.depth++
	for _, name := range itemsOf(spec.Get("bases")) {
		base := state{partial: true}
		if paths, _ := r.resolve(s.dir, name); len(paths) == 1 && r.d.IsFile(paths[0]) {
			base = r.file(paths[0], state{dir: s.dir, stateValues: before.stateValues})
		} else if repo.IsAboutNVIDIA(name) {
			r.unread = append(r.unread, diag.Notef(name.Pos(), "the base %s was not given", withoutCredentials(name.Text())))
		}
		if base.partial {
			s.partial = true
			list := values.NewList(name.Pos(), unseen(name.Pos(), "a value of a base"))
			base.spec = mergeSpecs(base.spec, values.Nest([]string{"values"}, list), appendLists)
			s.environment = mergeValues(s.environment, list.Items()[0])
		}
		s.spec = mergeSpecs(s.spec, base.spec, appendLists)
	}
	r.depth--
	s.spec = mergeSpecs(s.spec, spec, appendLists)
	r.spend(spec.Pos(), len(s.spec.Get("releases").Items())+len(s.spec.Get("values").Items()))
	r.addValues(&s, before)
	return s
}

// A listRule says what a list does to an earlier one.
type listRule bool

const (
	appendLists  listRule = true
	replaceLists listRule = false
)

// mergeSpecs merges as helmfile merges its structs: what is empty changes nothing, and a template replaces one of its name whole.
func mergeSpecs(under, over *values.Value, lists listRule) *values.Value {
	if under.Kind() != values.Map || over.Kind() != values.Map {
		return mergeField(under, over, lists)
	}
	var fields []values.Field
	for _, f := range under.Fields() {
		later := over.Get(f.Key)
		switch {
		case f.Key == "templates", f.Key == "environments" && lists == replaceLists:
			kept := slices.DeleteFunc(slices.Clone(f.Value.Fields()), func(old values.Field) bool { return later.Get(old.Key) != nil })
			f.Value = values.NewMap(f.Pos, append(kept, later.Fields()...)...)
		default:
			f.Value = mergeSpecs(f.Value, later, lists)
		}
		fields = append(fields, f)
	}
	for _, f := range over.Fields() {
		if under.Get(f.Key) == nil {
			fields = append(fields, f)
		}
	}
	return values.NewMap(over.Pos(), fields...)
}

func mergeField(under, over *values.Value, lists listRule) *values.Value {
	isList := under.Kind() == values.List || over.Kind() == values.List
	isTrue, isBool := over.Bool()
	switch {
	case under == nil:
		return over
	case isList && lists == appendLists:
		return values.NewList(under.Pos(), slices.Concat(itemsOf(under), itemsOf(over))...)
	case isBool && !isTrue && under.IsSet(), over.Text() == "" && len(over.Items()) == 0 && len(over.Fields()) == 0:
		return under
	}
	return over
}
