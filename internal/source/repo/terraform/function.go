package terraform

import (
	"errors"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// carriers are cty's functions that pass strings on whole, so that a string with an unknown part keeps its known parts.
var carriers = sync.OnceValue(func() map[string]function.Function {
	return map[string]function.Function{
		"chunklist": stdlib.ChunklistFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc,
		"element": stdlib.ElementFunc, "format": stdlib.FormatFunc, "keys": stdlib.KeysFunc, "reverse": stdlib.ReverseListFunc,
		"slice": stdlib.SliceFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc, "distinct": stdlib.DistinctFunc, "flatten": stdlib.FlattenFunc,
		"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
		"tostring": stdlib.MakeToFunc(cty.String),
	}
})

// standard are the others of cty's functions whose results are not much larger than their arguments.
var standard = sync.OnceValue(func() map[string]function.Function {
	return map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "contains": stdlib.ContainsFunc, "floor": stdlib.FloorFunc, "lower": stdlib.LowerFunc,
		"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "range": stdlib.RangeFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,
		"setintersection": stdlib.SetIntersectionFunc, "setsubtract": stdlib.SetSubtractFunc, "setunion": stdlib.SetUnionFunc, "sort": stdlib.SortFunc,
		"split": stdlib.SplitFunc, "substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc, "trim": stdlib.TrimFunc,
		"trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc,
		"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
	}
})

var predicates = map[string]func(string, string) bool{"startswith": strings.HasPrefix, "endswith": strings.HasSuffix, "strcontains": strings.Contains}

var errArgument = errors.New("the function does not take such an argument")

func (s scope) function(e *hclsyntax.FunctionCallExpr) (*values.Value, error) {
	pos := posOf(e.NameRange)
	if e.Name == "try" || e.Name == "can" {
		return s.attempt(e)
	}
	args := s.all(e.Args)
	if e.ExpandFinal {
		last := args[len(args)-1]
		if partial.IsUnknown(last) {
			return last, nil
		}
		args = append(args[:len(args)-1], last.Items()...)
	}
	if len(args) == 0 {
		return partial.Unknown(pos, e.Name), nil
	}
	if !s.note(s.budget.SpendOn(args...)) || !s.spend(growth(e.Name, args)) {
		return nil, nil
	}
	if f, found := carriers()[e.Name]; found {
		return s.compute(f, pos, args, true)
	}
	if f, found := standard()[e.Name]; found {
		return s.compute(f, pos, args, false)
	}
	switch {
	case e.Name == "merge":
		return partial.Overlay(pos, args...), nil
	case e.Name == "coalesce":
		if i := slices.IndexFunc(args, func(v *values.Value) bool { return v.Kind() >= values.List || v.Text() != "" }); i >= 0 {
			return args[i], nil
		}
		return nil, errArgument
	case len(args) == 1:
		return s.unary(e.Name, pos, args[0])
	}
	return s.ofSeveral(e.Name, pos, args)
}

var width = regexp.MustCompile(`%[^a-zA-Z%]*\d{4}`)

// growth returns the steps of a call that multiplies the sizes of its arguments.
func growth(name string, args []*values.Value) int {
	first := len(args[0].Text())
	rest := 1
	for _, arg := range args[1:] {
		text, _ := arg.MarshalJSON()
		rest += len(text)
	}
	switch name {
	case "format":
		if width.MatchString(args[0].Text()) {
			return maxResourceSteps
		}
		return strings.Count(args[0].Text(), "%") * (rest + 1000) / partial.BytesPerStep
	case "regex", "regexall":
		return first * rest / partial.BytesPerStep
	case "split":
		return rest / 2
	}
	return 0
}

func (s scope) attempt(e *hclsyntax.FunctionCallExpr) (*values.Value, error) {
	for _, arg := range e.Args {
		v, valid := s.try(arg)
		if e.Name == "can" && !partial.IsUnknown(v) || e.Name == "can" && !valid {
			return values.NewBool(posOf(e.NameRange), valid), nil
		}
		if valid {
			return v, nil
		}
	}
	return nil, errArgument
}

func (s scope) unary(name string, pos diag.Pos, arg *values.Value) (*values.Value, error) {
	if partial.IsUnknown(arg) {
		return arg, nil
	}
	switch name {
	case "yamlencode":
		return values.Embed(arg), nil
	case "jsonencode":
		text, err := arg.MarshalJSON()
		return values.Encoded(arg, string(text)), err
	case "yamldecode", "jsondecode":
		return decoded(arg)
	case "sensitive":
		return s.conceal(arg, partial.Unknown(pos, "sensitive")), nil
	case "nonsensitive", "abspath":
		return arg, nil
	case "trimspace":
		return partial.TrimSpace(arg), nil
	case "chomp":
		return arg.Slice(0, len(strings.TrimRight(arg.Text(), "\r\n"))), nil
	case "file":
		return s.existing(arg)
	}
	if partial.IsOpen(arg) {
		return partial.FirstUnknown(arg), nil
	}
	switch name {
	case "fileexists":
		if file := s.locate(arg); s.Covers(file) {
			return values.NewBool(pos, s.IsFile(file)), nil
		}
	case "basename":
		return values.NewString(arg.Pos(), path.Base(arg.Text())), nil
	case "length":
		if !arg.IsSet() {
			return nil, errArgument
		}
		return values.NewInt(arg.Pos(), len(arg.Items())+len(arg.Fields())+len([]rune(arg.Text()))), nil
	case "one":
		return append(slices.Clip(arg.Items()), values.NewNull(pos))[0], nil
	case "anytrue", "alltrue":
		decides := name == "anytrue"
		found := slices.ContainsFunc(arg.Items(), func(v *values.Value) bool { return v.Text() == strconv.FormatBool(decides) })
		if found || partial.FirstUnknown(arg) == nil {
			return values.NewBool(pos, found == decides), nil
		}
	}
	return partial.Unknown(pos, name), nil
}

