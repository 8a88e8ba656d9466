package values

import (
	"errors"
	"io"
	"slices"
	"sort"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// An origin says where the part of a string that begins at offset was written. A part that is copied lies within one line.
type origin struct {
	offset int
	pos    diag.Pos
	copied bool
}

// origins are sorted by offset, and the first is at 0.
type origins []origin

func (o origins) index(offset int) int {
	return max(0, sort.Search(len(o), func(i int) bool { return o[i].offset > offset })-1)
}

func (o origins) at(offset int) diag.Pos {
	part := o[o.index(offset)]
	if part.copied {
		part.pos.Column += offset - part.offset
	}
	return part.pos
}

// between returns the origins of a part of the string, for a copy of it that begins at start.
func (o origins) between(from, to, start int) origins {
	first := o.index(from)
	parts := origins{{start, o.at(from), o[first].copied}}
	for _, part := range o[first+1:] {
		if part.offset >= to {
			break
		}
		part.offset += start - from
		parts = append(parts, part)
	}
	return parts
}

// main returns where a text comes from. For one line that is its longest part, or the longest that was filled in.
func (o origins) main(text string) diag.Pos {
	if strings.Contains(strings.TrimSpace(text), "\n") {
		return o[0].pos
	}
	best := o[0]
	longest := 0
	for i, part := range o {
		end := len(text)
		if i+1 < len(o) {
			end = o[i+1].offset
		}
		length := len(strings.TrimSpace(text[part.offset:end]))
		if length > 0 && part.pos.File != o[0].pos.File {
			length += len(text)
		}
		if length > longest {
			best = part
			longest = length
		}
	}
	return best.pos
}

func (o origins) value(text string) *Value {
	return &Value{kind: String, pos: o.main(text), text: text, origins: &o}
}

// Written returns text as a string that knows the line of each of its parts. source is the text of a file from pos
// on. It has the characters of text in order, perhaps with other spacing, and with quotes or escapes among them.
func Written(pos diag.Pos, source, text string) *Value {
	const longestEscape = 8
	found := origins{{pos: pos}}
	read := 0
	for i := range len(text) {
		if isSpace(text[i]) {
			continue
		}
		next := read
		for next < len(source) && isSpace(source[next]) {
			next++
		}
		skipped := strings.IndexByte(source[next:min(len(source), next+longestEscape)], text[i])
		if skipped < 0 {
			continue
		}
		pos = advance(pos, source[read:next+skipped])
		read = next + skipped
		if !found[len(found)-1].copied || found.at(i) != pos {
			found = append(found, origin{i, pos, true})
		}
		pos.Column++
		read++
	}
	if len(found) > 1 && found[1].offset == 0 {
		found = found[1:]
	}
	return found.value(text)
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func advance(pos diag.Pos, over string) diag.Pos {
	if last := strings.LastIndexByte(over, '\n'); last >= 0 {
		return diag.Pos{File: pos.File, Line: pos.Line + strings.Count(over, "\n"), Column: len(over) - last}
	}
	pos.Column += len(over)
	return pos
}

// Encoded is like Embed, for a text that the caller wrote from doc as YAML or JSON.
func Encoded(doc *Value, text string) *Value {
	return &Value{kind: String, pos: doc.Pos(), text: text, embedded: doc}
}

// Concat joins the texts of scalars. Document, Slice and Concat keep the position of each part.
func Concat(pos diag.Pos, parts ...*Value) *Value {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part *Value) bool { return part.Text() == "" })
	if len(parts) == 0 {
		return NewString(pos, "")
	}
	if len(parts) == 1 && parts[0].kind == String {
		return parts[0]
	}
	var text strings.Builder
	var all origins
	for _, part := range parts {
		all = append(all, part.parts().between(0, len(part.text), text.Len())...)
		text.WriteString(part.text)
	}
	return all.value(text.String())
}

// Slice returns the text of a scalar between two offsets.
func (v *Value) Slice(from, to int) *Value {
	return v.parts().between(from, to, 0).value(v.text[from:to])
}

// Sliceable returns a scalar as a string for which many calls of Slice are cheap.
func (v *Value) Sliceable() *Value {
	parts := v.parts()
	return &Value{kind: String, pos: v.pos, text: v.Text(), origins: &parts}
}

