package osmo

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Rule compares two operands. Its JSON form is OSMO's.
type Rule struct {
	Operator string `json:"operator"`
	Left     string `json:"left_operand"`
	Right    string `json:"right_operand"`
	Message  string `json:"assert_message"`

	// name is "set[i]".
	name                 string
	pos                  diag.Pos
	left, right, message template
	// cores is set where an operand names a CPU variable, so that m means millicores.
	cores bool
}

// A template is one of a rule's texts, compiled.
type template struct {
	*jinja.Template
	pos diag.Pos
	// nodeVariables are the node's variables that the template reads.
	nodeVariables []string
}

const (
	keyOperator = "operator"
	keyLeft     = "left_operand"
	keyRight    = "right_operand"
	keyMessage  = "assert_message"
)

var (
	ruleKeys  = []string{keyOperator, keyLeft, keyRight, keyMessage}
	operators = []string{"LE", "GE", "LT", "GT", "EQ", "NE"}
)

// nodeVariables returns the node's variables that the rule reads. A static rule has none.
func (r *Rule) nodeVariables() []string {
	return slices.Concat(r.left.nodeVariables, r.right.nodeVariables, r.message.nodeVariables)
}

func (r *Rule) isStatic() bool {
	return len(r.left.nodeVariables)+len(r.right.nodeVariables)+len(r.message.nodeVariables) == 0
}

// set reads a set of rules, and leaves out the malformed ones.
func (r *reader) set(f values.Field) {
	before := len(r.Problems)
	if f.Value.Kind() != values.List {
		r.malformed(f.Pos, "set %s must be a list of rules, and is %s", f.Key, f.Value)
	}
	rules := []*Rule{}
	for i, item := range f.Value.Items() {
		if rule := r.rule(fmt.Sprintf("%s[%d]", f.Key, i), item); rule != nil {
			rules = append(rules, rule)
		}
	}
	r.Sets[f.Key] = rules
	r.setProblems[f.Key] = firstError(r.Problems[before:])
}

func (r *reader) rule(name string, v *values.Value) *Rule {
	if v.Kind() != values.Map {
		r.malformed(v.Pos(), "rule %s must be a map, and is %s", name, v)
		return nil
	}
	before := len(r.Problems)
	r.ruleFields(name, v)
	if firstError(r.Problems[before:]) != nil {
		return nil
	}
	rule := &Rule{
		Operator: v.Get(keyOperator).Text(), Left: v.Get(keyLeft).Text(), Right: v.Get(keyRight).Text(), Message: v.Get(keyMessage).Text(),
		name: name, pos: v.Pos(),
		left: r.template(name, v.Field(keyLeft)), right: r.template(name, v.Field(keyRight)), message: r.template(name, v.Field(keyMessage)),
	}
	at := v.Locate(keyOperator)
	switch {
	case !slices.Contains(operators, rule.Operator):
		r.malformed(at, "rule %s has the operator %q, which is none of %s", name, rule.Operator, strings.Join(operators, ", "))
	case rule.Operator == "NE":
		r.add(NotPortable, diag.Warning, at, "for OSMO, write the comparison in braces and test it with EQ",
			"rule %s uses NE, which OSMO documents and rejects", name)
	}
	if firstError(r.Problems[before:]) != nil {
		return nil
	}
	names := slices.Concat(rule.left.Names(), rule.right.Names())
	rule.cores = slices.Contains(names, userCPU) || slices.Contains(names, nodeCPU)
	return rule
}

// ruleFields reports the fields that are extra, missing or not text.
func (r *reader) ruleFields(name string, v *values.Value) {
	missing := slices.DeleteFunc(slices.Clone(ruleKeys), func(key string) bool { return v.Get(key).IsSet() })
	for _, f := range v.Fields() {
		switch {
		case !slices.Contains(ruleKeys, f.Key):
			r.add(Malformed, diag.Error, f.Pos, suggest(f.Key, ruleKeys), "rule %s has the unknown field %s", name, f.Key)
			if meant, typo := diag.Nearest(f.Key, missing); typo {
				missing = slices.DeleteFunc(missing, func(key string) bool { return key == meant })
			}
		case f.Value.Kind() == values.Number:
			r.add(NotPortable, diag.Warning, f.Pos, "put it in quotes", "%s of rule %s is a number, and OSMO takes only text", f.Key, name)
		case f.Value.IsSet() && f.Value.Kind() != values.String:
			r.add(Malformed, diag.Error, f.Pos, "put it in quotes", "%s of rule %s must be text, and is %s", f.Key, name, f.Value)
		}
	}
	if len(missing) > 0 {
		r.malformed(v.Pos(), "rule %s lacks %s", name, strings.Join(missing, " and "))
	}
}

func (r *reader) template(rule string, f values.Field) template {
	compiled, err := jinja.Compile(f.Value.Text())
	if err != nil {
		r.malformed(f.Pos, "%s of rule %s: %v", f.Key, rule, err)
		return template{}
	}
	nodeVariables := slices.DeleteFunc(compiled.Names(), func(name string) bool { return !slices.Contains(nodeNames, name) })
	return template{Template: compiled, pos: f.Pos, nodeVariables: nodeVariables}
}
