package edit

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// isNames reports whether n is a list of scalars.
func isNames(n *yaml.Node) bool {
	return n.Kind == yaml.SequenceNode && !slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode })
}

// setNames removes the items that v lacks, and appends those that are new. The others stay as they are written.
func (f *file) setNames(list *yaml.Node, v *values.Value) error {
	wanted := map[string]bool{}
	for _, item := range v.Items() {
		wanted[item.Text()] = true
	}
	written := map[string]bool{}
	lastKept := -1
	for i, item := range list.Content {
		written[item.Value] = true
		if wanted[item.Value] {
			lastKept = i
		}
	}
	var added []string
	for _, item := range v.Items() {
		if !written[item.Text()] {
			added = append(added, flow(item))
		}
	}
	unwanted := func(item *yaml.Node) bool { return !wanted[item.Value] }
	if isFlow(list) {
		rest := *list
		rest.Content = list.Content[:lastKept+1]
		return errors.Join(f.appendToFlow(&rest, added), f.removeFromFlow(list, unwanted))
	}
	for _, item := range list.Content {
		if unwanted(item) {
			f.removeLines(item.Line, item.Line)
		}
	}
	last := list.Content[len(list.Content)-1].Line
	for _, name := range added {
		f.replace(f.lines[last], f.lines[last], strings.Repeat(" ", indentOf(f.line(last)))+"- "+name+"\n")
	}
	return nil
}

// appendToFlow adds items after the last one of a collection in brackets.
func (f *file) appendToFlow(collection *yaml.Node, items []string) error {
	if len(items) == 0 {
		return nil
	}
	at, err := f.endOfContent(collection)
	if err != nil {
		return err
	}
	lineStart := strings.LastIndexByte(f.text[:at], '\n') + 1
	indent := indentOf(f.text[lineStart:])
	if lineStart <= f.start(collection) {
		indent += f.step()
	}
	column := at - lineStart
	if column > width {
		column = 0 // The writer of this line does not wrap.
	}
	text := wrap(items, column, indent)
	if len(collection.Content) > 0 {
		text = "," + text
	} else {
		text = strings.TrimPrefix(text, " ")
	}
	f.replace(at, at, text)
	return nil
}

// removeFromFlow removes nodes from a collection in brackets, each with the comma after it. If the last has none, the last that stays loses its own.
func (f *file) removeFromFlow(collection *yaml.Node, unwanted func(*yaml.Node) bool) error {
	nodes := collection.Content
	keptEnd := 0
	from := -1
	for i, n := range nodes {
		to, err := f.end(n)
		if err != nil {
			return err
		}
		if !unwanted(n) {
			keptEnd = to
			continue
		}
		if from < 0 {
			from = f.start(n)
		}
		isLast := i == len(nodes)-1
		if !isLast && unwanted(nodes[i+1]) && !strings.Contains(f.text[to:f.start(nodes[i+1])], "\n") {
			continue
		}
		if isLast && keptEnd > 0 && f.pastComma(to) == to {
			f.cut(keptEnd, f.pastComma(keptEnd))
		}
		f.cut(from, f.pastComma(to))
		from = -1
	}
	return nil
}

// pastComma returns the offset after the comma at an offset and the spaces around it, or that offset if there is no comma.
func (f *file) pastComma(at int) int {
	rest, hasComma := strings.CutPrefix(strings.TrimLeft(f.text[at:], " "), ",")
	if !hasComma {
		return at
	}
	return len(f.text) - len(strings.TrimLeft(rest, " "))
}

// cut removes a part of a line, and leaves no blank line and no space at the end of one.
func (f *file) cut(from, to int) {
	before := strings.TrimRight(f.text[:from], " ")
	switch endsLine := f.text[to] == '\n'; {
	case endsLine && strings.HasSuffix(before, "\n"):
		f.replace(len(before), to+1, "")
	case endsLine:
		f.replace(len(before), to, "")
	case f.text[to] == '#':
		f.replace(from, to, " ")
	default:
		f.replace(from, to, "")
	}
}
