package values

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// Text pasted from a web page or a chat can be valid YAML and still not mean what it appears
// to. For example, a no-break space in an indent moves its key to the top level.

// CheckPasted returns an error for the first unquoted key or value in v with a pasting
// mistake, such as a no-break space or a Git conflict marker.
func (v *Value) CheckPasted() error {
	if err := v.CheckPastedKeys(); err != nil {
		return err
	}
	if v.Kind() == String {
		return v.checkPastedText()
	}
	for _, item := range v.Items() {
		if err := item.CheckPasted(); err != nil {
			return err
		}
	}
	for _, f := range v.Fields() {
		if err := f.Value.CheckPasted(); err != nil {
			return err
		}
	}
	return nil
}

// CheckPastedKeys is like CheckPasted, but checks only the keys of one map.
func (v *Value) CheckPastedKeys() error {
	if v == nil || !v.pasted {
		return nil
	}
	for _, f := range v.fields {
		if err := pastedKey(f.Key); err != nil {
			return &diag.InputError{Pos: f.Pos, Err: err}
		}
	}
	return nil
}

func (v *Value) checkPastedText() error {
	if v.pasted {
		return &diag.InputError{Pos: v.pos, Err: pastedValue(v.text, true)}
	}
	if !v.block || !strings.ContainsFunc(v.text, input.IsOddSpace) {
		return nil
	}
	// A block scalar may contain values, a config or prose. Prose seldom parses as nested maps, so only those are checked.
	doc, _ := v.Document()
	for path := range doc.Walk() {
		if len(path) > 1 {
			return doc.CheckPasted()
		}
	}
	return nil
}

var errQuotedKey = errors.New("this key has typographic quotes, which are a part of its name; replace them with straight ones")

func pastedKey(key string) error {
	if i := strings.IndexFunc(key, input.IsOddSpace); i >= 0 {
		r, _ := utf8.DecodeRuneInString(key[i:])
		if i == 0 {
			return input.OddSpaceError(r, "in the indent of this key")
		}
		return input.OddSpaceError(r, "in or after this key")
	}
	if HasTypographicQuotes(key) {
		return errQuotedKey
	}
	return nil
}

// entryStart matches text that would begin a list item or a map entry if a space followed it.
var entryStart = regexp.MustCompile(`^(-|[\w./-]+:)$`)

// pastedValue returns an error if an unquoted value has a pasting mistake. A value that
// begins its line may have been meant as a list item or a map entry.
func pastedValue(text string, beginsLine bool) error {
	if strings.HasPrefix(text, "<<<<<<< ") || strings.Contains(text, " <<<<<<< ") {
		return input.ErrConflict // Within brackets, a marker is valid YAML.
	}
	i := strings.IndexFunc(text, input.IsOddSpace)
	if i < 0 {
		return nil
	}
	first, size := utf8.DecodeRuneInString(text[i:])
	last, _ := utf8.DecodeLastRuneInString(text)
	switch {
	case i == 0:
		return input.OddSpaceError(first, "before this value")
	case input.IsOddSpace(last):
		return input.OddSpaceError(last, "at the end of this value")
	case strings.HasPrefix(strings.TrimLeftFunc(text[i+size:], input.IsOddSpace), "#"):
		return input.OddSpaceError(first, "before the comment on this line")
	case beginsLine && entryStart.MatchString(text[:i]):
		return input.OddSpaceError(first, "after the colon or dash on this line")
	}
	return nil
}

// HasTypographicQuotes reports whether text is enclosed in the curly quotes of a word processor, which YAML does not remove.
func HasTypographicQuotes(text string) bool {
	const typographic = "“”„‘’"
	first, size := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text[size:])
	return strings.ContainsRune(typographic, first) && strings.ContainsRune(typographic+`"'`, last)
}
