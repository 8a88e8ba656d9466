package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A scope is what the names in an expression refer to.
type scope struct {
	*module
	bound *binding
	// symbol is the item that a splat is at.
	symbol *values.Value
	// template is the template that the expression is in, if it is not in a file of the module.
	template *file
	// failure gets the first error within try or can. Elsewhere an expression that fails is unknown.
	failure *error
}

type binding struct {
	name  string
	value *values.Value
	outer *binding
}

func (s scope) with(name string, v *values.Value) scope {
	s.bound = &binding{name, v, s.bound}
	return s
}

// note records why the resource in hand cannot be read, and reports whether it still can.
func (r *run) note(err error) bool {
	r.err = cmp.Or(r.err, err)
	return r.err == nil
}

func (r *run) spend(steps int) bool { return r.note(r.budget.Spend(steps)) }

// attribute returns the value of an argument, or nil if the body has none such.
func (s scope) attribute(body *hclsyntax.Body, name string) *values.Value {
	if e := expressionOf(body, name); e != nil {
		return s.value(e)
	}
	return nil
}

// value never returns nil.
func (s scope) value(e hclsyntax.Expression) *values.Value {
	defer s.budget.Leave()
	if !s.note(s.budget.Enter()) {
		return partial.Unknown(posOf(e.Range()), "limit")
	}
	v, err := s.evaluate(e)
	if err != nil && s.failure != nil {
		*s.failure = err
	}
	if _, isReference := e.(*hclsyntax.ScopeTraversalExpr); !isReference {
		s.note(s.budget.SpendOn(v))
	}
	if reference, isReference := e.(*hclsyntax.ScopeTraversalExpr); isReference && v == nil {
		return partial.Unknown(posOf(e.Range()), dotted(reference.Traversal))
	}
	if v == nil || s.err != nil {
		return unknownAt(posOf(e.Range()))
	}
	return v
}

// unknownAt returns the value of an expression that cannot be evaluated.
func unknownAt(pos diag.Pos) *values.Value {
	return partial.Unknown(pos, fmt.Sprintf("expression_at_%s_line_%d", filepath.Base(pos.File), pos.Line))
}

// try returns the value of an expression, and whether Terraform can evaluate it.
func (s scope) try(e hclsyntax.Expression) (*values.Value, bool) {
	var failure error
	s.failure = &failure
	v := s.value(e)
	return v, failure == nil
}

func (s scope) all(expressions []hclsyntax.Expression) []*values.Value {
	found := make([]*values.Value, len(expressions))
	for i, e := range expressions {
		found[i] = s.value(e)
	}
	return found
}

