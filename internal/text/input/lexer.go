package input

import (
	"bytes"
	"strings"
)

// A lexer follows YAML line by line, just well enough to know where it is safe to split. Indentation alone is not enough,
// since parsers let quoted text and flow collections continue at any column. The lexer does not check the syntax.
type lexer struct {
	// quote is the mark that will close the quoted scalar in progress, or 0.
	quote byte
	// flow counts the open flow collections.
	flow int
	// parent is the column of the latest key or dash.
	parent int
	// inScalar is set while a plain or block scalar is in progress. Outside flow collections,
	// the scalar continues over the lines that are indented past parent.
	inScalar bool
	// entries counts the keys and list items, except the first in each pair of brackets.
	entries int

	anchors map[string]bool
	// foreignAlias is set once an alias refers to an anchor that is not in anchors.
	foreignAlias bool
}

func newLexer() lexer { return lexer{parent: -1, anchors: map[string]bool{}} }

// open reports whether the next line continues this one whatever its indentation.
func (l *lexer) open() bool { return l.quote != 0 || l.flow > 0 }

func (l *lexer) forgetAnchors() { clear(l.anchors) }

func (l *lexer) scan(line []byte) {
	i := len(line) - len(bytes.TrimLeft(line, " "))
	if l.inScalar {
		switch {
		case l.flow > 0:
			i = l.plain(line, i)
		case i > l.parent || len(bytes.TrimLeft(line, " \t\r\n")) == 0:
			return
		default:
			l.inScalar = false
		}
	}
	// node is the column at which the key or value in progress began.
	for node := -1; i < len(line); {
		switch c := line[i]; {
		case l.quote != 0:
			i = l.quoted(line, i)
		case isSpace(c):
			i++
		case c == '#':
			l.inScalar = false
			return
		case l.flow == 0 && (c == '-' || c == '?' || c == ':') && spaceAt(line, i+1):
			l.parent = i
			if node >= 0 {
				l.parent = node
			}
			i++
			node = -1
			l.inScalar = false
			l.entries++
		default:
			if node < 0 {
				node = i
			}
			i = l.token(line, i)
		}
	}
}

// token scans the token at line[i], and returns where it ends.
func (l *lexer) token(line []byte, i int) int {
	l.inScalar = false
	switch c := line[i]; {
	case c == '"' || c == '\'':
		l.quote = c
	case c == '[' || c == '{':
		l.flow++
	case c == ']' || c == '}':
		l.flow = max(l.flow-1, 0)
	case l.flow > 0 && c == ',':
		l.entries++
	case l.flow > 0 && (c == ':' || c == '?'):
		return i + 1 // These mark a value or a key, and begin no scalar.
	case c == '|' || c == '>':
		l.inScalar = true
		return len(line)
	case c == '&' || c == '*' || c == '!':
		return l.property(line, i)
	default:
		return l.plain(line, i+1)
	}
	return i + 1
}

// property scans an anchor, an alias or a tag.
func (l *lexer) property(line []byte, i int) int {
	end := i + 1
	for !spaceAt(line, end) && (line[i] == '!' || !isFlowIndicator(line[end]) && line[end] != ':') {
		end++
	}
	switch name := string(line[i+1 : end]); line[i] {
	case '&':
		l.anchors[name] = true
	case '*':
		l.foreignAlias = l.foreignAlias || !l.anchors[name]
	}
	return end
}

// plain scans the rest of an unquoted scalar on this line.
func (l *lexer) plain(line []byte, i int) int {
	l.inScalar = true
	for ; i < len(line); i++ {
		c := line[i]
		endsKey := c == ':' && spaceAt(line, i+1)
		beginsComment := c == '#' && (i == 0 || isSpace(line[i-1]))
		if endsKey || beginsComment || l.flow > 0 && isFlowIndicator(c) {
			return i
		}
	}
	return i
}

// quoted scans the rest of a quoted scalar on this line. A doubled single quote needs no
// special case: it reads as one scalar ending and another beginning.
func (l *lexer) quoted(line []byte, i int) int {
	for ; i < len(line); i++ {
		switch {
		case line[i] == l.quote:
			l.quote = 0
			return i + 1
		case line[i] == '\\' && l.quote == '"':
			i++
		}
	}
	return i
}

func spaceAt(line []byte, i int) bool { return i >= len(line) || isSpace(line[i]) }

func isFlowIndicator(c byte) bool { return strings.IndexByte(",[]{}", c) >= 0 }
