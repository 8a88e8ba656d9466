package osmo

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/jinja"
)

// ruleWorkLimit bounds the work of rendering one of a rule's templates once.
const ruleWorkLimit = 1 << 16

// An evaluation applies one platform's rules to one request.
type evaluation struct {
	*platform
	asked variables
	// strict follows OSMO: a message is rendered even if its rule passes, and an amount that was left out
	// is not equal to any number. Without strict, a rule about such an amount passes.
	strict bool

	// node is the shape being evaluated. vars is the lookup method, bound once.
	node *shape
	vars jinja.Lookup
	// cached keeps the operands that are the same on every node, two for each rule.
	cached []*operand
}

func newEvaluation(p *platform, asked variables, strict bool) *evaluation {
	e := &evaluation{platform: p, asked: asked, strict: strict, cached: make([]*operand, 2*len(p.rules))}
	e.vars = e.lookup
	return e
}

// lookup finds a variable in the request, then in the defaults, then on the node.
func (e *evaluation) lookup(name string) (any, bool) {
	value, ofRequest := e.asked[name]
	if value != nil {
		return value, true
	}
	if value, found := e.defaults[name]; found {
		return value, true
	}
	if ofRequest || e.node == nil {
		return nil, ofRequest
	}
	return e.node.vars.lookup(name)
}

// A violation is a rule that fails. broken is set if the rule could not be evaluated at all.
type violation struct {
	rule    *Rule
	message string
	broken  bool
}

// try evaluates the i'th rule, on a node unless the rule is static. It returns nil if the rule passes.
func (e *evaluation) try(i int, node *shape) *violation {
	rule := e.rules[i]
	e.node = node
	if e.lacks(rule.left.nodeVariables) || e.lacks(rule.right.nodeVariables) {
		return nil
	}
	passed, err := e.passes(i)
	if passed && !e.strict {
		return nil
	}
	var message string
	if err == nil {
		message, err = rule.message.Render(e.vars, ruleWorkLimit)
	}
	switch {
	case err != nil && passed && e.lacks(rule.message.nodeVariables), err == nil && passed:
		return nil
	case err != nil:
		return &violation{rule: rule, broken: true, message: fmt.Sprintf("%s: rule %s cannot be evaluated: %v", rule.pos, rule.name, err)}
	case message == "":
		message = "rule " + rule.name + " fails"
	}
	return &violation{rule: rule, message: message}
}

// lacks reports whether one of these variables of the node is unknown.
func (e *evaluation) lacks(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return e.node.vars[name] == nil })
}

func (e *evaluation) passes(i int) (bool, error) {
	rule := e.rules[i]
	left, err := e.operand(rule, &rule.left, &e.cached[2*i])
	if err != nil {
		return false, err
	}
	right, err := e.operand(rule, &rule.right, &e.cached[2*i+1])
	if err != nil {
		return false, err
	}
	if !e.strict && (left.text == none || right.text == none) {
		return true, nil
	}
	return compareOperands(left, rule.Operator, right)
}

func (e *evaluation) operand(rule *Rule, of *template, cached **operand) (operand, error) {
	if *cached != nil {
		return **cached, nil
	}
	text, err := of.Render(e.vars, ruleWorkLimit)
	if err != nil {
		return operand{}, err
	}
	parsed, err := classify(text, rule.cores)
	if err == nil && len(of.nodeVariables) == 0 {
		*cached = new(parsed)
	}
	return parsed, err
}

// firstViolation returns the first violation of the static rules if node is nil, and otherwise of the node rules.
func (e *evaluation) firstViolation(node *shape) *violation {
	for i, rule := range e.rules {
		if rule.isStatic() == (node == nil) {
			if v := e.try(i, node); v != nil {
				return v
			}
		}
	}
	return nil
}
