package ansible

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func (s scope) k8sModule(t task) {
	state := s.arg(t, "state")
	if state.Text() == "absent" {
		return
	}
	pos := t.tree.Pos()
	// The module fills in what a definition lacks.
	defaults := values.NewMap(pos,
		values.F("apiVersion", cmp.Or(s.arg(t, "api_version", "api", "version"), values.NewString(pos, "v1"))), values.F("kind", s.arg(t, "kind")),
		values.F("metadata", values.NewMap(pos, values.F("name", s.arg(t, "name")), values.F("namespace", s.arg(t, "namespace")))),
	)
	definitions := listOf(s.arg(t, "resource_definition", "definition", "inline"))
	if src := s.arg(t, "src"); src != nil {
		definitions = append(definitions, s.onHost(src))
	}
	for _, template := range listOf(s.arg(t, "template")) {
		definitions = append(definitions, s.source(cmp.Or(template.Get("path"), template), true))
	}
	for _, definition := range definitions {
		if state.Text() == "patched" {
			s.patch(values.Merge(defaults, decoded(definition)))
		} else {
			s.applyText(definition, defaults)
		}
	}
}

// applyText applies an object, or the objects of a text, if any of them is one of NVIDIA's components.
func (s scope) applyText(text, defaults *values.Value) {
	objects := []*values.Value{text}
	if text.Kind() == values.String {
		var err error
		objects, err = text.Documents()
		if chart, named := helm.ChartIn(text.Text()); err != nil && named && repo.CarriesValues(text.Text()) {
			s.Take(s.read...)
			s.sight(chart, text.Pos(), "the object is not valid YAML with what the files settle of its template")
		}
	}
	objects = slices.Clone(objects)
	for i, object := range objects {
		objects[i] = values.Merge(defaults, object)
	}
	if !slices.ContainsFunc(objects, repo.IsComponent) {
		return
	}
	s.Take(s.read...)
	for _, object := range objects {
		switch {
		case s.turnedOff(repo.ChartOf(object), object.Pos()):
			continue
		case isPolicy(object) && s.hasOperator():
			s.patch(object)
		case repo.IsComponent(object) || partial.FirstUnknown(object) == nil:
			s.own.Apply(object, s.gate.state().unsure)
		}
	}
}

func isPolicy(object *values.Value) bool {
	ref := repo.RefOf(object)
	return ref.Kind == "ClusterPolicy" && ref.Group == "nvidia.com"
}

func isOperator(step repo.Step) bool { return step.Release.Chart == site.OperatorChart }

func (s scope) hasOperator() bool {
	return slices.ContainsFunc(s.own.Steps, isOperator) || slices.ContainsFunc(s.own.Objects, isPolicy)
}

// patch merges a part of an object over what earlier tasks made of it. The chart's values have the keys of the ClusterPolicy's spec.
func (s scope) patch(part *values.Value) {
	state := s.gate.state()
	if state.off != nil {
		return
	}
	over := func(under, part *values.Value) *values.Value {
		if state.unsure != nil {
			return partial.Either(state.unsure, under, values.Merge(under, part))
		}
		return values.Merge(under, part)
	}
	for i, object := range s.own.Objects {
		if isPolicy(object) && isPolicy(part) || repo.RefOf(object) == repo.RefOf(part) {
			s.own.Objects[i] = over(object, part)
		}
	}
	for _, step := range s.own.Steps {
		if isOperator(step) && isPolicy(part) && len(step.Release.Under) == 0 {
			all := cmp.Or(step.Release.Merge().All, values.NewMap(part.Pos()))
			step.Release.Layers = append(slices.Clip(step.Release.Layers), helm.Inline(changed(part.Get("spec"), over(all, part.Get("spec")))))
		}
	}
}

// changed returns the values of a tree at the paths that a patch has.
func changed(patch, tree *values.Value) *values.Value {
	if patch.Kind() != values.Map || tree.Kind() != values.Map {
		return tree
	}
	var fields []values.Field
	for _, f := range patch.Fields() {
		f.Value = changed(f.Value, tree.Get(f.Key))
		fields = append(fields, f)
	}
	return values.NewMap(patch.Pos(), fields...)
}
