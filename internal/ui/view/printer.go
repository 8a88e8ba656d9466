// Package view formats results for people and for programs. Text from the input passes
// through Safe, JSON or YAML, which escape it and mask credentials.
package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Style configures text output.
type Style struct {
	// Colour turns on escape sequences for colour. It is set only for a terminal, and never under NO_COLOR.
	Colour bool
	// Source returns the line at a position, split at the position's column. It may be nil.
	Source func(diag.Pos) (left, right string)
}

// A Tone is a terminal colour or weight, as an ANSI SGR code.
type Tone string

// The tones in use. The text must mean the same without them.
const (
	Bold   Tone = "1"
	Faint  Tone = "2"
	Red    Tone = "1;31"
	Green  Tone = "32"
	Yellow Tone = "1;33"
	Cyan   Tone = "36"
)

// Paint returns text in a tone, if Colour is set. Text from the input must have passed through Safe.
func (s Style) Paint(tone Tone, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Safe makes untrusted text safe to print on one line. It masks credentials, and
// escapes the characters that a terminal or a log would interpret.
func Safe(text string) string {
	text = secret.Hide(text)
	unsafe := func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// A page buffers output, so that a failure prints nothing partial.
type page struct {
	Style
	bytes.Buffer
}

func (p *page) linef(format string, args ...any) {
	p.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

func (p *page) flush(w io.Writer) error {
	_, err := p.WriteTo(w)
	return err
}

// JSON writes data as indented JSON, with credentials masked. It also escapes the control
// characters that JSON allows but a terminal would interpret.
func JSON[T any](w io.Writer, data T) error {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		return err
	}
	var p page
	for _, r := range string(secret.HideJSON(plain.Bytes())) {
		if r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			p.Write(fmt.Appendf(nil, `\u%04x`, r))
		} else {
			p.WriteRune(r)
		}
	}
	return p.flush(w)
}

// YAML writes the same fields as JSON does, in YAML.
func YAML[T any](w io.Writer, data T) error {
	plain, err := json.Marshal(data)
	if err != nil {
		return err
	}
	tree, err := values.From(diag.Pos{}, json.RawMessage(secret.HideJSON(plain)))
	if err == nil {
		_, err = w.Write(tree.YAML())
	}
	return err
}