func (s scope) evaluate(expression hclsyntax.Expression) (*values.Value, error) {
	pos := posOf(expression.Range())
	switch e := expression.(type) {
	case *hclsyntax.LiteralValueExpr:
		return s.literal(e), nil
	case *hclsyntax.ParenthesesExpr:
		return s.value(e.Expression), nil
	case *hclsyntax.TemplateWrapExpr:
		return s.value(e.Wrapped), nil
	case *hclsyntax.TemplateExpr:
		return joined(pos, s.all(e.Parts))
	case *hclsyntax.TemplateJoinExpr:
		return s.repeated(e)
	case *hclsyntax.TupleConsExpr:
		return values.NewList(pos, s.all(e.Exprs)...), nil
	case *hclsyntax.ObjectConsExpr:
		return s.object(e), nil
	case *hclsyntax.ObjectConsKeyExpr:
		if name := hcl.ExprAsKeyword(e); name != "" && !e.ForceNonLiteral {
			return values.NewString(pos, name), nil
		}
		return s.value(e.Wrapped), nil
	case *hclsyntax.ScopeTraversalExpr:
		return s.reference(e.Traversal)
	case *hclsyntax.RelativeTraversalExpr:
		return s.traverse(s.value(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		if v := s.item(s.value(e.Collection), s.value(e.Key)); v != nil {
			return v, nil
		}
		return nil, errNoItem
	case *hclsyntax.SplatExpr:
		return s.splat(e), nil
	case *hclsyntax.AnonSymbolExpr:
		return s.symbol, nil
	case *hclsyntax.ConditionalExpr:
		return s.conditional(e), nil
	case *hclsyntax.ForExpr:
		return s.loop(e), nil
	case *hclsyntax.UnaryOpExpr:
		return s.compute(e.Op.Impl, pos, []*values.Value{s.value(e.Val)}, false)
	case *hclsyntax.BinaryOpExpr:
		return s.binary(e)
	case *hclsyntax.FunctionCallExpr:
		return s.function(e)
	}
	return nil, nil
}

func (s scope) literal(e *hclsyntax.LiteralValueExpr) *values.Value {
	if e.Val.Type() != cty.String || !e.Val.IsKnown() || s.template == nil && isJSON(e.SrcRange.Filename) {
		return s.fromCty(e.Val, posOf(e.SrcRange))
	}
	f := s.template
	if f == nil {
		f = parseFile(s.Repo, e.SrcRange.Filename)
	}
	return values.Written(posOf(e.SrcRange), f.text[min(e.SrcRange.Start.Byte, len(f.text)):], e.Val.AsString())
}

func (s scope) object(e *hclsyntax.ObjectConsExpr) *values.Value {
	var fields []values.Field
	for _, item := range e.Items {
		fields = append(fields, values.Field{Key: s.value(item.KeyExpr).Text(), Pos: posOf(item.KeyExpr.Range()), Value: s.value(item.ValueExpr)})
	}
	return values.NewMap(posOf(e.SrcRange), fields...)
}

func (s scope) splat(e *hclsyntax.SplatExpr) *values.Value {
	source := s.value(e.Source)
	if partial.IsUnknown(source) {
		return source
	}
	items := slices.Clone(source.Items())
	if source.IsSet() && source.Kind() != values.List {
		items = append(items, source)
	}
	for i, item := range items {
		s.symbol = item
		items[i] = s.value(e.Each)
	}
	return values.NewList(source.Pos(), items...)
}

func (s scope) binary(e *hclsyntax.BinaryOpExpr) (*values.Value, error) {
	left := s.value(e.LHS)
	decides := map[*hclsyntax.Operation]string{hclsyntax.OpLogicalAnd: "false", hclsyntax.OpLogicalOr: "true"}[e.Op]
	if decides != "" && left.Text() == decides {
		return left, nil
	}
	right := s.value(e.RHS)
	if decides != "" && right.Text() == decides {
		return right, nil
	}
	return s.compute(e.Op.Impl, posOf(e.SrcRange), []*values.Value{left, right}, false)
}

func (s scope) conditional(e *hclsyntax.ConditionalExpr) *values.Value {
	condition := s.value(e.Condition)
	chosen := e.TrueResult
	other := e.FalseResult
	switch condition.Text() {
	case "false":
		chosen, other = other, chosen
	case "true":
	default:
		return s.either(cmp.Or(partial.FirstUnknown(condition), partial.Unknown(condition.Pos(), "condition")), e)
	}
	v := s.value(chosen)
	if alternative, valid := s.try(other); valid {
		return s.unified(v, alternative)
	}
	return v
}

func (s scope) either(condition *values.Value, e *hclsyntax.ConditionalExpr) *values.Value {
	a, _ := s.try(e.TrueResult)
	b, _ := s.try(e.FalseResult)
	if _, isTemplate := e.TrueResult.(*hclsyntax.TemplateExpr); isTemplate && !values.Equal(a, b) {
		return partial.EitherText(condition, a.Text(), b.Text())
	}
	return partial.Either(condition, a, b)
}

// unified converts the result of a conditional to the type that it shares with the other branch, which may turn true into "true".
func (r *run) unified(v, other *values.Value) *values.Value {
	if !v.IsSet() || !other.IsSet() || v.Kind() == values.String || partial.FirstUnknown(v, other) != nil {
		return v
	}
	given := r.toCty(v, true)
	shared, _ := convert.UnifyUnsafe([]cty.Type{given.Type(), r.toCty(other, true).Type()})
	if shared == cty.NilType {
		return v
	}
	converted, err := convert.Convert(given, shared)
	if err != nil {
		return v
	}
	return r.fromCty(converted, v.Pos(), v)
}

type element struct{ key, value *values.Value }

// elements returns those of a list, a set or a map, in Terraform's order.
func (r *run) elements(over *values.Value) []element {
	var all []element
	for i, item := range over.Items() {
		key := item
		if !r.sets[over] {
			key = values.NewInt(item.Pos(), i)
		}
		all = append(all, element{key, item})
	}
	for _, f := range slices.SortedFunc(slices.Values(over.Fields()), func(a, b values.Field) int { return strings.Compare(a.Key, b.Key) }) {
		all = append(all, element{values.NewString(f.Pos, f.Key), f.Value})
	}
	if !r.spend(len(all)) {
		return nil
	}
	return all
}

func (s scope) loop(e *hclsyntax.ForExpr) *values.Value {
	over := s.value(e.CollExpr)
	if partial.IsOpen(over) {
		return partial.FirstUnknown(over)
	}
	if over.Kind() < values.List {
		if s.failure != nil {
			*s.failure = errors.New("this is not a collection")
		}
		return nil
	}
	var items []*values.Value
	var fields []values.Field
	groups := map[string][]*values.Value{}
	for _, el := range s.elements(over) {
		inner := s.with(e.KeyVar, el.key).with(e.ValVar, el.value)
		if e.CondExpr != nil {
			condition := inner.value(e.CondExpr)
			if partial.IsOpen(condition) {
				return condition
			}
			if condition.Text() != "true" {
				continue
			}
		}
		v := inner.value(e.ValExpr)
		if e.KeyExpr == nil {
			items = append(items, v)
			continue
		}
		key := inner.value(e.KeyExpr)
		if e.Group {
			groups[key.Text()] = append(groups[key.Text()], v)
			v = values.NewList(v.Pos(), groups[key.Text()]...)
		}
		fields = append(fields, values.Field{Key: key.Text(), Pos: key.Pos(), Value: v})
	}
	if e.KeyExpr == nil {
		return values.NewList(posOf(e.SrcRange), items...)
	}
	return values.NewMap(posOf(e.SrcRange), fields...)
}

// repeated evaluates a template's for directive.
func (s scope) repeated(e *hclsyntax.TemplateJoinExpr) (*values.Value, error) {
	parts := s.value(e.Tuple)
	if loop, isLoop := e.Tuple.(*hclsyntax.ForExpr); isLoop && partial.IsUnknown(parts) {
		once, _ := s.with(loop.KeyVar, parts).with(loop.ValVar, parts).try(loop.ValExpr)
		return partial.EitherText(parts, once.Text()), nil
	}
	return joined(parts.Pos(), parts.Items())
}
