package values

import "strings"

// An emitter writes the same bytes as the YAML library, many times faster, for
// trees of printable ASCII. On anything else it gives up, and the library is used.
type emitter struct {
	text   []byte
	gaveUp bool
}

// longestKey is the longest that the library writes on the line of its value.
const longestKey = 120

func emit(v *Value) (text []byte, ok bool) {
	if !isBlock(v) {
		return nil, false
	}
	e := emitter{text: make([]byte, 0, 1024)}
	e.block(v, 0)
	return e.text, !e.gaveUp
}

// block writes a map or a list whose first line has been indented already.
func (e *emitter) block(v *Value, indent int) {
	for i, f := range v.fields {
		if i > 0 {
			e.indent(indent)
		}
		e.gaveUp = e.gaveUp || len(f.Key) > longestKey || f.Key == ""
		e.string(f.Key)
		if e.text = append(e.text, ':'); isBlock(f.Value) {
			e.text = append(e.text, '\n')
			e.indent(indent + 2)
		} else {
			e.text = append(e.text, ' ')
		}
		e.value(f.Value, indent+2)
	}
	for i, item := range v.items {
		if i > 0 {
			e.indent(indent)
		}
		e.text = append(e.text, "- "...)
		e.value(item, indent+2)
	}
}

// isBlock is false for what stands on one line: a scalar, an empty map, and a list of only numbers.
func isBlock(v *Value) bool {
	for _, item := range v.Items() {
		if item.Kind() != Number {
			return true
		}
	}
	return len(v.Fields()) > 0
}

func (e *emitter) value(v *Value, indent int) {
	switch {
	case isBlock(v):
		e.block(v, indent)
		return
	case v.Kind() == Map:
		e.text = append(e.text, "{}"...)
	case v.Kind() == List:
		e.text = append(e.text, '[')
		for i, item := range v.items {
			if i > 0 {
				e.text = append(e.text, ", "...)
			}
			e.text = append(e.text, item.canonical()...)
		}
		e.text = append(e.text, ']')
	case v.Kind() != String:
		e.text = append(e.text, v.canonical()...)
	case isLines(v.text):
		e.lines(v.text, indent)
	default:
		e.string(v.text)
	}
	e.text = append(e.text, '\n')
}

func (e *emitter) string(s string) {
	if isPlain(s) {
		e.text = append(e.text, s...)
		return
	}
	e.gaveUp = e.gaveUp || !isPrintable(s)
	e.text = append(e.text, '"')
	for i := range len(s) {
		if s[i] == '"' || s[i] == '\\' {
			e.text = append(e.text, '\\')
		}
		e.text = append(e.text, s[i])
	}
	e.text = append(e.text, '"')
}

func (e *emitter) lines(s string, indent int) {
	s, ends := strings.CutSuffix(s, "\n")
	if e.text = append(e.text, '|'); !ends {
		e.text = append(e.text, '-')
	}
	e.gaveUp = e.gaveUp || strings.HasSuffix(s, "\n")
	for line := range strings.SplitSeq(s, "\n") {
		e.gaveUp = e.gaveUp || !isPrintable(line) || strings.HasSuffix(line, " ")
		if e.text = append(e.text, '\n'); line != "" {
			e.indent(indent)
			e.text = append(e.text, line...)
		}
	}
}

func (e *emitter) indent(n int) {
	for range n {
		e.text = append(e.text, ' ')
	}
}

func isPrintable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
