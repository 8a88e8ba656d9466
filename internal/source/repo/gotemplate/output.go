package gotemplate

import (
	"errors"
	"regexp"
	"slices"
	"sort"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// An output is the text that a template wrote, with what wrote each part.
type output struct {
	source *Source
	text   []byte
	spans  []span
	// starts has the offset of each line.
	starts []int
}

type span struct {
	// offset is where it begins in the output, and at where its text or action is in the source.
	offset, at int
	literal    bool
	from       origins
	// documents are the documents of from, once needed.
	documents origins
}

func (o *output) write(s span, text string) {
	if text != "" {
		s.offset = len(o.text)
		o.spans = append(o.spans, s)
		o.text = append(o.text, text...)
	}
}

// find returns the span at a position in the output, and the position in the source that wrote it.
func (o *output) find(pos diag.Pos) (*span, diag.Pos) {
	if len(o.spans) == 0 {
		return &span{}, o.source.pos(0)
	}
	if o.starts == nil {
		o.starts = lineStarts(string(o.text))
	}
	line := min(max(pos.Line, 1), len(o.starts))
	offset := min(o.starts[line-1]+max(pos.Column, 1)-1, len(o.text))
	s := &o.spans[sort.Search(len(o.spans), func(i int) bool { return o.spans[i].offset > offset })-1]
	if s.literal {
		return s, o.source.pos(s.at + offset - s.offset)
	}
	return s, o.source.pos(s.at)
}

var separator = regexp.MustCompile(`(?m)^---(?:[ \t].*)?\r?$`)

// documents parses an output.
func (e *Engine) documents(o *output) ([]*values.Value, error) {
	if err := e.calls.Spend(byteCost * len(o.text)); err != nil {
		return nil, err
	}
	var documents []*values.Value
	line := 1
	for _, text := range separator.Split(fitUnknownLines(string(o.text)), -1) {
		tree, err := values.ParseYAML(diag.Pos{File: "output", Line: line, Column: 1}, []byte(text))
		if invalid, ok := errors.AsType[*diag.InputError](err); ok {
			_, pos := o.find(invalid.Pos)
			return nil, diag.Errorf(pos, "what the template writes is %s", e.restore(invalid.Err.Error()))
		}
		if tree.IsSet() {
			documents = append(documents, placer{e, o}.place(tree, nil))
		}
		line += strings.Count(text, "\n")
	}
	return documents, e.calls.Spend(e.takePlaced())
}

var onlyToken = regexp.MustCompile(`^ *(` + token.String() + `)+\s*$`)

// fitUnknownLines makes a line that is wholly unknown an entry of the map or list that it stands in.
func fitUnknownLines(text string) string {
	if !strings.Contains(text, tokenPrefix) {
		return text
	}
	lines := strings.Split(text, "\n")
	fitted := slices.Clone(lines)
	for i, line := range lines {
		if !onlyToken.MatchString(line) {
			continue
		}
		word := strings.TrimSpace(line)
		indent := indentOf(line)
		if beside := sibling(lines, i); beside == "-" || strings.HasPrefix(beside, "- ") {
			fitted[i] = line[:indent] + "- " + word
		} else if beside != "" {
			fitted[i] = line[:indent] + word + ": " + word
		}
	}
	return strings.Join(fitted, "\n")
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// sibling returns a line of the same map or list as lines[at], without its indentation, or "".
func sibling(lines []string, at int) string {
	const farthest = 1000
	indent := indentOf(lines[at])
	for _, step := range []int{-1, 1} {
		for i := at + step; i >= max(0, at-farthest) && i < min(len(lines), at+farthest); i += step {
			content := strings.TrimSpace(lines[i])
			if content == "" || content[0] == '#' || indentOf(lines[i]) > indent {
				continue
			}
			if step < 0 && indentOf(lines[i])+2 == indent && strings.HasPrefix(content, "- ") {
				return content[2:]
			}
			if indentOf(lines[i]) < indent || separator.MatchString(lines[i]) {
				break
			}
			return content
		}
	}
	return ""
}

// text returns an output as a string.
func (e *Engine) text(o *output) *values.Value {
	text := e.restore(string(o.text))
	if len(o.spans) == 1 {
		if origin := o.spans[0].from.scalar(text); origin.Text() == text && origin.Kind() == values.String {
			return origin
		} else if origin != nil {
			return values.NewString(origin.Pos(), text)
		}
	}
	var doc *values.Value
	if strings.Contains(text, "\n") || strings.Contains(text, ": ") {
		// Text that is not YAML has no Document. A limit that was passed is met again at the next step.
		if documents, _ := e.documents(o); len(documents) == 1 {
			doc = documents[0]
		}
	}
	return values.WithDocument(o.source.from.Pos(), text, doc)
}

// A placer gives each value of a tree the position of its origin, or else of the template, and restores its placeholders.
type placer struct {
	*Engine
	// out is what the tree was parsed from, if anything.
	out *output
}

// takePlaced returns the cost of the placing that was done since the last call.
func (e *Engine) takePlaced() int {
	cost := e.placed
	e.placed = 0
	return cost
}

// locate returns the position in the template of one in the output, and adds the origins of what was printed there.
func (p placer) locate(pos diag.Pos, from origins) (diag.Pos, origins) {
	if p.out == nil {
		return pos, from
	}
	s, inSource := p.out.find(pos)
	if s.literal {
		return inSource, from
	}
	if s.documents == nil {
		s.documents = s.from.documents()
	}
	return inSource, from.plus(s.documents)
}

func (p placer) place(v *values.Value, inherited origins) *values.Value {
	p.placed += valueCost
	pos, from := p.locate(v.Pos(), inherited)
	switch v.Kind() {
	case values.Map:
		var fields []values.Field
		for _, f := range v.Fields() {
			fields = append(fields, p.field(f, inherited))
		}
		return values.NewMap(firstKey(fields).Or(pos), fields...)
	case values.List:
		items := slices.Clone(v.Items())
		for i, item := range items {
			items[i] = p.place(item, from.item(i))
		}
		return values.NewList(pos, items...)
	}
	return p.scalar(v, pos, inherited)
}

// firstKey returns the position of a map's first key.
func firstKey(fields []values.Field) diag.Pos {
	if len(fields) == 0 {
		return diag.Pos{}
	}
	return fields[0].Pos
}

func (p placer) field(f values.Field, inherited origins) values.Field {
	pos, from := p.locate(f.Pos, inherited)
	p.placed += from.width()
	placed := values.Field{Key: p.restore(f.Key), Pos: pos}
	for _, origin := range slices.Backward(from) {
		placed.Pos = origin.Field(placed.Key).Pos.Or(placed.Pos)
	}
	if f.Shadowed != nil {
		shadowed, _ := p.locate(*f.Shadowed, nil)
		placed.Shadowed = &shadowed
	}
	placed.Value = p.place(f.Value, from.get(placed.Key))
	return placed
}

func (p placer) scalar(v *values.Value, pos diag.Pos, from origins) *values.Value {
	text := p.restore(v.Text())
	isLines := strings.Contains(text, "\n")
	if p.out != nil {
		// The template may have written a quote, or the header of a block, before the value.
		for _, at := range []diag.Pos{v.Pos(), {Line: v.Pos().Line, Column: v.Pos().Column + 1}, v.PosAt(0)} {
			s, _ := p.out.find(at)
			from = from.plus(s.from)
		}
	}
	origin := from.scalar(text)
	switch {
	case origin.Kind() == values.String && v.Kind() == values.String && origin.Text() == text:
		return origin
	case v.Kind() != values.String:
		return v.MovedTo(origin.Pos().Or(pos))
	case !isLines:
		return values.NewString(origin.Pos().Or(pos), text)
	}
	var placed *values.Value
	if doc, _ := v.Document(); doc.Kind() >= values.List {
		p.placed += byteCost * len(text)
		placed = p.place(doc, from.documents())
	}
	return values.WithDocument(pos, text, placed)
}
