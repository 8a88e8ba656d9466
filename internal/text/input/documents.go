// Package input reads files within fixed size limits, decodes them to UTF-8, and splits them
// into documents that a parser can take one at a time. It builds no trees.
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
	// Line and Column are the position of Data[0] in the file. Later lines keep their columns.
	Line, Column int
	// Data is valid until the next iteration.
	Data []byte
	// JSON is set if Data is well-formed JSON. Otherwise Data is unchecked, and needs a YAML parser.
	JSON bool
	// Item is set if Data was split out of a list.
	Item bool
	// ListKind is the kind of an item's list, if the kind comes before the items. The API server
	// writes NodeList there, and no kind on each node.
	ListKind string
	// NoSeparator is set if another Kubernetes object follows with no "---" between the two.
	NoSeparator bool

	// In an envelope, removedLines lines of the file are missing after line removedAfter.
	removedLines, removedAfter int
}

// Pos returns where the document begins.
func (d Document) Pos() diag.Pos { return diag.Pos{File: d.File, Line: d.Line, Column: d.Column} }

// InFile converts a position in an envelope, which lacks the lines of its items, to a position in the file.
func (d Document) InFile(pos diag.Pos) diag.Pos {
	if pos.Line > d.removedAfter {
		pos.Line += d.removedLines
	}
	return pos
}

// Documents yields the documents of a YAML or JSON stream, and skips empty ones. An error
// ends the sequence. It is ErrEmpty if the stream has nothing but white space. Kubernetes
// objects that were appended to each other come as separate documents.
//
// A large document with a top-level list under "items" or "objects" is split. Each item comes alone,
// followed by the envelope: the rest of the document, with that list empty. Positions after the list in the
// envelope do not match the file. A small document comes whole, and so does one that cannot be split
// safely, so callers must expand lists too. A top-level JSON array always comes as items, with no envelope.
func Documents(name string, r io.Reader) iter.Seq2[Document, error] {
	return documents(name, r, defaultLimits)
}

func documents(name string, r io.Reader, l limits) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		emit := func(d Document) error {
			if !yield(d, nil) {
				return errStopped
			}
			return nil
		}
		s := stream{window: newWindow(name, r, l), whole: l.whole, emit: emit}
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
	return s.readError(0)
}

// document reads the next document from the stream, and emits it.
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
	if c := s.at(start); p.required || c != '{' && c != '[' {
		return s.yamlDocument(p)
	}
	notJSON := s.jsonDocument(start)
	if _, ok := errors.AsType[*mayBeYAML](notJSON); !ok {
		return notJSON
	}
	if end, _ := s.yamlEnd(p); end > s.limit {
		// YAML that begins with a bracket cannot be split, so a document this large must be a broken JSON dump.
		return notJSON
	}
	return s.yamlDocument(p)
}

// mayBeYAML wraps a JSON syntax error that was found before any text was consumed, so the text can still be read as YAML.
type mayBeYAML struct{ error }

func (e *mayBeYAML) Unwrap() error { return e.error }

// An envelope collects the rest of a document whose list items are split out.
type envelope struct {
	Document
	kind string
}

func isListKey(key string) bool { return key == "items" || key == "objects" }

// keep moves the first n bytes of the stream into e.
func (s *stream) keep(e *envelope, n int) error {
	if len(e.Data)+n > s.limit {
		origin := e.Pos()
		// A line pasted above a JSON dump turns the dump into one large YAML document.
		const pastedLines = 5
		if why := ExplainJSONLine(origin, e.Data, pastedLines); why != nil {
			return why
		}
		return s.tooLarge(origin, "this document")
	}
	e.Data = append(e.Data, s.take(n).Data...)
	return nil
}
