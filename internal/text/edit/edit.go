// Package edit changes values in a YAML file, and keeps the rest of its text as it is.
package edit

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Change sets the value under some keys. A nil Value deletes the last key.
type Change struct {
	Keys  []string
	Value *values.Value
}

var errLayout = errors.New("this form of YAML cannot be edited in place")

// otherBreaks also end a line for the parser, whose line numbers would then not be those of the text.
const otherBreaks = "\r\u0085\u2028\u2029"

// ErrLineBreaks is returned for a text that has otherBreaks among its usual ones.
var ErrLineBreaks = errors.New("it has a stray carriage return or a Unicode line break; remove that, so that it can be edited")

// Apply makes the changes in the last document of text. It follows no alias, so where the text has
// anchors or several documents, the caller must check that the result means what it should.
func Apply(text []byte, changes ...Change) ([]byte, error) {
	const byteOrderMark = "\uFEFF"
	body, marked := strings.CutPrefix(string(text), byteOrderMark)
	newline := newlineOf(body)
	body = strings.ReplaceAll(body, newline, "\n")
	if strings.ContainsAny(strings.ReplaceAll(body, "\r\n", ""), otherBreaks) {
		return nil, ErrLineBreaks
	}
	if body != "" && !strings.HasSuffix(body, "\n") {
		body += "\n"
	}
	for _, c := range changes {
		f, err := parse(body)
		if err != nil {
			return nil, err
		}
		if err := f.apply(c); err != nil {
			return nil, err
		}
		body = f.edited()
	}
	body = strings.ReplaceAll(body, "\n", newline)
	if marked {
		body = byteOrderMark + body
	}
	return []byte(body), nil
}

// newlineOf returns the line break that a text uses throughout, or else "\n".
func newlineOf(text string) string {
	feeds := strings.Count(text, "\n")
	switch {
	case feeds == 0 && strings.Contains(text, "\r"):
		return "\r"
	case feeds > 0 && feeds == strings.Count(text, "\r\n"):
		return "\r\n"
	}
	return "\n"
}

// A file is a parsed text, and the splices that one Change makes in it.
type file struct {
	text string
	// root is nil if the last document is empty.
	root *yaml.Node
	// lines has the offset of each line, and then the length of the text.
	lines   []int
	splices []splice
}

type splice struct {
	from, to int
	text     string
}

func parse(text string) (*file, error) {
	f := &file{text: text, lines: []int{0}}
	for line := range strings.Lines(text) {
		f.lines = append(f.lines, f.lines[len(f.lines)-1]+len(line))
	}
	decoder := yaml.NewDecoder(bytes.NewReader([]byte(text)))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return f, nil
		}
		if err != nil {
			return nil, err
		}
		f.root = nil
		if len(document.Content) > 0 && document.Content[0].Kind == yaml.MappingNode {
			f.root = document.Content[0]
		}
	}
}

func (f *file) replace(from, to int, text string) {
	f.splices = append(f.splices, splice{from, to, text})
}

// edited returns the text with the splices made. Where two overlap, the later starts at the end of the earlier.
func (f *file) edited() string {
	slices.SortStableFunc(f.splices, func(a, b splice) int { return a.from - b.from })
	var b strings.Builder
	at := 0
	for _, s := range f.splices {
		b.WriteString(f.text[at:max(at, s.from)])
		b.WriteString(s.text)
		at = max(at, s.to)
	}
	return b.String() + f.text[at:]
}

func (f *file) apply(c Change) error {
	if f.root == nil {
		if c.Value != nil {
			f.replace(len(f.text), len(f.text), f.block(c.Keys[0], values.Nest(c.Keys[1:], c.Value), 0))
		}
		return nil
	}
	parent := f.root
	for depth, name := range c.Keys {
		key, value := entry(parent, name)
		rest := c.Keys[depth+1:]
		switch {
		case key != nil && len(rest) > 0 && value.Kind == yaml.MappingNode:
			parent = value
		case c.Value == nil && (key == nil || len(rest) > 0):
			return nil
		case c.Value == nil:
			return f.remove(parent, key, value)
		case key == nil:
			return f.add(parent, name, values.Nest(rest, c.Value))
		default:
			return f.set(parent, key, value, values.Nest(rest, c.Value))
		}
	}
	return nil
}

func entry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			key = pair[0]
			value = pair[1]
		}
	}
	return key, value
}

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

func (f *file) add(mapping *yaml.Node, name string, v *values.Value) error {
	if isFlow(mapping) {
		return f.appendToFlow(mapping, []string{flowEntry(name, v)})
	}
	last := mapping.Content[len(mapping.Content)-2]
	end := f.lines[f.lastLine(last)]
	text := f.block(name, v, last.Column-1)
	if last.Line > 1 && v.Kind() == values.Map && f.line(last.Line-1) == "\n" {
		text = "\n" + text
	}
	f.replace(end, end, text)
	return nil
}

func (f *file) set(mapping, key, old *yaml.Node, v *values.Value) error {
	if isNames(old) && v.Kind() == values.List && !slices.ContainsFunc(v.Items(), isCollection) && (len(v.Items()) > 0 || isFlow(old)) {
		return f.setNames(old, v)
	}
	if isFlow(mapping) {
		end, err := f.end(old)
		f.replace(f.start(key), end, flowEntry(key.Value, v))
		return err
	}
	f.removeLines(key.Line, f.lastLine(key))
	end := f.lines[f.lastLine(key)]
	f.replace(end, end, f.block(key.Value, v, key.Column-1))
	return nil
}

func (f *file) remove(mapping, key, value *yaml.Node) error {
	if isFlow(mapping) {
		return f.removeFromFlow(mapping, func(n *yaml.Node) bool { return n == key || n == value })
	}
	first := key.Line
	if first > 1 && isComment(f.line(first-1)) {
		// The key stays as a comment, or the comment above it would seem to be about the next entry.
		f.replace(f.start(key), f.start(key), "# ")
		first++
	}
	f.removeLines(first, f.lastLine(key))
	return nil
}

// removeLines removes lines. Those that have a comment become comments, so that no note is lost.
func (f *file) removeLines(first, last int) {
	for number := first; number <= last; number++ {
		line := f.line(number)
		at := f.lines[number-1] + indentOf(line)
		if isComment(line) {
			continue
		}
		if strings.Contains(line, " #") {
			f.replace(at, at, "# ")
		} else {
			f.replace(f.lines[number-1], f.lines[number], "")
		}
	}
}
