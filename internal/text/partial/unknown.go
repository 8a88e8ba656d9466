// Package partial has what evaluators of users' expressions share: values of which parts are unknown, and the positions of results.
//
// An unknown value is a placeholder, ${what}. So is an unknown part of a string. A map with such a key may have other keys.
package partial

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var notInName = regexp.MustCompile(`[^\w.-]+`)

// Unknown returns an unknown value. what names what would settle it, and is made one word, so that it can stand in YAML or a command.
func Unknown(pos diag.Pos, what string) *values.Value {
	return values.NewString(pos, "${"+notInName.ReplaceAllString(what, "_")+"}")
}

// IsUnknown reports whether nothing is known of v, not even its type.
func IsUnknown(v *values.Value) bool {
	text := v.Text()
	return strings.HasPrefix(text, "${") && strings.IndexByte(text, '}') == len(text)-1
}

// IsOpen reports whether v is unknown, a string with an unknown part, or a map that may have other keys.
func IsOpen(v *values.Value) bool {
	return strings.Contains(v.Text(), "${") || slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return strings.Contains(f.Key, "${") })
}

// FirstUnknown returns the first unknown part of any of the trees as an unknown value, or nil if they are wholly known.
func FirstUnknown(trees ...*values.Value) *values.Value {
	for _, v := range trees {
		if _, rest, found := strings.Cut(v.Text(), "${"); found {
			what, _, _ := strings.Cut(rest, "}")
			return Unknown(v.Pos(), what)
		}
		if unknown := FirstUnknown(v.Items()...); unknown != nil {
			return unknown
		}
		for _, f := range v.Fields() {
			if unknown := FirstUnknown(values.NewString(f.Pos, f.Key), f.Value); unknown != nil {
				return unknown
			}
		}
	}
	return nil
}

// Cause names what would settle the first unknown part of a tree, for a message.
func Cause(v *values.Value) string { return strings.Trim(FirstUnknown(v).Text(), "${}") }

// Either returns what is known of a value that is a or b, as the unknown condition decides.
func Either(condition, a, b *values.Value) *values.Value {
	if values.Equal(a, b) {
		return a
	}
	if a.Kind() != values.Map || b.Kind() != values.Map {
		return condition
	}
	others := ByKey(b)
	var fields []values.Field
	for _, f := range a.Fields() {
		f.Value = Either(condition, f.Value, others[f.Key])
		delete(others, f.Key)
		fields = append(fields, f)
	}
	for _, f := range b.Fields() {
		if others[f.Key] != nil {
			f.Value = condition
			fields = append(fields, f)
		}
	}
	return values.NewMap(a.Pos(), fields...)
}

// ByKey indexes a map.
func ByKey(v *values.Value) map[string]*values.Value {
	index := make(map[string]*values.Value, len(v.Fields()))
	for _, f := range v.Fields() {
		index[f.Key] = f.Value
	}
	return index
}

// Overlay returns a map with the entries of each in turn. One that is unknown may replace any before it.
func Overlay(pos diag.Pos, maps ...*values.Value) *values.Value {
	var fields []values.Field
	for _, m := range maps {
		if IsOpen(m) {
			unknown := FirstUnknown(m)
			for i := range fields {
				fields[i].Value = unknown
			}
			fields = append(fields, values.F(unknown.Text(), unknown))
		}
		fields = append(fields, m.Fields()...)
	}
	return values.NewMap(pos, fields...)
}

var keyOrItem = regexp.MustCompile(`^(-|["']?[\w./-]+["']?:)(\s|$)`)

// EitherText stands for a part of a template that is one of the texts, or several or none of them. Where they are lines
// of YAML it keeps their outermost keys, with unknown values, so that the rest of the document stays known.
func EitherText(condition *values.Value, texts ...string) *values.Value {
	all := strings.Join(texts, "")
	if !strings.Contains(all, "\n") {
		return condition
	}
	var lines []string
	seen := map[string]bool{}
	for _, text := range texts {
		for _, line := range outline(text, condition.Text()) {
			if !seen[line] {
				lines = append(lines, line)
			}
			seen[line] = true
		}
	}
	first := all[:len(all)-len(strings.TrimLeft(all, " \r\n"))]
	last := all[len(strings.TrimRight(all, " \r\n")):]
	return values.NewString(condition.Pos(), first[:strings.LastIndexByte(first, '\n')+1]+strings.Join(lines, "\n")+last)
}

func outline(text, unknown string) []string {
	var lines []string
	outermost := len(text)
	afterKey := false
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " "))
		start := strings.TrimSpace(keyOrItem.FindString(content))
		belowKey := indent > outermost || indent == outermost && afterKey && start == "-"
		if content == "" || content[0] == '#' || belowKey {
			continue
		}
		outermost = indent
		afterKey = strings.HasSuffix(start, ":")
		kept := strings.TrimSpace(start + " " + unknown)
		if strings.HasSuffix(content, `\`) {
			kept += ` \`
		}
		lines = append(lines, line[:indent]+kept)
	}
	return lines
}
