package argocd

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxParameterSets limits what all the generators of one ApplicationSet give, nested ones included.
const maxParameterSets = 20_000

var errTooMany = fmt.Errorf("the generators are over the limit of %d sets of parameters", maxParameterSets)

// A set is an ApplicationSet that is being expanded.
type set struct {
	d *repo.Deployment
	checkout
	spec *values.Value
	// isGo is set for Go templates, whose parameters are trees. The others' are flat maps of strings.
	isGo   bool
	engine *gotemplate.Engine
	// strict tells which values of a generator need parameters that are not there yet.
	strict *gotemplate.Engine
	// overriding is set within the later generators of a merge.
	overriding bool
	// traits has what each placeholder of an unknown cluster stands for.
	traits    map[string]trait
	generated int
}

func reconcileSet(d *repo.Deployment, object *values.Value) {
	if d.Live && len(d.FindAll(group, "Application", "")) > 0 {
		return // The dump has what the set has made.
	}
	spec := object.Get("spec")
	s := &set{d: d, checkout: checkoutOf(d, object), spec: spec, traits: map[string]trait{}}
	s.isGo, _ = spec.Get("goTemplate").Bool()
	strict := slices.ContainsFunc(spec.Get("goTemplateOptions").Items(), func(option *values.Value) bool { return option.Text() == "missingkey=error" })
	functions := map[string]gotemplate.Function{"normalize": normalize}
	s.engine = gotemplate.New(gotemplate.Options{Strict: strict, NoValue: "<no value>", Functions: functions})
	s.strict = gotemplate.New(gotemplate.Options{Strict: true, Functions: functions})
	var failure error
	for _, generator := range listed(spec.Get("generators")) {
		applications, err := s.applications(generator)
		failure = cmp.Or(failure, err)
		for _, application := range applications {
			d.Apply(application.With([]string{"metadata", "namespace"}, object.At("metadata.namespace")))
		}
	}
	if failure != nil && !d.Live {
		s.report(object, failure)
	}
}

func (s *set) report(object *values.Value, err error) {
	problem, placed := errors.AsType[*diag.InputError](err)
	if !placed {
		problem = &diag.InputError{Pos: s.spec.Locate("generators"), Err: err}
	}
	isAboutNVIDIA := repo.IsAboutNVIDIA(object)
	leadsToNVIDIA := slices.ContainsFunc(usesOf(object), func(u use) bool {
		target, found := s.locate(u.in, fixedPrefix(u.name))
		return found && fixedPrefix(u.name) != "." && hasComponent(s.Repo, target)
	})
	if isLimit(err) && isAboutNVIDIA {
		s.d.Fail(problem)
	} else if isAboutNVIDIA || leadsToNVIDIA {
		s.d.Unread("", problem.Pos, "%s cannot be expanded: %v", repo.RefOf(object), problem.Err)
	}
}

// applications returns those that one of the set's generators makes, and the first error among the others.
func (s *set) applications(generator *values.Value) (applications []*values.Value, failure error) {
	parameterSets, err := s.generate(generator)
	if err != nil {
		return nil, err
	}
	template := s.spec.Get("template")
	for _, f := range generator.Fields() {
		template = values.Merge(template, withoutEmpty(f.Value.Get("template")))
	}
	for _, parameters := range parameterSets {
		made, err := s.applicationsFor(template, parameters)
		if isLimit(err) {
			return nil, err
		}
		failure = cmp.Or(failure, err)
		applications = append(applications, made...)
	}
	return applications, failure
}

func isLimit(err error) bool { return gotemplate.IsLimit(err) || errors.Is(err, errTooMany) }

// applicationsFor returns the Application of one set of parameters or, for an unknown cluster, those of its bindings.
func (s *set) applicationsFor(template, parameters *values.Value) ([]*values.Value, error) {
	unbound, err := s.application(template, parameters)
	if err != nil {
		return nil, err
	}
	bindings := s.bindings(unbound)
	if len(bindings) == 0 {
		return []*values.Value{unbound}, nil
	}
	applications := make([]*values.Value, len(bindings))
	for i, b := range bindings {
		applications[i], err = s.bound(template, parameters, unbound, b)
		if err != nil {
			return nil, err
		}
	}
	return applications, s.count(len(bindings))
}

