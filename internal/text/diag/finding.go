package diag

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Severity says how certain a finding is.
type Severity string

const (
	// Error is a problem that the input proves.
	Error Severity = "error"
	// Warning is a risk, or a possible problem that the input cannot confirm.
	Warning Severity = "warning"
)

// A Finding is one problem, however many nodes it affects. Its JSON form is part of the command line's contract.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Pos is the place to start fixing.
	Pos
	// Related lists every value that contributed to the finding.
	Related []Note   `json:"related"`
	Nodes   []string `json:"nodes"`
	// Cluster is empty unless the input names its clusters.
	Cluster string `json:"cluster,omitempty"`
}

// A Note quotes one value that contributed to a finding.
type Note struct {
	Pos
	Message string `json:"message"`
	// Assumed is set if the input does not prove the note, so that a finding which rests on it is no error.
	Assumed bool `json:"-"`
}

// Notef returns a Note at pos.
func Notef(pos Pos, format string, args ...any) Note {
	return Note{Pos: pos, Message: fmt.Sprintf(format, args...)}
}

// NoteOf returns an error as a Note, at its position if it is an InputError.
func NoteOf(err error) Note {
	if unreadable, ok := errors.AsType[*InputError](err); ok {
		return Note{Pos: unreadable.Pos, Message: unreadable.Err.Error()}
	}
	return Note{Message: err.Error()}
}

// Findings is the result of a check.
type Findings []Finding

// Count returns how many findings have the given severity.
func (fs Findings) Count(s Severity) int {
	n := 0
	for _, f := range fs {
		if f.Severity == s {
			n++
		}
	}
	return n
}

// HasErrors reports whether any finding is an error.
func (fs Findings) HasErrors() bool { return fs.Count(Error) > 0 }

// Sort puts the findings in report order: by cluster, errors first, then by position.
func (fs Findings) Sort() {
	slices.SortStableFunc(fs, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.Cluster, b.Cluster),
			cmp.Compare(a.Severity, b.Severity),
			a.Compare(b.Pos),
			cmp.Compare(a.Rule, b.Rule),
			cmp.Compare(a.Message, b.Message),
		)
	})
}
