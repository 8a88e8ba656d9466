package helm

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// SetFlag returns the layers of the argument of one --set, or --set-string, such as a=1,b={2,3}. Each
// has the position of its own value. The error is the one for which Helm refuses the argument.
func SetFlag(argument *values.Value, asString bool) ([]Layer, error) {
	argument = argument.Sliceable()
	text := argument.Text()
	var layers []Layer
	for start := 0; start < len(text); {
		equals := indexUnescaped(text, start, "=,")
		path := argument.Slice(start, equals)
		hasValue := equals < len(text) && text[equals] == '='
		if !hasValue && !partial.IsOpen(path) {
			return nil, diag.Errorf(path.Pos(), `Helm takes what follows a comma for another key, and refuses a key without a value; write key=value, and \, for a comma`)
		}
		end := equals
		if hasValue {
			end = endOfValue(text, equals+1)
		}
		if partial.IsOpen(path) {
			layers = append(layers, Missing(path.Pos(), "the key %s is not known", path.Text()))
		} else {
			layers = append(layers, setLayer(path.Text(), argument.Slice(equals+1, end), asString))
		}
		start = end + 1
	}
	return layers, nil
}

func indexUnescaped(text string, from int, signs string) int {
	for i := from; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if strings.IndexByte(signs, text[i]) >= 0 {
			return i
		}
	}
	return len(text)
}

func endOfValue(text string, from int) int {
	if strings.HasPrefix(text[from:], "{") {
		from = indexUnescaped(text, from, "}")
	}
	return indexUnescaped(text, from, ",")
}

func setLayer(path string, value *values.Value, asString bool) Layer {
	text := value.Text()
	if !strings.HasPrefix(text, "{") {
		value = unescaped(value)
		if strings.Contains(text, "\n") || strings.HasPrefix(value.Text(), "{") {
			return SetValue(path, value)
		}
	}
	return Layer{Set: &Assignment{Pos: value.Pos(), Path: path, Text: value.Text(), AsString: asString}}
}

func unescaped(value *values.Value) *values.Value {
	text := value.Text()
	var parts []*values.Value
	start := 0
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' {
			parts = append(parts, value.Slice(start, i))
			i++
			start = i
		}
	}
	return values.Concat(value.Pos(), append(parts, value.Slice(start, len(text)))...)
}

// SetValue returns the layer that puts a value, as it is, at a path of --set. That is what --set-file, --set-json and --set-literal do.
func SetValue(path string, value *values.Value) Layer {
	tree, err := (*values.Value)(nil).Set(value.Pos(), path, "", true)
	var keys []string
	for tree.Kind() == values.Map {
		keys = append(keys, tree.Keys()[0])
		tree = tree.Fields()[0].Value
	}
	if err == nil && tree.Kind() != values.List {
		return Layer{Tree: values.Nest(keys, value)}
	}
	if !value.IsScalar() {
		value = Unknown(value.Pos(), "JSON")
	}
	return Layer{Set: &Assignment{Pos: value.Pos(), Path: path, Text: value.Text(), AsString: value.Kind() == values.String}}
}
