package jinja

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nikolalohinski/gonja/v2/nodes"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Plain returns a tree as the kind of value that Text takes.
func Plain(v *values.Value) any {
	switch v.Kind() {
	case values.Bool:
		b, _ := v.Bool()
		return b
	case values.Number:
		if n, isWhole := v.Int(); isWhole && !strings.Contains(v.Text(), ".") {
			return n
		}
		var f float64
		text, _ := v.MarshalJSON()
		_ = json.Unmarshal(text, &f) // A number always decodes.
		return f
	case values.String:
		return v.Text()
	case values.List:
		items := []any{}
		for _, item := range v.Items() {
			items = append(items, Plain(item))
		}
		return items
	case values.Map:
		entries := map[string]any{}
		for _, f := range v.Fields() {
			entries[f.Key] = Plain(f.Value)
		}
		return entries
	}
	return nil
}

func treeOf(pos diag.Pos, value any) *values.Value {
	switch v := value.(type) {
	case bool:
		return values.NewBool(pos, v)
	case int, float64:
		return partial.Number(pos, Text(v))
	case string:
		return values.NewString(pos, v)
	case []any:
		var items []*values.Value
		for _, item := range v {
			items = append(items, treeOf(pos, item))
		}
		return values.NewList(pos, items...)
	case map[string]any:
		var fields []values.Field
		for _, key := range slices.Sorted(maps.Keys(v)) {
			fields = append(fields, values.F(key, treeOf(pos, v[key])))
		}
		return values.NewMap(pos, fields...)
	}
	return values.NewNull(pos)
}

// Printed returns a value as the string that Python prints.
func Printed(v *values.Value) *values.Value {
	if v.Kind() == values.String {
		return v
	}
	if v.Kind() < values.List {
		return values.NewString(v.Pos(), Text(Plain(v)))
	}
	return values.Encoded(v, Text(Plain(v)))
}

// Truth reports whether Python takes a value for true, or else returns the unknown value on which that depends.
func Truth(v *values.Value) (holds bool, unknown *values.Value) {
	switch {
	case partial.IsOpen(v):
		return false, partial.FirstUnknown(v)
	case v.IsScalar():
		return truth(Plain(v)), nil
	}
	return len(v.Items())+len(v.Fields()) > 0, nil
}

// value never returns nil.
func (w *writer) value(node nodes.Node) *values.Value {
	defer w.Budget.Leave()
	if !w.Note(w.Budget.Enter()) {
		return partial.Unknown(w.pos, "limit")
	}
	v := w.evaluate(node)
	switch node.(type) {
	case *nodes.Name, *nodes.GetAttribute, *nodes.GetItem:
	default:
		w.Note(w.Budget.SpendOn(v))
	}
	if v == nil || w.Err != nil {
		return partial.Unknown(w.pos, "expression")
	}
	return v
}

func (w *writer) all(list []nodes.Expression) []*values.Value {
	found := make([]*values.Value, len(list))
	for i, n := range list {
		found[i] = w.value(n)
	}
	return found
}

func (w *writer) evaluate(node nodes.Node) *values.Value {
	switch n := node.(type) {
	case *nodes.None:
		return values.NewNull(w.pos)
	case *nodes.Bool:
		return values.NewBool(w.pos, n.Val)
	case *nodes.Integer:
		return values.NewInt(w.pos, n.Val)
	case *nodes.Float:
		return treeOf(w.pos, n.Val)
	case *nodes.String:
		return values.NewString(w.pos, n.Val)
	case *nodes.Name:
		return w.variable(n.Name.Val)
	case *nodes.List:
		return values.NewList(w.pos, w.all(n.Val)...)
	case *nodes.Tuple:
		return values.NewList(w.pos, w.all(n.Val)...)
	case *nodes.Dict:
		var fields []values.Field
		for _, pair := range n.Pairs {
			fields = append(fields, values.Field{Key: w.value(pair.Key).Text(), Pos: w.pos, Value: w.value(pair.Value)})
		}
		return values.NewMap(w.pos, fields...)
	case *nodes.GetItem:
		return w.item(w.value(n.Node), w.value(n.Arg))
	case *nodes.GetAttribute:
		return w.item(w.value(n.Node), values.NewString(w.pos, cmp.Or(n.Attribute, Text(n.Index))))
	case *nodes.Negation:
		holds, unknown := Truth(w.value(n.Term))
		return cmp.Or(unknown, values.NewBool(w.pos, !holds))
	case *nodes.UnaryExpression:
		return w.compute(operator(n.Operator.Val), values.NewInt(w.pos, 0), w.value(n.Term))
	case *nodes.BinaryExpression:
		return w.binary(n)
	case *nodes.TestExpression:
		return w.call("is "+n.Test.Name, w.value(n.Expression), n.Test.Args, n.Test.Kwargs)
	case *nodes.FilteredExpression:
		v := w.value(n.Expression)
		for _, f := range n.Filters {
			v = w.call("|"+f.Name, v, f.Args, f.Kwargs)
		}
		return v
	case *nodes.Call:
		return w.invoke(n)
	}
	return nil
}

