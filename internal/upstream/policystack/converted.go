package policystack

import (
	"errors"
	"regexp"
	"strings"
	"unicode"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// converted is a converter's output. Its errors point at the line of the converter that wrote the faulty text.
type converted struct {
	output *sandbox.Output
	// text is trimmed as the library trims it, and begins at offset in the output.
	text   string
	offset int
}

func newConverted(output *sandbox.Output) *converted {
	whole := output.String()
	text := strings.TrimLeftFunc(whole, unicode.IsSpace)
	c := &converted{output: output, offset: len(whole) - len(text)}
	if text != "" {
		c.text = strings.TrimSpace(text) + "\n"
	}
	return c
}

// errorf returns an error at a position in the text.
func (c *converted) errorf(pos diag.Pos, format string, args ...any) error {
	offset := 0
	for range min(pos.Line, strings.Count(c.text, "\n")) - 1 {
		offset += strings.IndexByte(c.text[offset:], '\n') + 1
	}
	return diag.Errorf(c.output.Pos(c.offset+offset), format, args...)
}

var documentMarker = regexp.MustCompile(`(?m)^(---|\.\.\.)(\s|$)`)

func (c *converted) parse() (*values.Value, error) {
	if strings.Contains(c.text, "\n---") || strings.Contains(c.text, "\n...") {
		for _, at := range documentMarker.FindAllStringIndex(c.text, -1) {
			if content.MatchString(c.text[:at[0]]) && content.MatchString(c.text[at[1]:]) {
				return nil, diag.Errorf(c.output.Pos(c.offset+at[0]), "the converter writes a second document; one that makes several objects needs rawTemplate")
			}
		}
	}
	tree, err := values.ParseYAML(diag.Pos{File: "output", Line: 1, Column: 1}, []byte(c.text))
	if at := (*diag.InputError)(nil); errors.As(err, &at) {
		return nil, c.errorf(at.Pos, "what the converter writes is %w", at.Err)
	}
	return tree, err
}

// object parses the text, which must be exactly one manifest.
func (c *converted) object() (*values.Value, error) {
	tree, err := c.parse()
	switch {
	case err != nil:
		return nil, err
	case !tree.IsSet():
		return nil, c.errorf(tree.Pos(), "the converter writes no object; one that may be empty needs rawTemplate")
	case tree.Kind() == values.List:
		return nil, c.errorf(tree.Pos(), "the converter writes a list, which needs rawTemplate")
	case size(tree) > maxObject:
		return nil, c.errorf(tree.Pos(), "the converter's object is over the 1.5 MiB that etcd stores")
	}
	if action := unquotedAction(tree); action != nil {
		return nil, c.errorf(action.Pos(), "a template for ACM must be quoted, or YAML takes it for a map")
	}
	return tree, c.checkObject(tree, tree.Pos())
}

func (c *converted) checkObject(object *values.Value, pos diag.Pos) error {
	if object.Get("apiVersion").Text() == "" || object.Get("kind").Text() == "" {
		return c.errorf(pos, "the converter writes an object without an apiVersion and a kind")
	}
	return nil
}

// unquotedAction returns a value that was written as an unquoted {{ action }}, or nil.
func unquotedAction(v *values.Value) *values.Value {
	if v.Text() == "{{ … }}" {
		return v
	}
	for _, item := range v.Items() {
		if action := unquotedAction(item); action != nil {
			return action
		}
	}
	for _, f := range v.Fields() {
		if action := unquotedAction(f.Value); action != nil {
			return action
		}
	}
	return nil
}

// checkRaw returns an error unless the text is a list of object templates. Text with
// templates for ACM is not checked, since only ACM can render it.
func (c *converted) checkRaw() error {
	if strings.Contains(c.text, "{{") {
		return nil
	}
	tree, err := c.parse()
	if err != nil {
		return err
	}
	if tree.IsSet() && tree.Kind() != values.List {
		return c.errorf(tree.Pos(), "under rawTemplate a converter writes a list, and this is %s", tree.Kind())
	}
	for _, item := range tree.Items() {
		if item.Get("complianceType") == nil || item.Get("objectDefinition") == nil {
			return c.errorf(item.Pos(), "under rawTemplate each item needs a complianceType and an objectDefinition")
		}
		if err := c.checkObject(item.Get("objectDefinition"), item.Locate("objectDefinition")); err != nil {
			return err
		}
	}
	return nil
}
