package constraint

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// An expression matches a value if all the terms of at least one alternative match it.
type expression struct {
	text         string
	alternatives [][]term
}

// A term is an operator and its operand. With no operator, the text must match exactly.
type term struct {
	operator, operand string
	// version is the parsed operand if the term compares versions, and otherwise nil.
	version *version
}

var (
	termStart  = regexp.MustCompile(`\s[<>=!]`)
	termSyntax = regexp.MustCompile(`(?s)^(>=|<=|==|!=|>|<|=)?\s*(.*)$`)
)

func parseExpression(text string) (expression, error) {
	e := expression{text: strings.TrimSpace(text)}
	for clause := range strings.SplitSeq(text, "||") {
		var terms []term
		for _, s := range splitTerms(strings.TrimSpace(clause)) {
			t, err := parseTerm(strings.TrimSpace(s))
			if err != nil {
				return expression{}, fmt.Errorf("value %q: %w", text, err)
			}
			terms = append(terms, t)
		}
		e.alternatives = append(e.alternatives, terms)
	}
	return e, nil
}

// splitTerms splits a clause at each space that precedes an operator.
func splitTerms(clause string) []string {
	var terms []string
	start := 0
	for _, m := range termStart.FindAllStringIndex(clause, -1) {
		terms = append(terms, clause[start:m[0]])
		start = m[0]
	}
	return append(terms, clause[start:])
}

func parseTerm(s string) (term, error) {
	m := termSyntax.FindStringSubmatch(s)
	t := term{operator: m[1], operand: strings.TrimSpace(m[2])}
	switch {
	case s == "":
		return term{}, errors.New("a clause is empty")
	case t.operand == "":
		return term{}, fmt.Errorf("nothing follows %s", t.operator)
	case strings.ContainsAny(t.operand[:1], "<>=!"):
		// If it were compared as text, "!== x" would match every value.
		return term{}, fmt.Errorf("%q does not begin with one of the operators >=, <=, >, <, == and !=", s)
	}
	v, err := parseVersion(t.operand)
	switch {
	case t.isOrdering() && err != nil:
		return term{}, fmt.Errorf("%s needs a version, and %w", t.operator, err)
	case t.isOrdering() && v.malformedBuild:
		return term{}, fmt.Errorf("%q has a malformed GKE build: write -gke. and a number", t.operand)
	case t.isOrdering(), t.operator != "" && err == nil && strings.Contains(t.operand, "."):
		t.version = &v
	}
	return t, nil
}

func (t term) isOrdering() bool { return strings.ContainsAny(t.operator, "<>") }

// matches reports whether observed satisfies e. It fails if < or > is applied to a value that is not a version.
func (e expression) matches(observed string) (bool, error) {
	for _, terms := range e.alternatives {
		if ok, err := allMatch(terms, strings.TrimSpace(observed)); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

func allMatch(terms []term, observed string) (bool, error) {
	for _, t := range terms {
		if ok, err := t.matches(observed); !ok {
			return false, err
		}
	}
	return true, nil
}

func (t term) matches(observed string) (bool, error) {
	v, err := parseVersion(observed)
	if !t.isOrdering() {
		equal := observed == t.operand
		if t.version != nil && err == nil {
			equal = v.numbers == t.version.numbers
		}
		return equal == (t.operator != "!="), nil
	}
	if err != nil {
		return false, err
	}
	switch order := v.compare(*t.version); {
	case order < 0:
		return t.operator[0] == '<', nil
	case order > 0:
		return t.operator[0] == '>', nil
	}
	return strings.HasSuffix(t.operator, "="), nil
}
