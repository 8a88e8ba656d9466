package terraform

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty/convert"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func isVarFile(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, ".json"), ".tfvars")
}

// varFiles returns the files of variables that a root loads by itself, from the weakest to the strongest, and those that -var-file may name.
func varFiles(r *repo.Repo, dir string) (automatic, environments []string) {
	for _, name := range []string{"terraform.tfvars", "terraform.tfvars.json"} {
		if path := filepath.Join(dir, name); r.IsFile(path) {
			automatic = append(automatic, path)
		}
	}
	for _, path := range r.List(dir) {
		if strings.HasSuffix(strings.TrimSuffix(path, ".json"), ".auto.tfvars") {
			automatic = append(automatic, path)
		}
	}
	owners := varFilesByModule(r)
	environments = slices.Clone(owners[dir])
	for _, path := range owners[""] {
		if declaresMost(r, dir, path) {
			environments = append(environments, path)
		}
	}
	return automatic, slices.DeleteFunc(environments, func(path string) bool {
		return slices.Contains(automatic, path) || repo.IsSample(filepath.Base(path))
	})
}

type ownersKey struct{}

// varFilesByModule returns the files of variables by the nearest module at or above them, or by "" if there is none.
func varFilesByModule(r *repo.Repo) map[string][]string {
	return repo.Memo(r, ownersKey{}, func() map[string][]string {
		owners := map[string][]string{}
		for _, path := range r.Files() {
			if !isVarFile(path) {
				continue
			}
			dir := filepath.Dir(path)
			for len(sourcesIn(r, dir)) == 0 && dir != "" {
				above := filepath.Dir(dir)
				if above == dir {
					above = ""
				}
				dir = above
			}
			owners[dir] = append(owners[dir], path)
		}
		return owners
	})
}

func declaresMost(r *repo.Repo, dir, path string) bool {
	f := parseFile(r, path)
	if f.err != nil {
		return false
	}
	declared := 0
	for name := range f.body.Attributes {
		if configOf(r, dir).byAddress["variable."+name] != nil {
			declared++
		}
	}
	return 2*declared > len(f.body.Attributes)
}

func (r *run) rootModule(varFiles []string) *module {
	r.Take(varFiles...)
	m := r.newModule(".")
	m.argument = func(name string) *values.Value {
		var input *values.Value
		for _, path := range slices.Backward(varFiles) {
			if isUnit(path) {
				input = r.inputOf(path, name)
			} else if v := m.fromVarFile(path, name); v != nil {
				return v
			}
		}
		return input
	}
	return m
}

// fromVarFile returns what a file gives a variable, or nil. A file that does not parse, such as an encrypted one, may give it anything.
func (m *module) fromVarFile(path, name string) *values.Value {
	if isJSON(path) {
		documents, err := m.Documents(path)
		if err != nil {
			return m.unknownIn(path)
		}
		return values.Merge(documents...).Get(name)
	}
	f := parseFile(m.Repo, path)
	if f.err != nil {
		return m.unknownIn(path)
	}
	return scope{module: m}.attribute(f.body, name)
}

func (m *module) variable(block *hclsyntax.Block) *values.Value {
	name := block.Labels[0]
	s := scope{module: m}
	v := m.argument(name)
	unknown := partial.Unknown(posOf(block.TypeRange), "var."+name)
	if v == nil && m.depth == 0 {
		if slices.Contains(m.open, "var."+name) {
			return unknown
		}
		m.defaults = append(m.defaults, "var."+name)
	}
	if v == nil || v.Kind() == values.Null && s.attribute(block.Body, "nullable").Text() == "false" {
		v = s.attribute(block.Body, "default")
	}
	if v == nil {
		return unknown
	}
	if s.attribute(block.Body, "sensitive").Text() == "true" {
		return m.conceal(v, unknown)
	}
	if constraint := block.Body.Attributes["type"]; constraint != nil {
		return m.conform(v, constraint.Expr)
	}
	return v
}

// conceal returns the unknown value that takes the place of a sensitive one, which is masked wherever its line is shown.
func (r *run) conceal(v, unknown *values.Value) *values.Value {
	learn(v)
	if v.Kind() == values.Null {
		return v
	}
	return unknown
}

func learn(v *values.Value) {
	if v.IsScalar() {
		secret.Learn(values.NewMap(v.Pos(), values.F("password", v)))
	}
	for _, item := range v.Items() {
		learn(item)
	}
	for _, f := range v.Fields() {
		learn(f.Value)
	}
}

// concealVariable conceals a sensitive variable even if no release uses it, since its value may share a line with one that a finding shows.
func (m *module) concealVariable(block *hclsyntax.Block) {
	if block.Body.Attributes["sensitive"] != nil {
		_ = m.meter(m.unrelated, maxUnrelatedSteps, func() { m.variable(block) }) // Whatever uses the variable reports a limit.
	}
}

// conform converts a value to a variable's type, and fills in the defaults of its optional attributes.
func (m *module) conform(v *values.Value, constraint hclsyntax.Expression) *values.Value {
	constraint, defaults := m.withDefaults(constraint)
	if partial.IsUnknown(v) || m.err != nil {
		return v
	}
	wanted, optional, problems := typeexpr.TypeConstraintWithDefaults(constraint)
	if problems.HasErrors() {
		return v
	}
	given := m.toCty(v, true)
	if optional != nil && !given.IsNull() {
		given = optional.Apply(given)
	}
	converted, err := convert.Convert(given, wanted)
	if err != nil {
		return v
	}
	return m.fromCty(converted, posOf(constraint.Range()), append(defaults, v)...)
}

// withDefaults evaluates the defaults of a type's optional attributes, which HashiCorp's library would do without limits. It
// returns the type with the results in their place, and each result under its name.
func (m *module) withDefaults(constraint hclsyntax.Expression) (hclsyntax.Expression, []*values.Value) {
	var defaults []*values.Value
	switch e := constraint.(type) {
	case *hclsyntax.FunctionCallExpr:
		call := *e
		call.Args = slices.Clone(e.Args)
		if len(e.Args) > 0 {
			call.Args[0], defaults = m.withDefaults(e.Args[0])
		}
		if e.Name == "optional" && len(e.Args) > 1 {
			v := scope{module: m}.value(e.Args[1])
			call.Args[1] = &hclsyntax.LiteralValueExpr{Val: m.toCty(v, true), SrcRange: e.Args[1].Range()}
			defaults = append(defaults, v)
		}
		return &call, defaults
	case *hclsyntax.TupleConsExpr:
		tuple := *e
		tuple.Exprs = slices.Clone(e.Exprs)
		for i, item := range e.Exprs {
			tuple.Exprs[i], _ = m.withDefaults(item)
		}
		return &tuple, nil
	case *hclsyntax.ObjectConsExpr:
		object := *e
		object.Items = slices.Clone(e.Items)
		for i, item := range e.Items {
			var below []*values.Value
			object.Items[i].ValueExpr, below = m.withDefaults(item.ValueExpr)
			for _, v := range below {
				defaults = append(defaults, values.Nest([]string{scope{module: m}.value(item.KeyExpr).Text()}, v))
			}
		}
		return &object, defaults
	}
	return constraint, nil
}
