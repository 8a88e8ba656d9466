// Package jinja renders the Jinja in OSMO's rules and workflows. A template's work is limited, and it cannot read any file.
//
// gonja parses a template and supplies most filters. This package evaluates the tree itself, because results depend
// on cases where Python is strict and gonja is not (None is not 0, 6.0 is not 6, text is not a number), and because
// gonja's renderer cannot be stopped. Compile rejects any feature that this package does not implement.
//
// A value is nil, a bool, an int, a float64, a string, a []any or a map[string]any. An Environment evaluates
// Ansible's templates instead, on trees that have positions and may be partly unknown.
package jinja

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Template is compiled once, and is safe for concurrent use.
type Template struct {
	body statement
	// names has each variable that the template reads. The value is true if the template requires the variable to be defined.
	names map[string]bool
}

// A Lookup returns the value of a variable, and whether it is defined.
type Lookup func(name string) (any, bool)

// An UndefinedError names a variable that has no value, not even None.
type UndefinedError struct{ Name string }

func (e *UndefinedError) Error() string { return e.Name + " is undefined" }

// A TypeError reports an operator that does not support the types of its operands.
type TypeError struct {
	Operator    string
	Left, Right any
}

func (e *TypeError) Error() string {
	return fmt.Sprintf("%s %s %s cannot be computed", describe(e.Left), e.Operator, describe(e.Right))
}

// ErrTooMuchWork is returned by Render when a template exceeds its limit on work.
var ErrTooMuchWork = errors.New("the template does too much work")

// Names returns the variables that the template reads, sorted.
func (t *Template) Names() []string { return slices.Sorted(maps.Keys(t.names)) }

// Needs reports whether the template reads the variable without asking whether it is defined.
func (t *Template) Needs(name string) bool { return t.names[name] }

// Render returns the template's output. Each step, and each byte that is built or compared, counts as one against maxWork.
func (t *Template) Render(vars Lookup, maxWork int) (string, error) {
	r := run{vars: vars, left: maxWork}
	if err := t.body(&r); err != nil {
		return "", err
	}
	return r.out.String(), nil
}

// A run is the state of one call of Render.
type run struct {
	vars Lookup
	// locals are the variables that loops and assignments set. A later one hides an earlier one of the same name.
	locals []local
	left   int
	out    strings.Builder
}

type local struct {
	name  string
	value any
}

func (r *run) spend(work int) error {
	r.left -= work
	if r.left < 0 {
		return ErrTooMuchWork
	}
	return nil
}

func (r *run) write(text string) error {
	if err := r.spend(len(text)); err != nil {
		return err
	}
	r.out.WriteString(text)
	return nil
}

func (r *run) lookup(name string) (any, error) {
	if err := r.spend(len(r.locals)); err != nil {
		return nil, err
	}
	for _, l := range slices.Backward(r.locals) {
		if l.name == name {
			return l.value, nil
		}
	}
	if value, defined := r.vars(name); defined {
		return value, nil
	}
	return nil, &UndefinedError{Name: name}
}
