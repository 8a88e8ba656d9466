// Package input reads files within fixed limits, decodes them, and cuts them into
// documents that a parser can take one at a time. It builds no trees.
package input

import (
	"errors"
	"io"
	"iter"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Document is a piece of a stream that can be parsed alone.
type Document struct {
	File string
	// Line and Column are where Data[0] stands in the file. Later lines keep their columns.
	Line, Column int
	// Data is valid until the next iteration.
	Data []byte
	// JSON says that Data is well-formed JSON. Otherwise it is for a YAML parser to judge.
	JSON bool
	// Item says that Data was cut out of a list.
	Item bool
	// ListKind is the kind of an item's list, where that precedes the items. The
	// API server writes NodeList there, and no kind on each node.
	ListKind string
	// RunsOn says that another Kubernetes object follows with no "---" between.
	RunsOn bool

	// In an envelope, cut lines of the file are missing after line cutAfter.
	cut, cutAfter int
}

// Pos returns where the document begins.
func (d Document) Pos() diag.Pos { return diag.Pos{File: d.File, Line: d.Line, Column: d.Column} }

// InFile corrects a position that was counted in an envelope, from which lines were cut.
func (d Document) InFile(pos diag.Pos) diag.Pos {
	if pos.Line > d.cutAfter {
		pos.Line += d.cut
	}
	return pos
}

// Documents yields the documents of a YAML or JSON stream, leaving out empty ones.
// An error ends the sequence. It is ErrEmpty for a stream that has not even a comment.
// Kubernetes objects that were appended to each other are documents of their own.
//
// A large document with a top-level list under "items" or "objects" is split: each
// item comes alone, and then the envelope, with that list empty. In the envelope,
// what follows the list has lost its position. A small document comes whole, and
// so does one that cannot be split safely, so callers must expand lists too. A
// top-level JSON array always comes as items, with no envelope.
func Documents(name string, r io.Reader) iter.Seq2[Document, error] {
	return documents(name, r, defaultLimits)
}

func documents(name string, r io.Reader, l limits) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		s := stream{window: newWindow(name, r, l), whole: l.whole, emit: func(d Document) error {
			if !yield(d, nil) {
				return errStopped
			}
			return nil
		}}
		if err := s.read(); err != nil && !errors.Is(err, errStopped) {
			yield(Document{}, err)
		}
	}
}

// errStopped unwinds a stream whose consumer has left its loop.
var errStopped = errors.New("stopped")

type stream struct {
	*window
	whole int
	emit  func(Document) error
}

func (s *stream) read() error {
	if end := s.skipSpace(0); s.at(end) == 0 && errors.Is(s.end, io.EOF) {
		return &diag.InputError{Pos: diag.Pos{File: s.pos.File}, Err: ErrEmpty}
	}
	for s.at(0) != 0 {
		if err := s.document(); err != nil {
			return err
		}
	}
	return s.problem(0)
}

// document takes one document off the stream.
func (s *stream) document() error {
	if n := s.indent(0); s.pos.Column > 1 && isLineEnd(s.at(n)) {
		// This is the rest of the line on which the last document ended.
		s.take(len(s.line(0)))
	}
	p := s.prelude()
	if err := s.check(p.size, "this document"); err != nil {
		return err
	}
	if p.empty {
		s.take(p.size)
		return nil
	}
	start := s.skipSpace(p.size)
	if c := s.at(start); p.binding || c != '{' && c != '[' {
		return s.yamlDocument(p)
	}
	notJSON := s.jsonDocument(start)
	if _, ok := errors.AsType[*mayBeYAML](notJSON); !ok {
		return notJSON
	}
	if end, _ := s.yamlEnd(p); end > s.limit {
		// YAML that begins like this cannot be split, so it is a broken dump.
		return notJSON
	}
	return s.yamlDocument(p)
}

// mayBeYAML is a fault in JSON that was found before anything was taken from the stream.
type mayBeYAML struct{ error }

func (e *mayBeYAML) Unwrap() error { return e.error }

// An envelope gathers what is left of a document when its items are cut out.
type envelope struct {
	Document
	kind string
}

func isListKey(key string) bool { return key == "items" || key == "objects" }

// keep moves the first n bytes of the stream into e.
func (s *stream) keep(e *envelope, n int) error {
	if len(e.Data)+n > s.limit {
		origin := e.Pos()
		// A line that was pasted above a JSON dump makes it one document of YAML.
		const pastedLines = 5
		if why := ExplainJSONLine(origin, e.Data, pastedLines); why != nil {
			return why
		}
		return s.tooLarge(origin, "this document")
	}
	e.Data = append(e.Data, s.take(n).Data...)
	return nil
}
