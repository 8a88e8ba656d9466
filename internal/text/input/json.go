package input

import (
	"bytes"
	"errors"
)

// jsonDocument takes the JSON value at offset start off the stream. Where the
// text may be YAML that only begins like JSON, it takes nothing and returns a
// *mayBeYAML.
func (s *stream) jsonDocument(start int) error {
	end, err := s.value(start, 0)
	switch {
	case end > s.limit:
		// Too large to be read as YAML, so the rest has to be JSON too.
	case errors.Is(err, errSyntax) && s.at(end) != 0:
		return &mayBeYAML{s.jsonError(end, err, "this document")}
	case err != nil:
		return s.jsonError(end, err, "this document")
	case !s.endsJSON(end):
		return &mayBeYAML{s.jsonError(s.skipSpace(end), errSyntax, "this document")}
	}
	s.take(start)
	switch size := end - start; {
	case s.at(0) == '[':
		s.take(1)
		return s.jsonItems(1, "")
	case size > s.whole || end > s.limit:
		return s.splitJSON()
	default:
		d := s.take(size)
		d.JSON = true
		return s.emit(d)
	}
}

// endsJSON reports whether what follows offset i is nothing, or another document.
func (s *stream) endsJSON(i int) bool {
	i = s.skipSpace(i)
	c := s.at(i)
	return c == 0 || c == '{' || c == '[' || s.text[i-1] == '\n' && (s.endsDocument(i) || s.isMarker(i, "apiVersion:"))
}

// splitJSON takes an object off the stream: the items of its lists, and then the rest.
func (s *stream) splitJSON() error {
	e := &envelope{Document: s.take(1)}
	e.Data, e.JSON = bytes.Clone(e.Data), true
	for more := true; more; {
		if empty := len(e.Data) == 1 && s.at(s.skipSpace(0)) == '}'; !empty {
			if err := s.jsonMember(e); err != nil {
				return err
			}
		}
		n, comma, err := s.separator(0, '}')
		if err != nil {
			return s.jsonError(n, err, "this document")
		}
		if err := s.keep(e, n); err != nil {
			return err
		}
		more = comma
	}
	return s.emit(e.Document)
}

// jsonMember moves one key and its value into e, but for the items of a list.
func (s *stream) jsonMember(e *envelope) error {
	colon, err := s.key(0)
	if err != nil {
		return s.jsonError(colon, err, "this document")
	}
	key := unquoted(s.text[:colon-1])
	start := s.skipSpace(colon)
	if isListKey(key) && s.at(start) == '[' {
		if err := s.keep(e, start+1); err != nil {
			return err
		}
		e.Data = append(e.Data, ']')
		return s.jsonItems(2, e.kind)
	}
	end, err := s.value(start, 1)
	if err != nil {
		return s.jsonError(end, err, "this document")
	}
	if key == "kind" {
		e.kind = unquoted(s.text[start:end])
	}
	return s.keep(e, end)
}

// jsonItems takes the rest of an array off the stream, its bracket included.
func (s *stream) jsonItems(depth int, listKind string) error {
	if i := s.skipSpace(0); s.at(i) == ']' {
		s.take(i + 1)
		return nil
	}
	for more := true; more; {
		s.take(s.skipSpace(0))
		end, err := s.value(0, depth)
		if err != nil || end > s.limit {
			return s.jsonError(end, err, "this item")
		}
		item := s.take(end)
		item.JSON, item.Item, item.ListKind = true, true, listKind
		if err := s.emit(item); err != nil {
			return err
		}
		if end, more, err = s.separator(0, ']'); err != nil {
			return s.jsonError(end, err, "this item")
		}
		s.take(end)
	}
	return nil
}

// unquoted returns a simple scalar without the space and the quotes around it.
func unquoted(scalar []byte) string {
	scalar = bytes.TrimSpace(scalar)
	if n := len(scalar); n >= 2 && scalar[0] == scalar[n-1] && (scalar[0] == '"' || scalar[0] == '\'') {
		scalar = scalar[1 : n-1]
	}
	return string(scalar)
}