func (s scope) ofSeveral(name string, pos diag.Pos, args []*values.Value) (*values.Value, error) {
	first := args[0]
	second := args[1]
	switch {
	case name == "lookup":
		if found := s.item(first, second); found != nil {
			return found, nil
		}
		if len(args) == 3 && first.IsSet() {
			return args[2], nil
		}
		return nil, errArgument
	case name == "templatefile":
		text, err := s.existing(first)
		return s.render(text, second), err
	case partial.IsUnknown(first) || partial.IsUnknown(second):
		return partial.FirstUnknown(first, second), nil
	case name == "indent":
		spaces, _ := first.Int()
		if spaces >= 0 && s.spend(spaces) {
			return s.interleave(pos, partial.Split(second, "\n"), values.NewString(second.Pos(), "\n"+strings.Repeat(" ", spaces)))
		}
	case name == "join" && len(args) == 2:
		return s.interleave(pos, second.Items(), first)
	case name == "replace" && len(args) == 3 && second.Text() != "" && !strings.HasPrefix(second.Text(), "/"):
		return s.interleave(pos, partial.Split(first, second.Text()), args[2])
	case predicates[name] != nil && partial.FirstUnknown(args...) == nil:
		return values.NewBool(pos, predicates[name](first.Text(), second.Text())), nil
	}
	return partial.Unknown(pos, name), nil
}

func (r *run) interleave(pos diag.Pos, items []*values.Value, separator *values.Value) (*values.Value, error) {
	if !r.spend(len(items) * (1 + len(separator.Text())/partial.BytesPerStep)) {
		return nil, r.err
	}
	var parts []*values.Value
	for _, item := range items {
		parts = append(parts, separator, item)
	}
	return joined(pos, parts[min(1, len(parts)):])
}

func joined(pos diag.Pos, parts []*values.Value) (*values.Value, error) {
	if slices.ContainsFunc(parts, func(v *values.Value) bool { return !v.IsScalar() }) {
		return nil, errArgument
	}
	return values.Concat(pos, parts...), nil
}

func decoded(text *values.Value) (*values.Value, error) {
	doc, err := text.Document()
	switch {
	case err != nil && partial.IsOpen(text):
		return partial.FirstUnknown(text), nil
	case err == nil && doc == nil:
		return values.NewNull(text.Pos()), nil
	}
	return doc, err
}

// locate resolves a path as Terraform does, from the root's folder.
func (r *run) locate(name *values.Value) string {
	if filepath.IsAbs(name.Text()) {
		return name.Text()
	}
	found, _ := r.Path(filepath.Join(r.dir, filepath.FromSlash(name.Text())))
	return found
}

// existing is file, with the error that try sees where the repository lacks the file.
func (r *run) existing(name *values.Value) (*values.Value, error) {
	if file := r.locate(name); !partial.IsOpen(name) && r.Covers(file) && !r.IsFile(file) {
		return r.file(name), errNoItem
	}
	return r.file(name), nil
}

// file returns the text of a file, which is unknown if it was not given.
func (r *run) file(name *values.Value) *values.Value {
	if partial.IsOpen(name) {
		r.takeMatching(name)
		return partial.FirstUnknown(name)
	}
	file := r.locate(name)
	if !r.IsFile(file) {
		return partial.Unknown(name.Pos(), path.Base(name.Text()))
	}
	text, err := r.Text(file)
	if !r.note(err) || !r.spend(len(text)/partial.BytesPerStep) {
		return r.unknownIn(file)
	}
	r.read = append(r.read, file)
	return partial.File(file, text)
}

func (r *run) unknownIn(file string) *values.Value {
	return partial.Unknown(diag.Pos{File: file, Line: 1, Column: 1}, filepath.Base(file))
}

func (s scope) render(text, variables *values.Value) *values.Value {
	if text == nil || partial.IsUnknown(text) {
		return text
	}
	if !s.spend(len(text.Text()) / 4) {
		return nil
	}
	f := parseTemplate(text.Pos().File, text.Text())
	if !s.note(f.err) {
		return nil
	}
	inner := scope{module: s.module, template: f, failure: s.failure}
	for _, v := range variables.Fields() {
		inner = inner.with(v.Key, v.Value)
	}
	return inner.value(f.template)
}
