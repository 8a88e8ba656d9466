package jinja

import "github.com/nikolalohinski/gonja/v2/nodes"

// test compiles "a is b", and "a in b", which gonja reads as a test.
func (c *compiler) test(n *nodes.TestExpression) expression {
	name := n.Test.Name
	args := n.Test.Args
	switch {
	case name == "in" && len(args) == 1:
		return c.call(contains, n.Expression, args[0])
	case name == "divisibleby" && len(args) == 1:
		return c.remainder(n.Expression, args[0], 0)
	case len(args) > 0:
		c.refuse("%q after the test %s", args[0], name)
	case name == "even":
		return c.remainder(n.Expression, &nodes.Integer{Val: 2}, 0)
	case name == "odd":
		return c.remainder(n.Expression, &nodes.Integer{Val: 2}, 1)
	case predicates[name] == nil:
		c.refuse("the test %s", name)
	default:
		subject := c.expression(n.Expression)
		if name == "defined" || name == "undefined" {
			c.markOptional(n.Expression)
		}
		return apply(func(_ *run, args []any) (any, error) { return predicates[name](args[0]), nil }, []expression{maybe(subject)})
	}
	return nil
}

var predicates = map[string]func(v any) bool{
	"defined":   func(v any) bool { return !is[undefined](v) },
	"undefined": is[undefined],
	"none":      func(v any) bool { return v == nil },
	"string":    is[string],
	"integer":   is[int],
	"float":     is[float64],
	"number":    func(v any) bool { _, isNumber := number(v); return isNumber },
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func (c *compiler) remainder(of, by nodes.Expression, want int) expression {
	return apply(operator("=="), []expression{c.call(operator("%"), of, by), constant(want)})
}
