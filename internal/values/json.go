package values

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
)

// ParseJSON reads one JSON value, whose first byte stands at origin.
func ParseJSON(origin diag.Pos, data []byte) (*Value, error) {
	if !json.Valid(data) {
		return nil, jsonError(origin, data)
	}
	p := jsonParser{origin: origin, text: string(data), line: 1}
	return p.value(1)
}

func jsonError(origin diag.Pos, data []byte) error {
	err := json.Unmarshal(data, new(json.RawMessage))
	var syntax *json.SyntaxError
	if errors.As(err, &syntax) {
		before := data[:max(syntax.Offset-1, 0)]
		origin = shift(origin, 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n'))
	}
	if strings.Contains(err.Error(), "exceeded max depth") {
		return tooDeep(origin)
	}
	return diag.Errorf(origin, "not valid JSON: %w", err)
}

// jsonParser adds positions to text that encoding/json has already accepted.
type jsonParser struct {
	origin          diag.Pos
	text            string
	at              int
	line, lineStart int
}

// next moves to the next token, past the separators, and returns its first byte.
func (p *jsonParser) next() byte {
	for ; ; p.at++ {
		switch c := p.text[p.at]; c {
		case '\n':
			p.line, p.lineStart = p.line+1, p.at+1
		case ' ', '\t', '\r', ',', ':':
		default:
			return c
		}
	}
}

func (p *jsonParser) pos() diag.Pos { return shift(p.origin, p.line, p.at-p.lineStart+1) }

func (p *jsonParser) value(depth int) (*Value, error) {
	c := p.next()
	pos := p.pos()
	switch {
	case c == '"':
		return NewString(pos, p.string()), nil
	case c != '{' && c != '[':
		return p.literal(pos), nil
	case depth > maxDepth:
		return nil, tooDeep(pos)
	case c == '{':
		return p.object(pos, depth)
	}
	list := NewList(pos)
	for p.at++; p.next() != ']'; {
		item, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		list.items = append(list.items, item)
	}
	p.at++
	return list, nil
}

func (p *jsonParser) object(pos diag.Pos, depth int) (*Value, error) {
	var m mapBuilder
	for p.at++; p.next() != '}'; {
		f := Field{Pos: p.pos()}
		f.Key = p.string()
		var err error
		if f.Value, err = p.value(depth + 1); err != nil {
			return nil, err
		}
		m.write(f)
	}
	p.at++
	return m.value(pos), nil
}

func (p *jsonParser) string() string {
	start, escaped := p.at, false
	for p.at++; p.text[p.at] != '"'; p.at++ {
		if p.text[p.at] == '\\' {
			escaped = true
			p.at++
		}
	}
	p.at++
	s := p.text[start+1 : p.at-1]
	if escaped {
		_ = json.Unmarshal([]byte(p.text[start:p.at]), &s) // the text is valid
	}
	return s
}

func (p *jsonParser) literal(pos diag.Pos) *Value {
	text := p.text[p.at:]
	if end := strings.IndexAny(text, ",]} \t\r\n"); end >= 0 {
		text = text[:end]
	}
	p.at += len(text)
	kind := Number
	switch text {
	case "null":
		kind = Null
	case "true", "false":
		kind = Bool
	}
	return &Value{kind: kind, pos: pos, text: text}
}
