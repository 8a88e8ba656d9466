// Package view presents results, to people and to programs. Text from the input
// stays text in every format, and passes through Safe, JSON or YAML, which mask credentials.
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

// Style says how text is dressed.
type Style struct {
	// Colour is for a terminal, and never under NO_COLOR.
	Colour bool
	// Source returns the line at a position, cut in two at its column. It may be nil.
	Source func(diag.Pos) (left, right string)
}

// A Tone is one of the terminal's graphic renditions.
type Tone string

// The tones that are used. None carries a meaning that the words do not.
const (
	Bold   Tone = "1"
	Faint  Tone = "2"
	Red    Tone = "1;31"
	Green  Tone = "32"
	Yellow Tone = "1;33"
	Cyan   Tone = "36"
)

// Paint returns text that is already safe, in a tone.
func (s Style) Paint(tone Tone, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Safe returns foreign text on one line, with whatever a terminal or a log
// would act on spelled out, and with its credentials masked.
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

// A page gathers output, so that a failure leaves none of it behind.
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

// JSON writes data indented, with its credentials masked. It also escapes the
// controls that JSON allows and a terminal acts on.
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

// YAML writes what JSON would, as YAML.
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
