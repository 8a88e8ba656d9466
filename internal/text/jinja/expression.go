package jinja

import (
	"slices"

	"github.com/nikolalohinski/gonja/v2/nodes"
)

type expression func(r *run) (any, error)

func constant(v any) expression { return func(*run) (any, error) { return v, nil } }

func (c *compiler) expression(node nodes.Node) expression {
	switch n := node.(type) {
	case *nodes.None:
		return constant(nil)
	case *nodes.Bool:
		return constant(n.Val)
	case *nodes.Integer:
		return constant(n.Val)
	case *nodes.Float:
		return constant(n.Val)
	case *nodes.String:
		return constant(n.Val)
	case *nodes.Name:
		return c.variable(n.Name.Val)
	case *nodes.List:
		return c.call(list, n.Val...)
	case *nodes.Tuple:
		return c.call(list, n.Val...)
	case *nodes.GetItem:
		return c.call(item, n.Node, n.Arg)
	case *nodes.GetAttribute:
		if n.Attribute == "" {
			return c.call(item, n.Node, &nodes.Integer{Val: n.Index})
		}
		return c.call(item, n.Node, &nodes.String{Val: n.Attribute})
	case *nodes.Negation:
		return c.call(func(_ *run, args []any) (any, error) { return !truth(args[0]), nil }, n.Term)
	case *nodes.UnaryExpression:
		return c.call(operator(n.Operator.Val), &nodes.Integer{}, n.Term)
	case *nodes.BinaryExpression:
		return c.binary(n)
	case *nodes.TestExpression:
		return c.test(n)
	case *nodes.FilteredExpression:
		return c.filtered(n.Expression, n.Filters)
	case *nodes.Call:
		if name, isName := n.Func.(*nodes.Name); isName && name.Name.Val == "range" && len(n.Kwargs) == 0 {
			return c.call(numbers, n.Args...)
		}
		c.refuse("a call of %s", n.Func)
	default:
		c.refuse("the expression %v", node)
	}
	return nil
}

func (c *compiler) variable(name string) expression {
	if name == "none" {
		return constant(nil)
	}
	if _, seen := c.names[name]; !seen && !slices.Contains(c.bound, name) {
		c.names[name] = true
	}
	return func(r *run) (any, error) { return r.lookup(name) }
}

// conditional compiles "a if b else c", or just "a" if there is no condition.
func (c *compiler) conditional(n *nodes.Output) expression {
	if n.Condition == nil {
		return c.expression(n.Expression)
	}
	condition := c.expression(n.Condition)
	then := c.expression(n.Expression)
	otherwise := constant("")
	if n.Alternative != nil {
		otherwise = c.expression(n.Alternative)
	}
	return func(r *run) (any, error) {
		v, err := condition(r)
		switch {
		case err != nil:
			return nil, err
		case truth(v):
			return then(r)
		}
		return otherwise(r)
	}
}

func (c *compiler) binary(n *nodes.BinaryExpression) expression {
	sign := n.Operator.Token.Val
	if inner, nested := n.Left.(*nodes.BinaryExpression); nested && isComparison(sign) && isComparison(inner.Operator.Token.Val) {
		// gonja's tree is the same for a < b < c and (a < b) < c.
		c.refuse("a chain of comparisons")
	}
	if sign != "and" && sign != "or" {
		return c.call(operator(sign), n.Left, n.Right)
	}
	left := c.expression(n.Left)
	right := c.expression(n.Right)
	return func(r *run) (any, error) {
		if err := r.spend(1); err != nil {
			return nil, err
		}
		v, err := left(r)
		shortCircuits := truth(v) == (sign == "or")
		if err != nil || shortCircuits {
			return v, err
		}
		return right(r)
	}
}

// A function implements an operator, filter or test. apply has already spent the size of the
// arguments, so a function spends more only if its result can be larger.
type function func(r *run, args []any) (any, error)

func (c *compiler) call(f function, args ...nodes.Expression) expression {
	return apply(f, c.expressions(args))
}

func (c *compiler) expressions(list []nodes.Expression) []expression {
	compiled := make([]expression, len(list))
	for i, n := range list {
		compiled[i] = c.expression(n)
	}
	return compiled
}

func apply(f function, args []expression) expression {
	return func(r *run) (any, error) {
		values := make([]any, len(args))
		for i, arg := range args {
			v, err := arg(r)
			if err != nil {
				return nil, err
			}
			if err := r.spend(size(v)); err != nil {
				return nil, err
			}
			values[i] = v
		}
		return f(r, values)
	}
}
