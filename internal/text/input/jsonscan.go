package input

import (
	"errors"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// The functions here find the end of a JSON value and check its syntax. That is
// several times faster than encoding/json, which sets the pace for a large dump.
// Each takes the offset of a token and returns the offset after it, or the offset
// of the fault with one of these errors.
var (
	errSyntax = errors.New("invalid JSON")
	errDepth  = errors.New("nested too deeply")
)

// jsonError words a fault at offset i, in a value that begins the window.
func (w *window) jsonError(i int, err error, what string) error {
	if cause := w.check(i, what); cause != nil {
		return cause
	}
	switch {
	case errors.Is(err, errDepth):
		return diag.Errorf(w.posAt(i), "nesting is over the limit of %d levels", maxDepth)
	case w.at(i) == 0:
		return &diag.InputError{Pos: w.posAt(i), Err: errTruncatedJSON}
	}
	end := i + len(w.line(i))
	if why := ExplainJSONLine(w.pos, w.text[:end], w.posAt(i).Line-w.pos.Line+1); why != nil {
		return why
	}
	r, _ := utf8.DecodeRune(w.text[i:])
	return diag.Errorf(w.posAt(i), "%w: unexpected %q", errSyntax, r)
}

// value scans a value that has depth collections around it.
func (w *window) value(i, depth int) (int, error) {
	switch w.at(i) {
	case '"':
		return w.quoted(i)
	case '{':
		return w.collection(i, depth+1, '}')
	case '[':
		return w.collection(i, depth+1, ']')
	case 't':
		return w.literal(i, "true")
	case 'f':
		return w.literal(i, "false")
	case 'n':
		return w.literal(i, "null")
	}
	return w.number(i)
}

func (w *window) collection(i, depth int, closer byte) (_ int, err error) {
	if depth > maxDepth {
		return i, errDepth
	}
	if i = w.skipSpace(i + 1); w.at(i) == closer {
		return i + 1, nil
	}
	for more := true; more && err == nil; {
		if closer == '}' {
			if i, err = w.key(i); err != nil {
				break
			}
		}
		if i, err = w.value(w.skipSpace(i), depth); err == nil {
			i, more, err = w.separator(i, closer)
		}
	}
	return i, err
}

// key scans a member's name and its colon, and the space before each.
func (w *window) key(i int) (int, error) {
	i, err := w.quoted(w.skipSpace(i))
	if err != nil {
		return i, err
	}
	return w.literal(w.skipSpace(i), ":")
}

// separator scans the comma or the closer that follows a member.
func (w *window) separator(i int, closer byte) (_ int, more bool, err error) {
	i = w.skipSpace(i)
	if c := w.at(i); c == ',' || c == closer {
		return i + 1, c == ',', nil
	}
	return i, false, errSyntax
}

func (w *window) quoted(i int) (_ int, err error) {
	if w.at(i) != '"' {
		return i, errSyntax
	}
	for i++; err == nil; {
		i = skipOrdinary(w.text, i)
		switch c := w.at(i); {
		case c == '"':
			return i + 1, nil
		case c == '\\':
			i, err = w.escape(i + 1)
		case c < ' ':
			err = errSyntax
		}
	}
	return i, err
}

func (w *window) escape(i int) (int, error) {
	if w.at(i) != 'u' {
		return w.oneOf(i, `"\/bfnrt`)
	}
	var err error
	i++
	for end := i + 4; i < end && err == nil; {
		i, err = w.oneOf(i, "0123456789abcdefABCDEF")
	}
	return i, err
}

func (w *window) number(i int) (_ int, err error) {
	if w.at(i) == '-' {
		i++
	}
	if w.at(i) == '0' {
		i++
	} else {
		i, err = w.digits(i)
	}
	if err == nil && w.at(i) == '.' {
		i, err = w.digits(i + 1)
	}
	if c := w.at(i); err == nil && (c == 'e' || c == 'E') {
		i, _ = w.oneOf(i+1, "+-")
		i, err = w.digits(i)
	}
	return i, err
}

func (w *window) digits(start int) (int, error) {
	i := start
	for c := w.at(i); '0' <= c && c <= '9'; c = w.at(i) {
		i++
	}
	if i == start {
		return i, errSyntax
	}
	return i, nil
}

func (w *window) literal(i int, word string) (int, error) {
	for n := range len(word) {
		if w.at(i+n) != word[n] {
			return i + n, errSyntax
		}
	}
	return i + len(word), nil
}

func (w *window) oneOf(i int, set string) (int, error) {
	if strings.IndexByte(set, w.at(i)) < 0 {
		return i, errSyntax
	}
	return i + 1, nil
}

func (w *window) skipSpace(i int) int {
	for {
		for text := w.text; i < len(text); i = skipBlanks(text, i+1) {
			if !isSpace(text[i]) {
				return i
			}
		}
		if !w.fill() {
			return i
		}
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' }