func (v *Value) parts() origins {
	if v.origins != nil {
		return *v.origins
	}
	parts := origins{{pos: v.pos}}
	switch {
	case v.embedded != nil:
		parsed, _ := ParseYAML(diag.Pos{Line: 1, Column: 1}, []byte(v.text))
		parts = linesOf(v.text).pair(parts, parsed, v.embedded)
		slices.SortStableFunc(parts, func(a, b origin) int { return a.offset - b.offset })
	case v.block:
		parts = nil
		for i, start := range linesOf(v.text).starts {
			parts = append(parts, origin{start, v.outer(diag.Pos{Line: i + 1, Column: 1}), true})
		}
	}
	return parts
}

// lines turns positions within a text into offsets.
type lines struct {
	text   string
	starts []int
}

func linesOf(text string) lines {
	l := lines{text, []int{0}}
	for line := range strings.Lines(text) {
		l.starts = append(l.starts, l.starts[len(l.starts)-1]+len(line))
	}
	return l
}

func (l lines) offset(pos diag.Pos) int {
	line := min(max(pos.Line, 1), len(l.starts))
	return min(l.starts[line-1]+max(pos.Column, 1)-1, len(l.text))
}

// inBlock returns the offset in the text of the line of a block scalar that has that index.
func (l lines) inBlock(block *Value, index int) int {
	return l.offset(diag.Pos{Line: block.pos.Line + 1 + index, Column: block.indent + 1})
}

// pair adds the origins of a text that was written from doc, and reads back as parsed.
func (l lines) pair(parts origins, parsed, doc *Value) origins {
	if parsed == nil || doc == nil {
		return parts
	}
	parts = append(parts, origin{offset: l.offset(parsed.pos), pos: doc.pos})
	if parsed.block && parsed.text == doc.text {
		inner := doc.parts()
		starts := linesOf(doc.text).starts
		for i := range len(starts) - 1 {
			parts = append(parts, inner.between(starts[i], starts[i+1], l.inBlock(parsed, i))...)
		}
	}
	for i := range min(len(parsed.items), len(doc.items)) {
		parts = l.pair(parts, parsed.items[i], doc.items[i])
	}
	index := doc.index()
	for _, f := range parsed.fields {
		if i, found := index[f.Key]; found {
			parts = append(parts, origin{offset: l.offset(f.Pos), pos: doc.fields[i].Pos})
			parts = l.pair(parts, f.Value, doc.fields[i].Value)
		}
	}
	return parts
}

// Documents is like Document, for all the documents of a string but the empty ones.
func (v *Value) Documents() ([]*Value, error) {
	if v.Kind() != String {
		return nil, diag.Errorf(v.Pos(), "expected a YAML string, and this is %s", v.Kind())
	}
	if v.embedded != nil {
		return []*Value{v.embedded}, nil
	}
	start := diag.Pos{File: v.pos.File, Line: 1, Column: 1}
	p := placer{linesOf(v.text), v.parts(), map[*Value]bool{}}
	parser := newYAMLParser(start, []byte(v.text))
	var documents []*Value
	err := input.CheckEntries(start, parser.data)
	for err == nil {
		var doc *Value
		doc, err = parser.next()
		if err == nil && doc != nil {
			p.place(doc)
			documents = append(documents, doc)
		}
	}
	if errors.Is(err, io.EOF) {
		return documents, nil
	}
	if unreadable, located := errors.AsType[*diag.InputError](err); located {
		unreadable.Pos = p.origins.at(p.offset(unreadable.Pos))
	}
	return documents, err
}

// A placer gives the values that were just parsed from a string the positions of its parts.
type placer struct {
	lines
	origins origins
	done    map[*Value]bool
}

func (p placer) place(v *Value) {
	if p.done[v] {
		return
	}
	p.done[v] = true
	start := p.offset(v.pos)
	if v.block && v.text != "" {
		var parts origins
		starts := linesOf(v.text).starts
		for i := range len(starts) - 1 {
			from := p.inBlock(v, i)
			parts = append(parts, p.origins.between(from, from+starts[i+1]-starts[i], starts[i])...)
		}
		v.origins = &parts
	}
	v.pos = p.origins.at(start)
	if v.IsScalar() && !v.block {
		if start < len(p.text) && (p.text[start] == '"' || p.text[start] == '\'') {
			start++
		}
		v.pos = p.origins.between(start, start+len(v.text), 0).main(v.text)
	}
	v.block = false
	for _, item := range v.items {
		p.place(item)
	}
	for i := range v.fields {
		f := &v.fields[i]
		f.Pos = p.origins.at(p.offset(f.Pos))
		if f.Shadowed != nil {
			*f.Shadowed = p.origins.at(p.offset(*f.Shadowed))
		}
		p.place(f.Value)
	}
}
