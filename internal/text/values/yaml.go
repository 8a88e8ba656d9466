package values

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// maxExpansion limits a document with its aliases expanded to the size limit of a configuration file.
const maxExpansion = input.MaxDocument

// ParseYAML reads the first document of data, whose first byte is at origin. It returns nil for an empty document.
func ParseYAML(origin diag.Pos, data []byte) (*Value, error) {
	if err := input.CheckEntries(origin, data); err != nil {
		return nil, err
	}
	v, err := newYAMLParser(origin, data).next()
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return v, err
}

// ParseLayers reads a file of values. Like Helm it merges the file's documents,
// each of which must be a map or empty.
func ParseLayers(origin diag.Pos, data []byte) (*Value, error) {
	if err := input.CheckEntries(origin, data); err != nil {
		return nil, err
	}
	var merged *Value
	p := newYAMLParser(origin, data)
	for {
		v, err := p.next()
		if err == nil {
			err = v.CheckPasted()
		}
		switch {
		case errors.Is(err, io.EOF):
			return merged, nil
		case err != nil:
			return nil, err
		case v.Kind() == Map:
			merged = Merge(merged, v)
		case v.IsSet():
			if why := input.Explain(origin, data, v.pos.Line-origin.Line+1); why != nil {
				return nil, why
			}
			return nil, diag.Errorf(v.pos, "values must be a map, and this is %s", v.kind)
		}
	}
}

func newYAMLParser(origin diag.Pos, data []byte) *yamlParser {
	return &yamlParser{origin: origin, data: data, decoder: yaml.NewDecoder(bytes.NewReader(data)), anchors: map[*yaml.Node]anchor{}}
}

// next returns the next document, or io.EOF.
func (p *yamlParser) next() (*Value, error) {
	var doc yaml.Node
	err := p.decoder.Decode(&doc)
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case err != nil:
		return nil, p.syntaxError(err)
	case len(doc.Content) == 0:
		return nil, nil
	}
	v, err := p.value(doc.Content[0], 1)
	if v.Kind() == Null && v.text == "" {
		v = nil
	}
	return v, err
}

type yamlParser struct {
	origin  diag.Pos
	data    []byte
	decoder *yaml.Decoder
	lines   [][]byte // split on first use
	// anchors contains the anchored nodes that have been read completely.
	anchors map[*yaml.Node]anchor
	size    int // of the document so far, aliases expanded
	deepest int
}

type anchor struct {
	value        *Value
	size, height int
}

func (p *yamlParser) pos(line, column int) diag.Pos { return shift(p.origin, line, column) }

// shift turns a line and column within a document into a position in its file.
func shift(origin diag.Pos, line, column int) diag.Pos {
	if origin.Line == 0 || line == 0 {
		return origin
	}
	if line == 1 {
		column += max(origin.Column, 1) - 1
	}
	return diag.Pos{File: origin.File, Line: origin.Line + line - 1, Column: column}
}

func (p *yamlParser) syntaxError(err error) error {
	var at *yaml.LoadError
	if !errors.As(err, &at) {
		return diag.Errorf(p.origin, "not valid YAML: %w", err)
	}
	pos := p.pos(at.Mark.Line, at.Mark.Column)
	if strings.Contains(at.Message, "exceeded max depth") {
		return tooDeep(pos)
	}
	complaint := strings.TrimSpace(at.Message + " " + at.ContextMsg)
	if why := input.Explain(p.origin, p.data, at.Mark.Line); why != nil {
		why.Err = fmt.Errorf("%w (not valid YAML: %s)", why.Err, complaint)
		return why
	}
	return diag.Errorf(pos, "not valid YAML: %s", complaint)
}

func tooDeep(pos diag.Pos) error {
	return diag.Errorf(pos, "nested deeper than the limit of %d levels", input.MaxDepth)
}

func (p *yamlParser) value(n *yaml.Node, depth int) (*Value, error) {
	pos := p.pos(n.Line, n.Column)
	if n.Kind == yaml.AliasNode {
		return p.alias(n, pos, depth)
	}
	if n.Kind != yaml.ScalarNode && depth > input.MaxDepth {
		return nil, tooDeep(pos)
	}
	size := p.size
	deepest := p.deepest
	p.size = size + len(n.Value) + 1
	p.deepest = depth
	v, err := p.content(n, pos, depth)
	if n.Anchor != "" {
		p.anchors[n] = anchor{value: v, size: p.size - size, height: p.deepest - depth}
	}
	p.deepest = max(p.deepest, deepest)
	return v, err
}

