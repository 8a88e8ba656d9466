// Package diag defines how gpufleet reports on its input: positions, findings, and errors for input that cannot be read.
package diag

import (
	"cmp"
	"fmt"
)

// Pos is where a value came from. Line and Column count from 1, and are 0 if the source has
// no lines, as in a live cluster. The zero Pos means that the value is a chart's default.
type Pos struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// IsDefault reports whether no input set the value.
func (p Pos) IsDefault() bool { return p.File == "" }

// Or returns p, or other if p is a default.
func (p Pos) Or(other Pos) Pos {
	if p.IsDefault() {
		return other
	}
	return p
}

func (p Pos) String() string {
	switch {
	case p.IsDefault():
		return "(chart default)"
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Compare orders positions by file, line and column.
func (p Pos) Compare(q Pos) int {
	return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column))
}

// InputError says why input cannot be read at all. Input that can be read and
// is wrong gives a Finding instead.
type InputError struct {
	Pos Pos
	Err error
}

// Errorf returns an InputError at pos.
func Errorf(pos Pos, format string, args ...any) error {
	return &InputError{Pos: pos, Err: fmt.Errorf(format, args...)}
}

func (e *InputError) Error() string {
	if e.Pos.IsDefault() {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s: %v", e.Pos, e.Err)
}

func (e *InputError) Unwrap() error { return e.Err }
