package policystack

import (
	"cmp"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var (
	topKeys    = []string{"gpu", "stack", "policyNamespace", "selector", "placement", "global", "install"}
	globalKeys = []string{"remediationAction", "catalogSources"}
)

// lintLayers reports keys that Helm would merge silently and that nothing reads.
func (s *Stack) lintLayers(c *Cluster, report *report) {
	if !s.UsedBy(c) {
		return
	}
	for _, layer := range c.Layers {
		if len(s.elements) > 0 {
			s.lintTop(layer, report)
		}
		stack := layer.Get("stack")
		if stack.IsSet() && stack.Kind() != values.Map {
			report.errorf(LayerKeyUnknown, stack.Pos(), "stack must be a map of elements, and is %s", stack)
		}
		for _, f := range stack.Fields() {
			e := s.owner(c, f.Key)
			switch {
			case e == nil && f.Key != builtinName:
				report.errorf(LayerKeyUnknown, f.Pos, "stack.%s is not the key of any element", f.Key).suggest("one", f.Key, s.keys())
			case e == nil:
				report.unknownKeys(f.Value, "stack."+f.Key, specKeys)
			case !e.broken:
				l := layerLint{report: report, element: e, key: f.Key, layers: c.Layers}
				l.lint(f.Value)
			}
		}
	}
}

func (s *Stack) keys() []string {
	var keys []string
	for _, e := range s.elements {
		keys = append(keys, e.keys...)
	}
	return append(keys, builtinName)
}

func (s *Stack) lintTop(layer *values.Value, report *report) {
	for _, f := range layer.Fields() {
		hasDefault := func(e *Element) bool { return e.defaults.Get(f.Key) != nil }
		switch {
		case f.Key == "version" || f.Key == "channel":
			report.errorf(VersionInLayer, f.Pos, "%s is set in a layer, and belongs to one cluster", f.Key)
		case !slices.Contains(topKeys, f.Key) && !slices.ContainsFunc(s.elements, hasDefault):
			// Other tools keep their keys in the fleet's own values.yaml.
			if _, typo := diag.Nearest(f.Key, topKeys); typo || filepath.Dir(f.Pos.File) != filepath.Clean(s.dir) {
				report.errorf(LayerKeyUnknown, f.Pos, "nothing reads the key %s", f.Key).suggest("valid key", f.Key, topKeys)
			}
		}
	}
	report.unknownKeys(layer.Get("global"), "global", globalKeys)
}

func (r *report) unknownKeys(tree *values.Value, path string, valid []string) {
	for _, f := range tree.Fields() {
		if !slices.Contains(valid, f.Key) {
			r.errorf(LayerKeyUnknown, f.Pos, "nothing reads the key %s.%s", path, f.Key).suggest("valid key", f.Key, valid)
		}
	}
}

// A layerLint checks the values that a cluster's layers give to one element.
type layerLint struct {
	*report
	element *Element
	key     string
	layers  []*values.Value
}

func (l layerLint) lint(tree *values.Value) {
	path := "stack." + l.key
	defaults := l.element.defaults.Get("stack", l.key)
	l.unknownKeys(tree.Get("config"), path+".config", defaults.Get("config").Keys())
	if l.element.discovers() {
		l.lintDiscovered(tree, path)
		return
	}
	l.unknownKeys(tree, path, specKeys)
	if toggles := tree.Get("toggles").Fields(); len(toggles) > 0 {
		names := entryNames(defaults)
		for _, layer := range l.layers {
			names = append(names, entryNames(layer.Get("stack", l.key))...)
		}
		for _, f := range toggles {
			if !slices.Contains(names, f.Key) {
				l.errorf(LayerKeyUnknown, f.Pos, "the toggle %s names no entry of element %s", f.Key, l.element.name).suggest("entry", f.Key, names)
			}
		}
	}
	l.lintOperators(tree.Field("operatorPolicies"), path+".operatorPolicies", defaults.Get("operatorPolicies").Keys())
}

// lintDiscovered checks the keys of an element of version 4. Its reader reports the names that stand for nothing.
func (l layerLint) lintDiscovered(tree *values.Value, path string) {
	for _, f := range omit(tree, specKeys4...).Fields() {
		p := l.errorf(LayerKeyUnknown, f.Pos, "nothing reads the key %s.%s", path, f.Key)
		p.suggest("valid key", f.Key, specKeys4)
		p.Fix = cmp.Or(replacedIn4[f.Key], p.Fix)
	}
}

func entryNames(tree *values.Value) []string {
	names := tree.Get("operatorPolicies").Keys()
	for _, list := range listKeys {
		for _, item := range tree.Get(list).Items() {
			names = append(names, item.Get("name").Text())
		}
	}
	return names
}

func (l layerLint) lintOperators(given values.Field, path string, known []string) {
	if given.Value.IsScalar() || given.Value.Kind() == values.List && l.element.chart.major >= declaringMajor {
		l.errorf(OperatorMalformed, given.Pos, "%s must be a map by name, and is %s", path, given.Value.Kind()).fixf("move each operator under its name")
	}
	for _, f := range given.Value.Fields() {
		declares := func(layer *values.Value) bool {
			return layer.Get("stack", l.key, "operatorPolicies", f.Key, "policyRef") != nil
		}
		switch {
		case f.Value.Kind() != values.Map:
			l.errorf(OperatorMalformed, f.Pos, "%s.%s must be a map, and is %s", path, f.Key, f.Value.Kind()).
				fixf("to turn it off, set its enabled to false")
		case !slices.Contains(known, f.Key) && !slices.ContainsFunc(l.layers, declares):
			l.errorf(OperatorMalformed, f.Pos, "element %s has no operator %s, and no layer gives it a policyRef", l.element.name, f.Key).
				suggest("operator", f.Key, known)
		}
	}
}