func (p *yamlParser) alias(n *yaml.Node, pos diag.Pos, depth int) (*Value, error) {
	a, done := p.anchors[n.Alias]
	p.size += a.size
	p.deepest = max(p.deepest, depth+a.height)
	switch {
	case !done:
		return nil, diag.Errorf(pos, "the alias *%s is inside its own anchor", n.Value)
	case p.size > maxExpansion:
		return nil, diag.Errorf(pos, "aliases expand past the limit of %d MiB", maxExpansion>>20)
	case p.deepest > input.MaxDepth+1:
		return nil, tooDeep(pos)
	}
	return a.value, nil
}

func (p *yamlParser) content(n *yaml.Node, pos diag.Pos, depth int) (*Value, error) {
	switch n.Kind {
	case yaml.MappingNode:
		return p.mapping(n, pos, depth)
	case yaml.SequenceNode:
		list := &Value{kind: List, pos: pos, items: make([]*Value, len(n.Content))}
		for i, item := range n.Content {
			var err error
			list.items[i], err = p.value(item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return p.scalar(n, pos), nil
}

func (p *yamlParser) scalar(n *yaml.Node, pos diag.Pos) *Value {
	v := &Value{kind: String, pos: pos, text: n.Value}
	tagged := n.Style&yaml.TaggedStyle != 0
	switch {
	case n.Style == 0, tagged && strings.HasPrefix(n.Tag, "!!") && n.Tag != "!!str":
		v.kind = plainKind(n.Value)
		v.pasted = n.Style == 0 && pastedValue(n.Value, true) != nil
	case n.Style&yaml.LiteralStyle != 0:
		v.block = true
		v.indent = p.blockIndent(n.Line)
	}
	return v
}

// blockIndent returns the indentation of the block scalar whose header is on line.
func (p *yamlParser) blockIndent(line int) int {
	if p.lines == nil {
		p.lines = bytes.Split(p.data, []byte("\n"))
	}
	for _, text := range p.lines[min(line, len(p.lines)):] {
		if rest := bytes.TrimLeft(text, " "); len(bytes.TrimSpace(rest)) > 0 {
			return len(text) - len(rest)
		}
	}
	return 0
}

func (p *yamlParser) mapping(n *yaml.Node, pos diag.Pos, depth int) (*Value, error) {
	if isTemplateAction(n) {
		return NewString(pos, "{{ … }}"), nil
	}
	var m mapBuilder
	written := map[string]bool{}
	pasted := false
	for i := 0; i+1 < len(n.Content); i += 2 {
		keyNode := n.Content[i]
		valueNode := n.Content[i+1]
		key, err := p.value(keyNode, depth+1)
		if err != nil {
			return nil, err
		}
		value, err := p.value(valueNode, depth+1)
		if err != nil {
			return nil, err
		}
		if keyNode.Style == 0 && pastedKey(key.text) != nil {
			pasted = true
		}
		if value.pasted && valueNode.Kind == yaml.ScalarNode && valueNode.Line == keyNode.Line {
			value.pasted = pastedValue(value.text, false) != nil
		}
		f := Field{Key: key.text, Pos: key.pos, Value: value}
		switch {
		case key.kind >= List:
			return nil, diag.Errorf(key.pos, "a key is %s, where text is needed", key.kind)
		case key.text == "<<" && keyNode.Style == 0:
			if err := mergeKey(&m, value); err != nil {
				return nil, err
			}
		case written[f.Key]:
			m.setNotingDuplicate(f)
		default:
			written[f.Key] = true
			m.set(f)
		}
	}
	v := m.value(pos)
	v.pasted = pasted
	return v, nil
}

// isTemplateAction recognises an unquoted {{ name }}, which YAML takes for a
// map whose only key is a map.
func isTemplateAction(n *yaml.Node) bool {
	return n.Style&yaml.FlowStyle != 0 && len(n.Content) == 2 &&
		n.Content[0].Kind == yaml.MappingNode && n.Content[1].Kind == yaml.ScalarNode && n.Content[1].Value == ""
}

// mergeKey applies "<<" at its place among the keys, so it overrides the keys written above
// it. That is against the YAML specification, but Helm's parser does the same.
func mergeKey(m *mapBuilder, from *Value) error {
	sources := []*Value{from}
	if from.kind == List {
		sources = from.items
	}
	for i := len(sources) - 1; i >= 0; i-- {
		if sources[i].kind != Map {
			return diag.Errorf(sources[i].pos, "<< merges maps, and this is %s", sources[i].kind)
		}
		for _, f := range sources[i].fields {
			f.Shadowed = nil
			m.set(f)
		}
	}
	return nil
}

// MustParse reads YAML that is part of the program. The tree has no positions.
func MustParse(text string) *Value {
	tree, err := ParseYAML(diag.Pos{}, []byte(text))
	if err != nil {
		panic("built-in YAML: " + err.Error())
	}
	return tree
}