// withoutEmpty drops what a generator's template must spell out for the schema, and does not mean to override.
func withoutEmpty(tree *values.Value) *values.Value {
	if tree.Kind() != values.Map {
		return tree
	}
	var fields []values.Field
	for _, f := range tree.Fields() {
		f.Value = withoutEmpty(f.Value)
		if f.Value.Text() != "" || len(f.Value.Items()) > 0 || f.Value.Kind() == values.Map {
			fields = append(fields, f)
		}
	}
	return values.NewMap(tree.Pos(), fields...)
}

func (s *set) application(template, parameters *values.Value) (*values.Value, error) {
	rendered, err := s.fill(template, parameters)
	if err != nil {
		return nil, err
	}
	if text := s.spec.Get("templatePatch"); text.IsSet() {
		patch, err := s.patch(text, parameters)
		if err != nil {
			return nil, err
		}
		if patch.IsPlaceholder() {
			patch = values.Nest([]string{"spec", "sources"}, patch)
		}
		rendered = mergePatch(rendered, patch)
	}
	pos := template.Pos()
	return s.withBasePath(values.NewMap(pos,
		values.F("apiVersion", values.NewString(pos, group+"/v1alpha1")), values.F("kind", values.NewString(pos, "Application")),
		values.F("metadata", rendered.Get("metadata")), values.F("spec", rendered.Get("spec")),
	)), nil
}

func (s *set) patch(text, parameters *values.Value) (*values.Value, error) {
	if !s.isGo {
		text = asGoTemplate(text, parameters)
	}
	return s.engine.Values(gotemplate.Inline(text), parameters)
}

// fill runs each string of a tree as a template.
func (s *set) fill(tree, parameters *values.Value) (*values.Value, error) {
	if !s.isGo {
		tree, _ = gotemplate.MapStrings(tree, func(text *values.Value) (*values.Value, error) { return asGoTemplate(text, parameters), nil })
	}
	return s.engine.Strings(tree, parameters)
}

var tag = regexp.MustCompile(`(?s)\{\{.*?\}\}|\{\{`)

// asGoTemplate rewrites a template of the older style, in which {{a.b}} is a parameter if there is one, and otherwise stays.
func asGoTemplate(text, parameters *values.Value) *values.Value {
	if !strings.Contains(text.Text(), "{{") {
		return text
	}
	text = text.Sliceable()
	var parts []*values.Value
	done := 0
	for _, at := range tag.FindAllStringIndex(text.Text(), -1) {
		written := text.Text()[at[0]:at[1]]
		action := "{{" + strconv.Quote(written) + "}}"
		if name := strings.TrimSpace(strings.TrimSuffix(written[2:], "}}")); parameters.Get(name) != nil {
			action = "{{index . " + strconv.Quote(name) + "}}"
		}
		parts = append(parts, text.Slice(done, at[0]), values.NewString(text.PosAt(at[0]), action))
		done = at[1]
	}
	return values.Concat(text.Pos(), append(parts, text.Slice(done, len(text.Text())))...)
}

var notInName = regexp.MustCompile(`[^-a-z0-9.]`)

// normalized returns a string as a DNS name.
func normalized(text *values.Value) *values.Value {
	const longest = 253
	if text.IsPlaceholder() {
		return text
	}
	name := notInName.ReplaceAllString(strings.ToLower(text.Text()), "-")
	return values.NewString(text.Pos(), strings.Trim(name[:min(len(name), longest)], "-."))
}

func normalize(args ...*values.Value) (*values.Value, error) {
	if len(args) != 1 {
		return nil, errors.New("normalize takes one argument")
	}
	return normalized(args[0]), nil
}
