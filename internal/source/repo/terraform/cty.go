package terraform

import (
	"math"
	"regexp"
	"strconv"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// vastNumber matches text that cty would turn into a number of countless digits.
var vastNumber = regexp.MustCompile(`^[-+]?[\d.]+[eEpP][-+]?\d{4,}$`)

// toCty converts a tree. A string with an unknown part stays text if carried is set, and is otherwise unknown.
func (r *run) toCty(v *values.Value, carried bool) cty.Value {
	// cty compares the types of a collection's items in pairs.
	size := len(v.Items()) + len(v.Fields())
	if !r.spend(1+size*size/partial.BytesPerStep) || partial.IsUnknown(v) || v.Kind() == values.Map && partial.IsOpen(v) {
		return cty.DynamicVal
	}
	switch v.Kind() {
	case values.String:
		r.spend(len(v.Text()) / partial.BytesPerStep)
		if partial.IsOpen(v) && !carried || vastNumber.MatchString(v.Text()) {
			return cty.UnknownVal(cty.String).RefineNotNull()
		}
	case values.List:
		var items []cty.Value
		for _, item := range v.Items() {
			items = append(items, r.toCty(item, carried))
		}
		if r.sets[v] && len(items) > 0 && cty.CanSetVal(items) {
			return cty.SetVal(items)
		}
		return cty.TupleVal(items)
	case values.Map:
		attributes := map[string]cty.Value{}
		for _, f := range v.Fields() {
			attributes[f.Key] = r.toCty(f.Value, carried)
		}
		return cty.ObjectVal(attributes)
	}
	return scalarOf(v)
}

func scalarOf(v *values.Value) cty.Value {
	switch v.Kind() {
	case values.Bool:
		b, _ := v.Bool()
		return cty.BoolVal(b)
	case values.Number:
		text, _ := v.MarshalJSON()
		n, _ := strconv.ParseFloat(string(text), 64)
		return cty.MustParseNumberVal(strconv.FormatFloat(n, 'g', -1, 64))
	case values.String:
		return cty.StringVal(v.Text())
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// fromCty converts a value that was computed at pos. Its parts get the positions of the arguments that they came from.
func (r *run) fromCty(v cty.Value, pos diag.Pos, args ...*values.Value) *values.Value {
	unknown := partial.FirstUnknown(args...)
	if unknown == nil {
		unknown = unknownAt(pos)
	}
	return r.markSets(v, partial.Trace(treeOf(v, pos, unknown), args...))
}

func treeOf(v cty.Value, pos diag.Pos, unknown *values.Value) *values.Value {
	switch t := v.Type(); {
	case !v.IsKnown() || t.IsSetType() && !v.IsWhollyKnown():
		return unknown
	case v.IsNull():
		return values.NewNull(pos)
	case t == cty.Bool:
		return values.NewBool(pos, v.True())
	case t == cty.String:
		return values.NewString(pos, v.AsString())
	case t == cty.Number:
		n, _ := v.AsBigFloat().Float64()
		if math.Abs(n) >= 1<<53 {
			return unknown
		}
		return partial.Number(pos, strconv.FormatFloat(n, 'f', -1, 64))
	case t.IsMapType() || t.IsObjectType():
		var fields []values.Field
		for key, item := range v.Elements() {
			fields = append(fields, values.F(key.AsString(), treeOf(item, pos, unknown)))
		}
		return values.NewMap(pos, fields...)
	}
	var items []*values.Value
	for _, item := range v.Elements() {
		items = append(items, treeOf(item, pos, unknown))
	}
	return values.NewList(pos, items...)
}

// markSets returns the tree of v with a list of its own for each set, which r.sets knows.
func (r *run) markSets(v cty.Value, tree *values.Value) *values.Value {
	if tree.Kind() < values.List || !v.IsKnown() || v.IsNull() {
		return tree
	}
	var items []*values.Value
	var fields []values.Field
	for key, item := range v.Elements() {
		if tree.Kind() == values.List {
			items = append(items, r.markSets(item, tree.Items()[len(items)]))
			continue
		}
		f := tree.Field(key.AsString())
		f.Value = r.markSets(item, f.Value)
		fields = append(fields, f)
	}
	if tree.Kind() == values.Map {
		return values.NewMap(tree.Pos(), fields...)
	}
	list := values.NewList(tree.Pos(), items...)
	r.sets[list] = v.Type().IsSetType()
	return list
}

// compute calls one of cty's functions or operators, and converts its arguments as HCL does.
func (r *run) compute(f function.Function, pos diag.Pos, args []*values.Value, carried bool) (*values.Value, error) {
	converted := make([]cty.Value, len(args))
	for i, arg := range args {
		wanted := cty.DynamicPseudoType
		if i < len(f.Params()) {
			wanted = f.Params()[i].Type
		} else if f.VarParam() != nil {
			wanted = f.VarParam().Type
		}
		var err error
		converted[i], err = convert.Convert(r.toCty(arg, carried), wanted)
		if err != nil {
			return nil, err
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	result, err := f.Call(converted)
	if err != nil {
		return partial.FirstUnknown(args...), err
	}
	return r.fromCty(result, pos, args...), nil
}
