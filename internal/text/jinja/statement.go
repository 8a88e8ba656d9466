package jinja

import (
	"fmt"
	"strings"

	statements "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/nodes"
)

type statement func(r *run) error

// A compiler turns gonja's tree into functions. err reports the first unsupported feature that it met.
type compiler struct {
	names map[string]bool
	// bound are the names that loops and assignments define at this point.
	bound []string
	err   error
}

func (c *compiler) refuse(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format+" is not supported", args...)
	}
}

func (c *compiler) block(list []nodes.Node) statement {
	var steps []statement
	for _, n := range list {
		if step := c.statement(n); step != nil {
			steps = append(steps, step)
		}
	}
	return func(r *run) error {
		if err := r.spend(1 + len(steps)); err != nil {
			return err
		}
		for _, step := range steps {
			if err := step(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// statement compiles one node. It returns nil for a comment.
func (c *compiler) statement(node nodes.Node) statement {
	switch n := node.(type) {
	case *nodes.ControlStructureBlock:
		return c.statement(n.ControlStructure)
	case *nodes.Data:
		return literal(trimmed(n))
	case *statements.RawControlStructure:
		return literal(n.Position().Val)
	case *nodes.Output:
		return evaluating(c.conditional(n), func(r *run, v any) error { return r.write(Text(v)) })
	case *assignment:
		value := c.conditional(&n.value)
		name := n.Name.Name.Val
		c.bound = append(c.bound, name)
		return evaluating(value, func(r *run, v any) error {
			r.locals = append(r.locals, local{name, v})
			return nil
		})
	case *statements.IfControlStructure:
		return c.branches(n.Conditions, n.Wrappers)
	case *statements.ForControlStructure:
		return c.loop(n)
	}
	return nil
}

func literal(text string) statement { return func(r *run) error { return r.write(text) } }

func trimmed(n *nodes.Data) string {
	text := n.Data.Val
	if n.Trim.Left {
		text = strings.TrimLeft(text, " \r\n\t")
	}
	if n.Trim.Right {
		text = strings.TrimRight(text, " \r\n\t")
	}
	return text
}

func evaluating(e expression, use func(r *run, v any) error) statement {
	return func(r *run) error {
		v, err := e(r)
		if err != nil {
			return err
		}
		return use(r, v)
	}
}

// branches compiles if, elif and else. With an else, there is one more body than there are conditions.
func (c *compiler) branches(conditions []nodes.Expression, bodies []*nodes.Wrapper) statement {
	switch {
	case len(bodies) == 0:
		return literal("")
	case len(conditions) == 0:
		return c.block(bodies[0].Nodes)
	}
	condition := c.expression(conditions[0])
	then := c.block(bodies[0].Nodes)
	otherwise := c.branches(conditions[1:], bodies[1:])
	return evaluating(condition, func(r *run, v any) error {
		if truth(v) {
			return then(r)
		}
		return otherwise(r)
	})
}

func (c *compiler) loop(n *statements.ForControlStructure) statement {
	if n.Value != "" || n.IfCondition != nil || n.Recursive || n.EmptyWrapper != nil {
		c.refuse("a loop other than {%% for name in list %%}")
	}
	over := c.expression(n.ObjectEvaluator)
	outside := len(c.bound)
	c.bound = append(c.bound, n.Key, "loop")
	body := c.block(n.BodyWrapper.Nodes)
	c.bound = c.bound[:outside]
	return evaluating(over, func(r *run, v any) error {
		items, isList := v.([]any)
		if !isList {
			return fmt.Errorf("a loop needs a list, and has %s", describe(v))
		}
		outside := len(r.locals)
		for i, item := range items {
			loop := map[string]any{"index": i + 1, "index0": i, "first": i == 0, "last": i == len(items)-1, "length": len(items)}
			r.locals = append(r.locals, local{n.Key, item}, local{"loop", loop})
			if err := r.spend(itemCost * len(loop)); err != nil {
				return err
			}
			if err := body(r); err != nil {
				return err
			}
			r.locals = r.locals[:outside]
		}
		return nil
	})
}
