package edit

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// width is the column at which lists are wrapped.
const width = 110

func isCollection(v *values.Value) bool { return v.Kind() >= values.List }

// block writes an entry of a block mapping. A list of scalars is in brackets, and so is each item of another list.
func (f *file) block(key string, v *values.Value, indent int) string {
	text := strings.Repeat(" ", indent) + flow(values.NewString(diag.Pos{}, key)) + ":"
	inner := indent + f.step()
	switch {
	case len(v.Fields()) > 0:
		text += "\n"
		for _, field := range v.Fields() {
			text += f.block(field.Key, field.Value, inner)
		}
		return text
	case slices.ContainsFunc(v.Items(), isCollection):
		for _, item := range flowItems(v) {
			text += "\n" + strings.Repeat(" ", inner) + "- " + item
		}
		return text + "\n"
	case v.Kind() == values.List:
		return text + " [" + strings.TrimPrefix(wrap(flowItems(v), len(text), inner), " ") + "]\n"
	}
	return text + " " + flow(v) + "\n"
}

// wrap joins items with commas. Each follows a space, or starts a new line if it would pass the width.
func wrap(items []string, column, indent int) string {
	var spaced []string
	for _, item := range items {
		column += len(item) + len(", ")
		if column <= width {
			spaced = append(spaced, " "+item)
			continue
		}
		spaced = append(spaced, "\n"+strings.Repeat(" ", indent)+item)
		column = indent + len(item)
	}
	return strings.Join(spaced, ",")
}

// flow writes a value on one line.
func flow(v *values.Value) string {
	switch {
	case v.Kind() == values.List:
		return "[" + strings.Join(flowItems(v), ", ") + "]"
	case v.Kind() == values.Map:
		var entries []string
		for _, field := range v.Fields() {
			entries = append(entries, flowEntry(field.Key, field.Value))
		}
		return "{" + strings.Join(entries, ", ") + "}"
	case strings.Contains(v.Text(), "\n"):
		quoted, _ := v.MarshalJSON() // A string always encodes.
		return string(quoted)
	}
	return strings.TrimSuffix(string(v.YAML()), "\n")
}

func flowEntry(key string, v *values.Value) string {
	return flow(values.NewString(diag.Pos{}, key)) + ": " + flow(v)
}

func flowItems(list *values.Value) []string {
	var items []string
	for _, item := range list.Items() {
		items = append(items, flow(item))
	}
	return items
}
