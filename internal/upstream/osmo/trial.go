package osmo

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/jinja"
)

// ruleBudget is the work allowed to one rendering of one of a rule's texts.
const ruleBudget = 1 << 16

// A trial is one request under one platform's rules.
type trial struct {
	*platform
	asked variables
	// strict is OSMO's way: a message is rendered even if its rule holds, and an
	// amount that was left out is not equal to any number. Otherwise a rule about one does not apply.
	strict bool

	// node is the shape being tried, and vars is the method lookup.
	node *shape
	vars jinja.Lookup
	// settled keeps the operands that are the same on every node, two for each rule.
	settled []*operand
}

func newTrial(p *platform, asked variables, strict bool) *trial {
	t := &trial{platform: p, asked: asked, strict: strict, settled: make([]*operand, 2*len(p.rules))}
	t.vars = t.lookup
	return t
}

// lookup gives the request the first word, then the defaults, then the node.
func (t *trial) lookup(name string) (any, bool) {
	value, ofRequest := t.asked[name]
	if value != nil {
		return value, true
	}
	if value, found := t.defaults[name]; found {
		return value, true
	}
	if ofRequest || t.node == nil {
		return nil, ofRequest
	}
	return t.node.vars.lookup(name)
}

// An outcome is a rule that does not hold, or that could not be evaluated.
type outcome struct {
	rule    *Rule
	message string
	broken  bool
}

// try evaluates the i'th rule, on a node unless it is static. It returns nil if the rule has no objection.
func (t *trial) try(i int, node *shape) *outcome {
	rule := t.rules[i]
	t.node = node
	if t.lacks(rule.left.ofNode) || t.lacks(rule.right.ofNode) {
		return nil
	}
	held, err := t.holds(i)
	if held && !t.strict {
		return nil
	}
	var message string
	if err == nil {
		message, err = rule.message.Render(t.vars, ruleBudget)
	}
	switch {
	case err != nil && held && t.lacks(rule.message.ofNode), err == nil && held:
		return nil
	case err != nil:
		return &outcome{rule: rule, broken: true, message: fmt.Sprintf("%s: rule %s cannot be evaluated: %v", rule.pos, rule.name, err)}
	case message == "":
		message = "rule " + rule.name + " fails"
	}
	return &outcome{rule: rule, message: message}
}

// lacks reports whether one of these variables of the node is unknown.
func (t *trial) lacks(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return t.node.vars[name] == nil })
}

func (t *trial) holds(i int) (bool, error) {
	rule := t.rules[i]
	left, err := t.operand(rule, &rule.left, &t.settled[2*i])
	if err != nil {
		return false, err
	}
	right, err := t.operand(rule, &rule.right, &t.settled[2*i+1])
	if err != nil {
		return false, err
	}
	if !t.strict && (left.text == none || right.text == none) {
		return true, nil
	}
	return holds(left, rule.Operator, right)
}

func (t *trial) operand(rule *Rule, of *template, settled **operand) (operand, error) {
	if *settled != nil {
		return **settled, nil
	}
	text, err := of.Render(t.vars, ruleBudget)
	if err != nil {
		return operand{}, err
	}
	o, err := classify(text, rule.cores)
	if err == nil && len(of.ofNode) == 0 {
		*settled = new(o)
	}
	return o, err
}

// first returns the first objection of the static rules if node is nil, and otherwise of the node rules.
func (t *trial) first(node *shape) *outcome {
	for i, rule := range t.rules {
		if rule.isStatic() == (node == nil) {
			if o := t.try(i, node); o != nil {
				return o
			}
		}
	}
	return nil
}
