package values

import (
	"encoding/json"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// validJSON reads one JSON value, whose first byte stands at origin.
func (a *assembly) validJSON(origin diag.Pos, data []byte) (*Value, error) {
	p := jsonParser{origin: origin, text: string(data), line: 1, assembly: a}
	v, err := p.value(1)
	if err != nil {
		return nil, err
	}
	return v, nil
}

// jsonParser adds positions to text that is known to be valid.
type jsonParser struct {
	*assembly
	origin          diag.Pos
	text            string
	at              int
	line, lineStart int
}

// next moves to the next token, past the separators, and returns its first byte.
func (p *jsonParser) next() byte {
	for text, i := p.text, p.at; ; i++ {
		switch c := text[i]; c {
		case '\n':
			p.line, p.lineStart = p.line+1, i+1
			i += indentOf(text[i+1:])
		case ' ', '\t', '\r', ',', ':':
		default:
			p.at = i
			return c
		}
	}
}

// indentOf counts the spaces that begin a line. They are a third of what kubectl writes.
func indentOf(line string) (n int) {
	for strings.HasPrefix(line[n:], "    ") {
		n += 4
	}
	for n < len(line) && line[n] == ' ' {
		n++
	}
	return n
}

func (p *jsonParser) pos() diag.Pos { return shift(p.origin, p.line, p.at-p.lineStart+1) }

func (p *jsonParser) value(depth int) (*Value, error) {
	c := p.next()
	v := p.newValue(p.pos())
	switch {
	case c == '"':
		v.kind, v.text = String, p.string()
	case c != '{' && c != '[':
		v.kind, v.text = p.literal()
	case depth > maxDepth:
		return nil, tooDeep(v.pos)
	case c == '{':
		return v, p.object(v, depth)
	default:
		return v, p.array(v, depth)
	}
	return v, nil
}

func (p *jsonParser) array(v *Value, depth int) error {
	first := len(p.items)
	for p.at++; p.next() != ']'; {
		item, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		p.items = append(p.items, item)
	}
	p.at++
	p.endList(v, first)
	return nil
}

func (p *jsonParser) object(v *Value, depth int) (err error) {
	first := len(p.fields)
	for p.at++; p.next() != '}'; {
		f := Field{Pos: p.pos()}
		f.Key = p.string()
		if f.Value, err = p.value(depth + 1); err != nil {
			return err
		}
		p.fields = append(p.fields, f)
	}
	p.at++
	p.endMap(v, first)
	return nil
}

func (p *jsonParser) string() string {
	rest := p.text[p.at+1:]
	if s := rest[:strings.IndexByte(rest, '"')]; strings.IndexByte(s, '\\') < 0 {
		p.at += len(s) + 2
		return s
	}
	return p.escapedString()
}

func (p *jsonParser) escapedString() (s string) {
	start := p.at
	for p.at++; p.text[p.at] != '"'; p.at++ {
		if p.text[p.at] == '\\' {
			p.at++
		}
	}
	p.at++
	_ = json.Unmarshal([]byte(p.text[start:p.at]), &s) // the text is valid
	return s
}

func (p *jsonParser) literal() (Kind, string) {
	text := p.text[p.at:]
	if end := strings.IndexAny(text, ",]} \t\r\n"); end >= 0 {
		text = text[:end]
	}
	p.at += len(text)
	switch text {
	case "null":
		return Null, text
	case "true", "false":
		return Bool, text
	}
	return Number, text
}
