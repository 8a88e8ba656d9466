package edit

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// line returns the line with that number, which counts from 1.
func (f *file) line(number int) string { return f.text[f.lines[number-1]:f.lines[number]] }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

// start returns the offset of a node. The parser counts columns in characters.
func (f *file) start(n *yaml.Node) int {
	line := min(n.Line, len(f.lines)-1)
	runes := []rune(f.line(line))
	return f.lines[line-1] + len(string(runes[:min(n.Column-1, len(runes))]))
}

// lastLine returns the last line of the entry of a block mapping that has that key, without the comments after it.
func (f *file) lastLine(key *yaml.Node) int {
	last := key.Line
	for number := last + 1; number < len(f.lines); number++ {
		line := f.line(number)
		content := strings.TrimSpace(line)
		if content == "" || isComment(line) {
			continue
		}
		continues := content == "-" || strings.HasPrefix(content, "- ") || content[0] == ']' || content[0] == '}'
		if indent := indentOf(line); indent < key.Column-1 || indent == key.Column-1 && !continues {
			break
		}
		last = number
	}
	return last
}

// end returns the offset after a node that is within brackets. The parser records only where nodes start.
func (f *file) end(n *yaml.Node) (int, error) {
	if n.Kind == yaml.ScalarNode || n.Kind == yaml.AliasNode {
		at := f.start(n)
		i := strings.Index(f.text[at:f.lines[min(n.Line, len(f.lines)-1)]], n.Value)
		if i < 0 || n.Value == "" && n.Style == 0 {
			return 0, errLayout
		}
		at += i + len(n.Value)
		if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
			return at, nil
		}
		if n.Value == "" {
			at++
		}
		return at + 1, nil
	}
	at, err := f.endOfContent(n)
	for ; err == nil && at < len(f.text); at++ {
		switch f.text[at] {
		case ']', '}':
			return at + 1, nil
		case '#':
			at += strings.IndexByte(f.text[at:], '\n')
		}
	}
	return 0, errLayout
}

// endOfContent returns the offset after the last item of a collection in brackets, or after its opening bracket.
func (f *file) endOfContent(n *yaml.Node) (int, error) {
	if len(n.Content) > 0 {
		return f.end(n.Content[len(n.Content)-1])
	}
	at := f.start(n)
	return at + strings.IndexAny(f.text[at:], "[{") + 1, nil
}

// step returns by how much the file indents a nested mapping.
func (f *file) step() int {
	for i := 1; f.root != nil && i < len(f.root.Content); i += 2 {
		if n := f.root.Content[i]; n.Kind == yaml.MappingNode && !isFlow(n) {
			return max(n.Content[0].Column-f.root.Content[0].Column, 1)
		}
	}
	return 2
}
