package site

import "gpufleet.dev/gpufleet/internal/text/diag"

// Truth is a boolean that may be unknown, because the input does not settle it. Its zero value is Unknown.
type Truth uint8

// The three answers.
const (
	Unknown Truth = iota
	No
	Yes
)

// TruthOf returns Yes or No.
func TruthOf(b bool) Truth {
	if b {
		return Yes
	}
	return No
}

// And is No if either is, and Yes if both are.
func (t Truth) And(u Truth) Truth {
	switch {
	case t == No || u == No:
		return No
	case t == Yes && u == Yes:
		return Yes
	}
	return Unknown
}

// Or is Yes if either is, and No if both are.
func (t Truth) Or(u Truth) Truth { return t.Not().And(u.Not()).Not() }

// Not swaps Yes and No.
func (t Truth) Not() Truth {
	if t == Unknown {
		return Unknown
	}
	return TruthOf(t == No)
}

// A Fact is one setting, with where it came from. The zero Fact is unknown,
// which is not the same as false or empty.
type Fact[T any] struct {
	Value T
	Known bool
	// Path is the setting's name where it was read, such as "driver.enabled".
	Path string
	Pos  diag.Pos
	// Assumed names the release whose default this is, if other releases have another and the input does not say which is used.
	Assumed string
}

// Given returns a known Fact.
func Given[T any](value T, path string, pos diag.Pos) Fact[T] {
	return Fact[T]{Value: value, Known: true, Path: path, Pos: pos}
}

// Note quotes the setting for a finding.
func (f Fact[T]) Note() diag.Note {
	if !f.Known {
		return diag.Notef(f.Pos, "%s is not known", f.Path)
	}
	note := diag.Notef(f.Pos, "%s: %v", f.Path, f.Value)
	if text, ok := any(f.Value).(string); ok && text == "" {
		note.Message += `""`
	}
	if f.Assumed != "" {
		note.Message += ", as in " + f.Assumed + "; other releases differ, and the input names none that is known"
		note.Assumed = true
	}
	return note
}

// Is reports whether f has the given value.
func Is[T comparable](f Fact[T], value T) Truth {
	if !f.Known {
		return Unknown
	}
	return TruthOf(f.Value == value)
}

// On reports whether a boolean setting is true.
func On(f Fact[bool]) Truth { return Is(f, true) }
