package input

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A jsonCursor decodes one JSON value from a window, without consuming the text.
type jsonCursor struct {
	*jsontext.Decoder
	window *window
	// start and next are offsets in the whole stream: where the value begins, and where the Decoder reads next.
	start, next int64
}

func (w *window) jsonAt(i int) *jsonCursor {
	c := &jsonCursor{window: w, start: w.taken + int64(i), next: w.taken + int64(i)}
	c.Decoder = jsontext.NewDecoder(c, jsontext.AllowDuplicateNames(true))
	return c
}

func (c *jsonCursor) Read(p []byte) (int, error) {
	i := int(c.next - c.window.taken)
	if c.window.at(i) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.window.text[i:])
	c.next += int64(n)
	return n, nil
}

// end returns the offset in the window just after the last decoded token.
func (c *jsonCursor) end() int { return c.inWindow(c.InputOffset()) }

func (c *jsonCursor) inWindow(offset int64) int { return max(int(c.start+offset-c.window.taken), 0) }

// stoppedAt returns the offset in the window at which decoding stopped, given its error or nil.
func (c *jsonCursor) stoppedAt(err error) int {
	if err == nil {
		return c.end()
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return c.inWindow(syntax.ByteOffset)
	}
	return len(c.window.text)
}

// explain returns the error to report for a value at the start of the window that could not be decoded.
func (c *jsonCursor) explain(err error, what string) error {
	i := c.stoppedAt(err)
	if cause := c.window.check(i, what); cause != nil {
		return cause
	}
	if err != nil && strings.Contains(err.Error(), "exceeded max depth") {
		return diag.Errorf(c.window.posAt(i), "nesting is over the limit of %d levels", MaxDepth)
	}
	return c.window.unexpectedInJSON(i)
}

func (w *window) unexpectedInJSON(i int) error {
	if w.at(i) == 0 {
		return &diag.InputError{Pos: w.posAt(i), Err: errTruncatedJSON}
	}
	end := i + len(w.line(i))
	if why := ExplainJSONLine(w.pos, w.text[:end], w.posAt(i).Line-w.pos.Line+1); why != nil {
		return why
	}
	r, _ := utf8.DecodeRune(w.text[i:])
	return diag.Errorf(w.posAt(i), "invalid JSON: unexpected %q", r)
}

// jsonDocument consumes and emits the JSON value at offset start. If the text may be YAML
// that only begins like JSON, it consumes nothing and returns a *mayBeYAML.
func (s *stream) jsonDocument(start int) error {
	c := s.jsonAt(start)
	err := c.SkipValue()
	end := c.stoppedAt(err)
	if end <= s.limit { // A larger document cannot be read as YAML, so it must be JSON throughout.
		switch {
		case err != nil && s.at(end) == 0:
			return c.explain(err, "this document")
		case err != nil:
			return &mayBeYAML{c.explain(err, "this document")}
		case !s.endsJSON(end):
			return &mayBeYAML{s.unexpectedInJSON(s.skipSpace(end))}
		}
	}
	s.take(start)
	size := end - start
	if s.at(0) == '[' {
		c = s.jsonAt(0)
		_, _ = c.ReadToken() // The opening bracket.
		s.take(1)
		return s.jsonItems(c, "")
	}
	if size > s.whole || end > s.limit {
		return s.splitJSON()
	}
	d := s.take(size)
	d.JSON = true
	return s.emit(d)
}

// endsJSON reports whether offset i is followed by the end of the stream or by another document.
func (s *stream) endsJSON(i int) bool {
	i = s.skipSpace(i)
	if c := s.at(i); c == 0 || c == '{' || c == '[' {
		return true
	}
	return isLineEnd(s.text[i-1]) && (s.endsDocument(i) || s.isMarker(i, "apiVersion:"))
}

// splitJSON consumes an object. It emits the items of its lists, and then the envelope.
func (s *stream) splitJSON() error {
	c := s.jsonAt(0)
	_, _ = c.ReadToken() // The opening brace.
	e := &envelope{Document: s.take(1)}
	e.Data = bytes.Clone(e.Data)
	e.JSON = true
	for {
		token, err := c.ReadToken()
		if err != nil {
			return c.explain(err, "this document")
		}
		if token.Kind() == '}' {
			break
		}
		if err := s.jsonMember(c, e, token.String()); err != nil {
			return err
		}
	}
	if err := s.keep(e, c.end()); err != nil {
		return err
	}
	return s.emit(e.Document)
}

// jsonMember moves a key and its value into e. The items of a list are emitted instead.
func (s *stream) jsonMember(c *jsonCursor, e *envelope, key string) error {
	if isListKey(key) && c.PeekKind() == '[' {
		_, _ = c.ReadToken() // The opening bracket.
		if err := s.keep(e, c.end()); err != nil {
			return err
		}
		e.Data = append(e.Data, ']')
		return s.jsonItems(c, e.kind)
	}
	value, err := c.ReadValue()
	if err != nil {
		return c.explain(err, "this document")
	}
	if key == "kind" {
		e.kind = unquoted(value)
	}
	return s.keep(e, c.end())
}

// jsonItems emits the remaining items of an array, and consumes its closing bracket.
func (s *stream) jsonItems(c *jsonCursor, listKind string) error {
	for c.PeekKind() != ']' {
		item, err := s.jsonItem(c)
		if err != nil {
			return err
		}
		item.ListKind = listKind
		if err := s.emit(item); err != nil {
			return err
		}
	}
	if _, err := c.ReadToken(); err != nil {
		return c.explain(err, "this item")
	}
	s.take(c.end())
	return nil
}

func (s *stream) jsonItem(c *jsonCursor) (Document, error) {
	if c.PeekKind() != 0 {
		// Consume the separator first, so that an error points at the item.
		s.take(len(s.text) - len(bytes.TrimLeft(s.text, ", \t\r\n")))
	}
	value, err := c.ReadValue()
	if err != nil || len(value) > s.limit {
		return Document{}, c.explain(err, "this item")
	}
	item := s.take(c.end())
	item.JSON = true
	item.Item = true
	return item, nil
}

// unquoted returns a simple scalar without the space and the quotes around it.
func unquoted(scalar []byte) string {
	scalar = bytes.TrimSpace(scalar)
	if n := len(scalar); n >= 2 && scalar[0] == scalar[n-1] && (scalar[0] == '"' || scalar[0] == '\'') {
		scalar = scalar[1 : n-1]
	}
	return string(scalar)
}
