package input

import (
	"bytes"
	"regexp"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// topLevelKey matches a line with an unindented plain key, and a value of at most one word.
var topLevelKey = regexp.MustCompile(`^(\w+):(?:[ \t]+([^#\s]\S*))?(?:[ \t]+(?:#.*)?)?$`)

// A yamlSplitter splits the items of block-style lists out of one document.
type yamlSplitter struct {
	*stream
	lexer    lexer
	envelope envelope
}

// splitYAML consumes a document. It emits the items of its lists, and then the envelope.
func (s *stream) splitYAML(p prelude) error {
	y := yamlSplitter{stream: s, lexer: newLexer(), envelope: envelope{Document: s.take(p.size)}}
	y.envelope.Data = bytes.Clone(y.envelope.Data)
	var head heading
	for !y.endsDocument(0) {
		if head.beginsAnother(y.window, 0) && !y.lexer.open() {
			y.envelope.NoSeparator = true
			break
		}
		if err := y.envelopeLine(); err != nil {
			return err
		}
	}
	if err := y.readError(0); err != nil {
		return err
	}
	return y.emit(y.envelope.Document)
}

// envelopeLine moves one line into the envelope. If the line opens a list, it also emits the items.
func (y *yamlSplitter) envelopeLine() error {
	if len(y.line(0)) > y.limit {
		return y.tooLarge(y.pos, "this document")
	}
	var key, value string
	if m := topLevelKey.FindSubmatch(startOf(y.line(0))); m != nil && !y.lexer.open() {
		key = string(m[1])
		value = string(m[2])
	}
	n, err := y.scanLine(0)
	if err != nil {
		return err
	}
	if key == "kind" {
		y.envelope.kind = unquoted([]byte(value))
	}
	if isListKey(key) && value == "" {
		first := y.skipBlankLines(n)
		if indent := y.indent(first); y.isMarker(first+indent, "-") {
			keyLine := y.take(first).Line
			y.envelope.Data = append(y.envelope.Data, key+": []\n"...)
			err := y.items(indent)
			y.envelope.removedAfter = keyLine - y.envelope.removedLines
			y.envelope.removedLines += y.pos.Line - keyLine - 1
			return err
		}
	}
	return y.keep(&y.envelope, n)
}

// items consumes and emits the list items whose dashes have that indent.
func (y *yamlSplitter) items(indent int) error {
	for y.indent(0) == indent && y.isMarker(indent, "-") {
		y.lexer.forgetAnchors()
		end, err := y.itemEnd(indent)
		if err != nil {
			return err
		}
		y.text[indent] = ' '
		empty := y.skipBlankLines(0) >= end
		item := y.take(end)
		item.Item = true
		item.ListKind = y.envelope.kind
		if empty {
			continue
		}
		if err := y.emit(item); err != nil {
			return err
		}
	}
	y.lexer.forgetAnchors()
	return nil
}

func (y *yamlSplitter) itemEnd(indent int) (end int, err error) {
	for {
		end, err = y.scanLine(end)
		if err != nil {
			return 0, err
		}
		if y.lexer.inScalar && y.lexer.parent == indent {
			// The indentation of such a scalar is relative to the dash, so it cannot be parsed without the dash.
			return 0, y.cannotSplit(0, "this item is not an object")
		}
		if end > y.limit || !y.continuesItem(end, indent) {
			return end, y.check(end, "this item")
		}
	}
}

// continuesItem reports whether the line at offset i belongs to the item before it.
func (y *yamlSplitter) continuesItem(i, indent int) bool {
	if y.endsDocument(i) {
		return false
	}
	n := y.indent(i)
	// The parser accepts the header of a block scalar in the column of its dash.
	header := y.at(i+n) == '|' || y.at(i+n) == '>'
	return n > indent || header || y.lexer.open() || y.isBlankLine(i)
}

// scanLine passes the line at offset i to the lexer, and returns the offset of the next.
func (y *yamlSplitter) scanLine(i int) (int, error) {
	line := y.line(i)
	y.lexer.scan(line)
	if y.lexer.foreignAlias {
		return 0, y.cannotSplit(i, "an alias here has its anchor outside the item")
	}
	return i + len(line), nil
}

func (y *yamlSplitter) cannotSplit(i int, reason string) error {
	return diag.Errorf(y.posAt(i), "%w, and cannot be read item by item because %s; save it as JSON",
		overLimit("the document", int64(y.limit)), reason)
}

func (w *window) indent(i int) int {
	n := 0
	for w.at(i+n) == ' ' {
		n++
	}
	return n
}

func (w *window) skipBlankLines(i int) int {
	for w.at(i) != 0 && w.isBlankLine(i) {
		i += len(w.line(i))
	}
	return i
}
