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
	// isSplit is set if the text is one of the documents that the output was divided into.
	isSplit bool
}

// newConverted returns the part of an output between two offsets.
func newConverted(output *sandbox.Output, from, to int) *converted {
	text := strings.TrimLeftFunc(output.String()[from:to], unicode.IsSpace)
	c := &converted{output: output, offset: to - len(text)}
	if text != "" {
		c.text = strings.TrimSpace(text) + "\n"
	}
	return c
}

// Version 4 of the library divides and classifies an output by its text, since a raw list need not be YAML yet.
var (
	separator = regexp.MustCompile(`(?m)(\A\s*|^)---[ \t]*$`)
	// firstWord matches the first two characters that are in no line of comment.
	firstWord = regexp.MustCompile(`(?m)^\s*([^\s#].?)`)
)

// otherBreak matches a comment or a separator that only YAML takes as ended, and the text that follows it.
var otherBreak = regexp.MustCompile(`(?m)^[ \t\r]*(#|---)[^\n]*[\r\x{85}\x{2028}\x{2029}][ \t]*[^\s#]`)

// splitOutput returns the documents of an output that contain more than comments.
func splitOutput(output *sandbox.Output) ([]*converted, error) {
	whole := output.String()
	var parts []*converted
	from := 0
	for _, at := range append(separator.FindAllStringIndex(whole, -1), []int{len(whole), len(whole)}) {
		part := newConverted(output, from, at[0])
		first := firstWord.FindStringSubmatchIndex(part.text)
		if hidden := otherBreak.FindStringIndex(part.text); hidden != nil && (first == nil || hidden[0] <= first[2]) {
			return nil, diag.Errorf(part.start(), "a line of the converter ends without a line feed, as with CR alone, "+
				"so the library would misread what follows it; save the file with LF line ends")
		}
		if first != nil {
			part.isSplit = true
			parts = append(parts, part)
		}
		from = at[1]
	}
	return parts, nil
}

// looksRaw reports whether a document of splitOutput begins as a list or as a template for ACM.
func (c *converted) looksRaw() bool {
	word := firstWord.FindStringSubmatch(c.text)[1]
	return word[0] == '-' || word[0] == '[' || word == "{{"
}

func (c *converted) start() diag.Pos { return c.output.Pos(c.offset) }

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
				remedy := "one that makes several objects needs rawTemplate"
				if c.isSplit {
					remedy = "only a line with nothing but --- divides documents"
				}
				return nil, diag.Errorf(c.output.Pos(c.offset+at[0]), "the converter writes a second document; %s", remedy)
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
	case !tree.IsSet() && !c.isSplit:
		return nil, c.errorf(tree.Pos(), "the converter writes no object; one that may be empty needs rawTemplate")
	case tree.Kind() == values.List && !c.isSplit:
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
	if tree.IsSet() && tree.Kind() != values.List && c.isSplit {
		return c.errorf(tree.Pos(), "what the converter writes begins as a raw list, and is %s; nothing may follow --- on its line", tree.Kind())
	}
	if tree.IsSet() && tree.Kind() != values.List {
		return c.errorf(tree.Pos(), "under rawTemplate a converter writes a list, and this is %s", tree.Kind())
	}
	for _, item := range tree.Items() {
		if item.Get("complianceType") == nil || item.Get("objectDefinition") == nil {
			return c.errorf(item.Pos(), "each item of a raw list needs a complianceType and an objectDefinition")
		}
		if err := c.checkObject(item.Get("objectDefinition"), item.Locate("objectDefinition")); err != nil {
			return err
		}
	}
	return nil
}
