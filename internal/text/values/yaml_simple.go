package values

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A simpleParser reads what the YAML library would, many times faster, for the
// style in which kubectl writes most objects: block maps and lists of printable
// ASCII, with each scalar on one line. On anything else, every error included, its
// methods return nil, and the library is used.
type simpleParser struct {
	*assembly
	origin diag.Pos
	// text is the lines to come, and rest is what is left of this one.
	text, rest string
	// column is that of rest, from 1. It is 0 at the end of the text.
	line, column int
}

func (a *assembly) simpleYAML(origin diag.Pos, data []byte) *Value {
	for _, c := range data {
		if (c < ' ' || c > '~') && c != '\n' {
			return nil
		}
	}
	p := simpleParser{assembly: a, origin: origin, text: string(data)}
	p.nextLine()
	if v := p.block(1); p.column == 0 {
		return v
	}
	return nil
}

func (p *simpleParser) nextLine() {
	if p.column, p.rest = 0, ""; p.text != "" {
		p.rest, p.text, _ = strings.Cut(p.text, "\n")
		p.line, p.column = p.line+1, 1
		p.skip(indentOf(p.rest))
	}
}

func (p *simpleParser) skip(n int) { p.rest, p.column = p.rest[n:], p.column+n }

func (p *simpleParser) pos() diag.Pos { return shift(p.origin, p.line, p.column) }

func (p *simpleParser) atItem() bool { return strings.HasPrefix(p.rest, "- ") }

func (p *simpleParser) block(depth int) *Value {
	switch {
	case depth > maxDepth/2 || p.column == 0:
		return nil
	case p.atItem():
		return p.list(depth)
	}
	return p.mapping(depth)
}

func (p *simpleParser) list(depth int) *Value {
	v, first := p.newValue(p.pos()), len(p.items)
	for column := p.column; p.column == column && p.atItem(); {
		p.skip(len("- "))
		item := p.scalar()
		if item == nil {
			item = p.block(depth + 1)
		}
		if item == nil {
			return nil
		}
		p.items = append(p.items, item)
	}
	p.endList(v, first)
	return v
}

func (p *simpleParser) mapping(depth int) *Value {
	v, first := p.newValue(p.pos()), len(p.fields)
	for column := p.column; p.column == column; {
		key, _, inline := strings.Cut(p.rest, ": ")
		f := Field{Key: key, Pos: p.pos()}
		if inline {
			p.skip(len(key) + len(": "))
			f.Value = p.scalar()
		} else if f.Key = strings.TrimSuffix(key, ":"); f.Key != key {
			if p.nextLine(); p.column > column || p.column == column && p.atItem() {
				f.Value = p.block(depth + 1)
			}
		}
		if f.Value == nil || len(f.Key) > longestKey || !isSimple(f.Key) {
			return nil
		}
		p.fields = append(p.fields, f)
	}
	p.endMap(v, first)
	return v
}

// scalar takes the rest of the line, if that is a scalar, an empty map or an empty list.
func (p *simpleParser) scalar() *Value {
	kind, text := String, ""
	switch s := p.rest; {
	case s == "{}":
		kind = Map
	case s == "[]":
		kind = List
	case isQuoted(s, '"') && !strings.Contains(s, `\`), isQuoted(s, '\''):
		text = s[1 : len(s)-1]
	case isSimple(s) && !strings.Contains(s, ": "):
		kind, text = plainKind(s), s
	default:
		return nil
	}
	v := p.newValue(p.pos())
	v.kind, v.text = kind, text
	p.nextLine()
	return v
}

func isQuoted(s string, quote byte) bool {
	return len(s) > 1 && s[0] == quote && strings.IndexByte(s[1:], quote) == len(s)-2
}

// isSimple reports whether s, given that it holds no ": ", is the whole of an unquoted scalar.
func isSimple(s string) bool {
	word := strings.TrimLeft(s, "-")
	return word != "" && (isLetter(word[0]) || '/' <= word[0] && word[0] <= '9') &&
		s[len(s)-1] != ' ' && s[len(s)-1] != ':' && !strings.Contains(s, " #")
}
