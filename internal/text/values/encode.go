package values

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// MarshalJSON writes v as JSON, with keys in their written order. The names of the configs
// on live nodes are hashes of this output, so it must never change.
func (v *Value) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

func (v *Value) appendJSON(b []byte) []byte {
	switch v.Kind() {
	case String:
		return appendQuoted(b, v.text)
	case List:
		b = append(b, '[')
		for i, item := range v.items {
			if i > 0 {
				b = append(b, ',')
			}
			b = item.appendJSON(b)
		}
		return append(b, ']')
	case Map:
		b = append(b, '{')
		for i, f := range v.fields {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendQuoted(b, f.Key)
			b = append(b, ':')
			b = f.Value.appendJSON(b)
		}
		return append(b, '}')
	}
	return append(b, v.canonical()...)
}

func appendQuoted(b []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r > '~' }) {
		return append(append(append(b, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(b, quoted...)
}

// String shows v on one short line, for a message.
func (v *Value) String() string {
	const longest = 100
	text := []rune(string(v.appendJSON(nil)))
	if v.Kind() == String && isPlain(v.text) {
		text = []rune(v.text)
	}
	if len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return string(text)
}

// YAML writes v as a document that YAML 1.1 and 1.2 read alike.
func (v *Value) YAML() []byte {
	text, err := yaml.Dump(v.node(), yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false))
	if err != nil {
		panic(fmt.Sprintf("values: a tree of valid nodes did not encode: %v", err))
	}
	if !bytes.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return text
	}
	// Bidirectional control characters reorder the text that a reviewer sees. They occur only in
	// double-quoted strings, where they can be escaped.
	return bidiControl.ReplaceAllFunc(text, func(r []byte) []byte { return fmt.Appendf(nil, `\u%04x`, []rune(string(r))[0]) })
}

var bidiControl = regexp.MustCompile(`[\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func (v *Value) node() *yaml.Node {
	switch v.Kind() {
	case String:
		return stringNode(v.text)
	case List:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		numbers := true
		for _, item := range v.items {
			n.Content = append(n.Content, item.node())
			numbers = numbers && item.kind == Number
		}
		if numbers {
			n.Style = yaml.FlowStyle
		}
		return n
	case Map:
		n := &yaml.Node{Kind: yaml.MappingNode}
		for _, f := range v.fields {
			n.Content = append(n.Content, stringNode(f.Key), f.Value.node())
		}
		return n
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: v.canonical()}
}

func stringNode(s string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(s, "\uFFFD")}
	switch {
	case isLines(s):
		n.Style = yaml.LiteralStyle
	case !isPlain(s):
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// profileOrVersion matches the beginning of a MIG profile or a version.
var profileOrVersion = regexp.MustCompile(`^([0-9]+g\.|[0-9]+\.[0-9]+\.[0-9])`)

// isPlain reports whether every YAML parser reads s as a string without quotes. Little text
// that begins with a digit qualifies, since dates and base-60 numbers begin that way too.
func isPlain(s string) bool {
	if s == "" || s[len(s)-1] == ' ' {
		return false
	}
	if !isLetter(s[0]) && s[0] != '/' && !profileOrVersion.MatchString(s) {
		return false
	}
	for i := range len(s) {
		if c := s[i]; !isLetter(c) && (c < '0' || c > '9') && strings.IndexByte("_./+ -", c) < 0 {
			return false
		}
	}
	return plainKind(s) == String
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

// isLines reports whether s reads well, and reads back exactly, as a block scalar.
func isLines(s string) bool {
	return strings.Contains(s, "\n") && !unicode.IsSpace(rune(s[0])) &&
		!strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}
