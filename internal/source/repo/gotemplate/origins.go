package gotemplate

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// origins are trees in which a value may be written, the likeliest first.
type origins []*values.Value

const maxOrigins = 8

func (o origins) plus(more origins) origins {
	if len(o) == 0 {
		return more
	}
	for _, tree := range more {
		if len(o) < maxOrigins && tree != nil {
			o = append(slices.Clip(o), tree)
		}
	}
	return o
}

// get returns the origins of an entry of a map.
func (o origins) get(key string) origins {
	var found origins
	for _, tree := range o {
		if entry := tree.Get(key); entry != nil {
			found = append(found, entry)
		}
	}
	return found
}

// item returns the origins of an item of a list.
func (o origins) item(i int) origins {
	var found origins
	for _, tree := range o {
		if i < len(tree.Items()) {
			found = append(found, tree.Items()[i])
		}
	}
	return found
}

// width is the cost of one get.
func (o origins) width() int {
	width := 0
	for _, tree := range o {
		width += len(tree.Fields())
	}
	return width
}

// scalar returns the origin that is written as text, or nil.
func (o origins) scalar(text string) *values.Value {
	for _, tree := range o {
		if tree.IsScalar() && strings.TrimSpace(tree.Text()) == strings.TrimSpace(text) {
			return tree
		}
	}
	return nil
}

// originsOf returns the origins of a function's result.
func originsOf(name string, args []value) origins {
	var found origins
	switch name {
	case "dict":
		var fields []values.Field
		for i := 0; i+1 < len(args); i += 2 {
			if key, isText := args[i].data.(string); isText && len(args[i+1].from) > 0 {
				fields = append(fields, values.F(key, args[i+1].from[0]))
			}
		}
		if len(fields) > 0 {
			found = origins{values.NewMap(fields[0].Pos, fields...)}
		}
	case "mergeOverwrite":
		found = args[1].from.plus(args[0].from)
	case "fromYaml", "fromJson", "fromYamlArray":
		for _, arg := range args {
			found = found.plus(arg.from.documents())
		}
	default:
		for _, arg := range args {
			found = found.plus(arg.from)
		}
	}
	return found
}

// documents returns the origins, with each string of YAML replaced by its document.
func (o origins) documents() origins {
	found := slices.Clone(o)
	for i, tree := range o {
		if text := tree.Text(); strings.Contains(text, ": ") || strings.Contains(text, "\n") {
			if doc, _ := tree.Document(); doc.Kind() >= values.List {
				found[i] = doc
			}
		}
	}
	return found
}
