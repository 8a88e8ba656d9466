package values

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// Parse reads one document of a stream.
func Parse(doc input.Document) (*Value, error) {
	if !doc.JSON {
		return ParseYAML(doc.Pos(), doc.Data)
	}
	if err := input.CheckEntries(doc.Pos(), doc.Data); err != nil {
		return nil, err
	}
	return parseJSON(doc.Pos(), doc.Data)
}

// From converts any value that encoding/json can write to a tree, with every value at pos.
func From(pos diag.Pos, data any) (*Value, error) {
	text, err := json.Marshal(data)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", data, err)
	}
	return readJSON(text, func(int) diag.Pos { return pos })
}

// parseJSON reads one value, whose first byte is at origin.
func parseJSON(origin diag.Pos, data []byte) (*Value, error) {
	return readJSON(data, Locator(origin, data))
}

// Locator returns a function that gives the position of an offset in text, which begins at
// origin. The offsets must be asked for in ascending order.
func Locator(origin diag.Pos, text []byte) func(offset int) diag.Pos {
	line := 1
	column := 1
	counted := 0
	return func(offset int) diag.Pos {
		skipped := text[counted:offset]
		if last := bytes.LastIndexByte(skipped, '\n'); last >= 0 {
			line += bytes.Count(skipped, []byte{'\n'})
			column = 1
			skipped = skipped[last+1:]
		}
		column += utf8.RuneCount(skipped)
		counted = offset
		return shift(origin, line, column)
	}
}

func readJSON(data []byte, locate func(offset int) diag.Pos) (*Value, error) {
	p := jsonParser{jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)), locate}
	return p.value()
}

// A jsonParser builds a tree from the decoder's tokens.
type jsonParser struct {
	*jsontext.Decoder
	locate func(offset int) diag.Pos
}

// lastPos returns the position of the token that was just read, given its length.
func (p jsonParser) lastPos(length int) diag.Pos { return p.locate(int(p.InputOffset()) - length) }

func (p jsonParser) value() (*Value, error) {
	opening := p.PeekKind()
	if opening != '{' && opening != '[' {
		v, err := p.scalar()
		return &v, err
	}
	if _, err := p.ReadToken(); err != nil {
		return nil, err
	}
	pos := p.lastPos(1)
	if p.StackDepth() > input.MaxDepth {
		return nil, tooDeep(pos)
	}
	content := p.array
	if opening == '{' {
		content = p.object
	}
	v, err := content(pos)
	if err != nil {
		return nil, err
	}
	_, err = p.ReadToken()
	return v, err
}

func (p jsonParser) scalar() (Value, error) {
	raw, err := p.ReadValue()
	if err != nil {
		return Value{}, err
	}
	v := Value{kind: Number, pos: p.lastPos(len(raw))}
	switch raw.Kind() {
	case '"':
		v.kind = String
		raw, err = jsontext.AppendUnquote(make([]byte, 0, 64), raw)
	case 't', 'f':
		v.kind = Bool
	case 'n':
		v.kind = Null
	}
	v.text = string(raw)
	return v, err
}

func (p jsonParser) array(pos diag.Pos) (*Value, error) {
	list := NewList(pos)
	for p.PeekKind() != ']' {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		list.items = append(list.items, item)
	}
	return list, nil
}

func (p jsonParser) object(pos diag.Pos) (*Value, error) {
	var m mapBuilder
	for p.PeekKind() != '}' {
		key, err := p.scalar()
		if err != nil {
			return nil, err
		}
		value, err := p.value()
		if err != nil {
			return nil, err
		}
		m.setNotingDuplicate(Field{Key: key.text, Pos: key.pos, Value: value})
	}
	return m.value(pos), nil
}