func (w *writer) variable(name string) *values.Value {
	if name == "none" {
		return values.NewNull(w.pos)
	}
	if w.changed[name] || !w.Spend(len(w.locals)/partial.BytesPerStep) {
		return partial.Unknown(w.pos, name)
	}
	for _, l := range slices.Backward(w.locals) {
		if l.Key == name {
			return l.Value
		}
	}
	if v := w.Variable(name, w.pos); v != nil {
		return v
	}
	return w.undefine(w.pos, name)
}

func (w *writer) item(of, key *values.Value) *values.Value {
	w.Spend(len(of.Fields()) / partial.BytesPerStep)
	switch {
	case w.undefined[of]:
		return of
	case partial.IsUnknown(of):
		return partial.Unknown(of.Pos(), strings.Trim(of.Text(), "${}")+"."+strings.Trim(key.Text(), "${}"))
	case partial.IsOpen(key):
		return partial.FirstUnknown(key)
	case of.Get(key.Text()) != nil:
		return of.Get(key.Text())
	case partial.IsOpen(of):
		return partial.FirstUnknown(of)
	case of.Kind() == values.String:
		return partial.Unknown(w.pos, "expression")
	}
	items := of.Items()
	if i, err := strconv.Atoi(key.Text()); err == nil && -len(items) <= i && i < len(items) {
		return items[(i+len(items))%len(items)]
	}
	return w.undefine(w.pos, key.Text())
}

// itemsOf returns what a loop over v visits, or else the unknown value on which that depends.
func (w *writer) itemsOf(v *values.Value) (items []*values.Value, unknown *values.Value) {
	if partial.IsOpen(v) || v.Kind() < values.List {
		return nil, cmp.Or(partial.FirstUnknown(v), partial.Unknown(w.pos, "expression"))
	}
	items = v.Items()
	for _, f := range v.Fields() {
		items = append(items, values.NewString(f.Pos, f.Key))
	}
	return items, nil
}

func (w *writer) binary(n *nodes.BinaryExpression) *values.Value {
	sign := n.Operator.Token.Val
	left := w.value(n.Left)
	if sign == "and" || sign == "or" {
		holds, unknown := Truth(left)
		if unknown == nil && holds == (sign == "or") {
			return left
		}
		right := w.value(n.Right)
		if holds, unsettled := Truth(right); unknown != nil && (unsettled != nil || holds != (sign == "or") || right.Kind() != values.Bool) {
			return unknown
		}
		return right
	}
	if inner, chained := n.Left.(*nodes.BinaryExpression); chained && isComparison(sign) && isComparison(inner.Operator.Token.Val) {
		return nil
	}
	right := w.value(n.Right)
	isText := func(v *values.Value) bool { return v.Kind() == values.String && !partial.IsUnknown(v) }
	switch {
	case sign == "~", sign == "+" && left.Kind() == right.Kind() && (isText(left) || isText(right)):
		return w.join(w.pos, []*values.Value{left, right})
	case sign == "+" && left.Kind() == values.List && right.Kind() == values.List:
		return values.NewList(left.Pos(), slices.Concat(left.Items(), right.Items())...)
	}
	return w.compute(operator(sign), left, right)
}

// compute calls a function of the strict evaluator, which needs all of its arguments.
func (w *writer) compute(f function, args ...*values.Value) *values.Value {
	if !w.Note(w.Budget.SpendOn(args...)) {
		return nil
	}
	if unknown := partial.FirstUnknown(args...); unknown != nil {
		return unknown
	}
	plain := make([]any, len(args))
	for i, arg := range args {
		plain[i] = Plain(arg)
	}
	r := &run{left: w.Budget.Steps * partial.BytesPerStep}
	result, err := f(r, plain)
	if !w.Spend(w.Budget.Steps-r.left/partial.BytesPerStep+1) || err != nil {
		return nil
	}
	return partial.Trace(treeOf(w.pos, result), args...)
}

var mutators = []string{"append", "extend", "insert", "remove", "pop", "update", "setdefault", "clear", "sort", "reverse"}

func (w *writer) invoke(n *nodes.Call) *values.Value {
	switch f := n.Func.(type) {
	case *nodes.GetAttribute:
		if slices.Contains(mutators, f.Attribute) {
			w.changed[rootName(f)] = true
			return nil
		}
		return w.call("."+f.Attribute, w.value(f.Node), n.Args, n.Kwargs)
	case *nodes.Name:
		if f.Name.Val != ifFunction || len(n.Args) != 3 {
			return w.call(f.Name.Val, nil, n.Args, n.Kwargs)
		}
		holds, unknown := Truth(w.value(n.Args[0]))
		switch {
		case unknown != nil:
			return partial.Either(unknown, w.value(n.Args[1]), w.value(n.Args[2]))
		case holds:
			return w.value(n.Args[1])
		}
		return w.value(n.Args[2])
	}
	return nil
}

func rootName(node nodes.Node) string {
	switch n := node.(type) {
	case *nodes.GetAttribute:
		return rootName(n.Node)
	case *nodes.GetItem:
		return rootName(n.Node)
	case *nodes.Name:
		return n.Name.Val
	}
	return ""
}
